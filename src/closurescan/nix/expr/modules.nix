# Lists which modules the members of a Python package set check, and what one of them builds with.
#
# Every attribute is traced before it is tried, so that one which ends the evaluator can be put in
# `skip`. With `hints`, only the members whose names hold one of them are tried.
{ scopes, user, hints, skip }:
root:
let
  inherit (builtins) any attrNames concatMap deepSeq elem filter foldl' genList genericClosure head
    isAttrs isList isString replaceStrings stringLength substring toJSON trace tryEval;

  isDerivation = x: isAttrs x && (x.type or null) == "derivation";
  flatten = x: if isList x then concatMap flatten x else [ x ];
  at = foldl' (value: name: if isAttrs value then value.${name} or null else null) root;
  orNone = path: list:
    let attempt = trace "closurescan-try ${toJSON path}" (tryEval (deepSeq list list)); in
    if !elem path skip && attempt.success then attempt.value else [ ];

  characters = text: genList (n: substring n 1 text) (stringLength text);
  plain = replaceStrings (characters "ABCDEFGHIJKLMNOPQRSTUVWXYZ_.") (characters "abcdefghijklmnopqrstuvwxyz--");
  isHinted = name: hints == null || any (hint: replaceStrings [ hint ] [ "" ] (plain name) != plain name) hints;

  sets = concatMap (path: orNone path (if isAttrs (at path) && !isDerivation (at path) then [ path ] else [ ])) scopes;
  scope = head sets;
  described = drv: { name = drv.name or ""; modules = filter isString (flatten (drv.pythonImportsCheck or [ ])); };
  member = name: let path = scope ++ [ name ]; in
    orNone path (if isDerivation (at path) then [ (described (at path) // { inherit path; }) ] else [ ]);

  inputs = names: drv: filter isDerivation (flatten (map (name: drv.${name} or [ ]) names));
  keyed = map (drv: { key = drv.name or ""; inherit drv; });
  buildInputs = drv: map (item: described item.drv) (genericClosure {
    startSet = keyed (inputs [ "nativeBuildInputs" "buildInputs" "nativeInstallCheckInputs" "installCheckInputs" "nativeCheckInputs" "checkInputs" ] (drv.drvAttrs or drv));
    operator = item: keyed (inputs [ "propagatedBuildInputs" ] item.drv);
  });
  users = concatMap (path: orNone path (if isDerivation (at path) then [ path ] else [ ]))
    (user.paths ++ map (path: path ++ [ user.name ]) sets);
in
{
  members = if sets == [ ] then [ ] else concatMap member (filter isHinted (attrNames (at scope)));
  buildInputs = if users == [ ] then [ ] else orNone (head users) (buildInputs (at (head users)));
}
