# Lists which modules the members of a Python package set check, and what one of them builds with.
#
# Every attribute is traced before it is tried, so that one which ends the evaluator can be put in
# `skip`. With `hints`, only the members whose names hold one of them are tried. If they are
# exact, each member is also instantiated.
{ describe, scopes, user, hints, isExact, skip }:
root:
let
  inherit (builtins) any attrNames attrValues concatMap deepSeq elem filter foldl' genList genericClosure head
    isAttrs isList isString replaceStrings stringLength substring toJSON trace tryEval;

  isDerivation = x: isAttrs x && (x.type or null) == "derivation";
  flatten = x: if isList x then concatMap flatten x else [ x ];
  at = foldl' (value: name: if isAttrs value then value.${name} or null else null) root;
  orNone = path: list:
    let attempt = trace "closurescan-try ${toJSON path}" (tryEval (deepSeq list list)); in
    if !elem path skip && attempt.success then attempt.value else [ ];

  characters = text: genList (n: substring n 1 text) (stringLength text);
  plain = replaceStrings (characters "ABCDEFGHIJKLMNOPQRSTUVWXYZ_.") (characters "abcdefghijklmnopqrstuvwxyz--");
  isHinted = name:
    if hints == null then true
    else if isExact then elem name hints
    else any (hint: replaceStrings [ hint ] [ "" ] (plain name) != plain name) hints;

  inputs = names: drv: filter isDerivation (flatten (map (name: drv.${name} or [ ]) names));
  keyed = map (drv: { key = drv.name or ""; inherit drv; });
  propagated = inputs [ "propagatedBuildInputs" ];
  under = drvs: genericClosure { startSet = keyed drvs; operator = item: keyed (propagated item.drv); };
  namesUnder = drvs: map (item: item.key) (under drvs);

  sets = concatMap (path: orNone path (if isAttrs (at path) && !isDerivation (at path) then [ path ] else [ ])) scopes;
  scope = head sets;
  described = path: drv: {
    inherit path;
    name = drv.name or "";
    modules = filter isString (flatten (drv.pythonImportsCheck or [ ]));
    dependencies = if hints == null then [ ] else orNone path (namesUnder (propagated drv));
    outputs = if isExact then orNone path (attrValues (describe drv).outputs) else [ ];
  };
  member = name: let path = scope ++ [ name ]; in
    orNone path (if isDerivation (at path) then [ (described path (at path)) ] else [ ]);

  # The user is the package or one of its dependencies. Failing that, it has its usual attribute.
  ofUser = ask: if sets == [ ] then [ ] else
    let
      usual = scope ++ [ user.stem ];
      inPackage = filter (item: item.key == user.name) (under (filter isDerivation [ (at user.package) ]));
      isInPackage = orNone user.package (map (item: item.key) inPackage) != [ ];
    in
    if isInPackage then orNone user.package (ask (head inPackage).drv)
    else orNone usual (if isDerivation (at usual) then ask (at usual) else [ ]);
  forBuilding = [ "nativeBuildInputs" "buildInputs" "nativeInstallCheckInputs" "installCheckInputs" "nativeCheckInputs" "checkInputs" ];
in
{
  members = if sets == [ ] then [ ] else concatMap member (filter isHinted (attrNames (at scope)));
  buildInputs = ofUser (drv: namesUnder (inputs forBuilding (drv.drvAttrs or drv)));
  dependencies = ofUser (drv: namesUnder (propagated drv));
  hosts = ofUser (drv: if inputs [ "buildInputs" ] drv == [ ] then [ ] else (describe drv).host.names or [ ]);
}
