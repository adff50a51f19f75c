# Finds where derivations are defined: an attribute, a position and maintainers for each.
#
# Derivations hold no meta, so each is looked for among the inputs of a package, as values. Its
# attribute is a guess that evaluation confirms. Every guess is traced before it is tried, so that
# one which ends the evaluator can be put in `skip`.
{ describe, requests, skip }:
root:
let
  inherit (builtins) any attrNames concatLists concatMap elem elemAt filter foldl' genList
    genericClosure isAttrs isList length match replaceStrings stringLength
    substring toJSON trace tryEval unsafeDiscardStringContext;

  # Trying every attribute of a set larger than this takes longer than the rest of a scan.
  largestSearchedSet = 2000;

  isDerivation = x: isAttrs x && (x.type or null) == "derivation";
  succeeds = test: let outcome = tryEval test; in outcome.success && outcome.value;
  at = foldl' (value: name: if isAttrs value then value.${name} or null else null) root;
  holds = test: path: !elem path skip && trace "closurescan-try ${toJSON path}" (succeeds (test (at path)));
  first = test: list:
    foldl' (found: item: if found == null && test item then item else found) null list;
  prefixes = path: genList (size: genList (elemAt path) (length path - 1 - size)) (length path);
  pathsOf = drv: map (name: (drv.${name} or drv).outPath) (drv.outputs or [ ]) ++ [ drv.drvPath drv.outPath ];

  derivationsIn = path: value:
    if isDerivation value then [{ key = unsafeDiscardStringContext value.drvPath; inherit path value; }]
    else if isList value then
      concatLists (genList (n: derivationsIn (path ++ [ (toString n) ]) (elemAt value n)) (length value))
    else [ ];
  argumentsOf = value: let override = value.override or null; in
    if isAttrs override then attrNames (override.__functionArgs or { }) else [ ];
  inputsOf = from: genericClosure {
    startSet = derivationsIn from (at from);
    operator = { path, value, ... }:
      let given = value.drvAttrs or { }; in
      map (input: input // { parent = value; })
        (concatMap (name: derivationsIn (path ++ [ name ]) given.${name}) (attrNames given));
  };

  characters = text: genList (n: substring n 1 text) (stringLength text);
  plain = replaceStrings (characters "ABCDEFGHIJKLMNOPQRSTUVWXYZ_.") (characters "abcdefghijklmnopqrstuvwxyz--");
  # As `opencv4` and `vtk_7` are, of opencv and vtk.
  isVariantOf = stem: name:
    let size = stringLength stem; in
    plain (substring 0 size name) == plain stem && match "([-_0-9A-Z].*)?" (substring size 99 name) != null;

  define = from: inputs: { path, stem }:
    let
      isWanted = value: isDerivation value && elem path (pathsOf value);
      input = first (candidate: succeeds (isWanted candidate.value)) inputs;
      position = if input == null then null else (describe input.value).position;
      folder = if position == null then null else match ".*/([^/]+)/[^/]+" position;
      stems = [ stem ] ++ (if folder == null then [ ] else folder);

      isScope = holds (value: isAttrs value && !isDerivation value);
      scopes = filter isScope (prefixes from ++ [ [ "python3Packages" ] (from ++ [ "python" "pkgs" ]) ]);
      named = names: concatMap (scope: map (name: scope ++ [ name ]) (names (at scope)));
      exactly = names: named (scope: filter (name: scope ? ${name}) names);
      variants = named (scope: filter (name: any (each: isVariantOf each name) stems) (attrNames scope));
      # What callPackage gave the dependant: the package itself, or a set such as cudaPackages.
      arguments = exactly (argumentsOf (input.parent or { }) ++ argumentsOf (at from)) scopes;
      everything = named (scope: let names = attrNames scope; in
        if length names > largestSearchedSet then [ ] else names) scopes;
      guesses = [ (exactly stems scopes) (variants scopes) arguments (variants (filter isScope arguments)) ];

      # The name is compared first, because it costs far less to evaluate than a path.
      hasName = value: isDerivation value && (input == null || value.name == input.value.name);
      isIt = holds (value: hasName value && isWanted value);
      isSameRecipe = holds (value: hasName value && position != null && value.meta.position or null == position);
      search = test: foldl' (found: paths: if found == null then first test paths else found) null;
      attribute = first (found: found != null) [
        (search isIt guesses)
        (search isSameRecipe guesses)
        (search isIt [ everything ])
        (input.path or null)
      ];
      described = describe (if position == null && isDerivation (at attribute) then at attribute else input.value);
    in
    if attribute == null then { inherit path; attribute = null; position = null; maintainers = [ ]; }
    else { inherit path attribute; inherit (described) position maintainers; };
  toolchainParts = [ [ "cudaPackages" "backendStdenv" ] [ "stdenvAdapters" "useLibsFrom" ] ]
    ++ map (name: [ name ]) (filter (name: match "gcc[0-9]+Stdenv" name != null) (attrNames root));
in
{
  definitions = concatMap
    ({ from, wanted }:
      let start = if isDerivation (at from) then from else from ++ [ "config" "system" "build" "toplevel" ]; in
      if isDerivation (at start) then map (define start (inputsOf start)) wanted else [ ])
    requests;
  # What a fix may name. Old toolchains stay behind as attributes that throw.
  offered = map (builtins.concatStringsSep ".") (filter (holds (value: value != null)) toolchainParts);
}
