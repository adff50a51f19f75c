# Finds where derivations are defined: an attribute, a position and maintainers for each.
#
# Derivations hold no meta, so each is looked for among the inputs of a package, as values. Its
# attribute is a guess that evaluation confirms. Every guess is traced before it is tried, so that
# one which ends the evaluator can be put in `skip`.
{ describe, requests, skip }:
root:
let
  inherit (builtins) attrNames attrValues concatLists concatMap deepSeq elem elemAt filter foldl' genList
    genericClosure groupBy isAttrs isList length listToAttrs match parseDrvName replaceStrings stringLength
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
  pathsOf = drv:
    let
      paths = map unsafeDiscardStringContext
        (map (name: (drv.${name} or drv).outPath) (drv.outputs or [ ]) ++ [ drv.drvPath drv.outPath ]);
    in
    if succeeds (deepSeq paths true) then paths else [ ];

  derivationsIn = path: value:
    if isDerivation value then [{ key = unsafeDiscardStringContext value.drvPath; inherit path value; }]
    else if isList value then
      concatLists (genList (n: derivationsIn (path ++ [ (toString n) ]) (elemAt value n)) (length value))
    else [ ];
  # By their paths in the store. Each has the chain of its dependants, the nearest first.
  inputsOf = from: listToAttrs (concatMap (input: map (name: { inherit name; value = input; }) (pathsOf input.value))
    (genericClosure {
      startSet = map (input: input // { dependants = [ ]; }) (derivationsIn from (at from));
      operator = { path, value, dependants, ... }@dependant:
        let given = value.drvAttrs or { }; in
        map (input: input // { dependants = [ dependant ] ++ dependants; })
          (concatMap (name: derivationsIn (path ++ [ "drvAttrs" name ]) given.${name}) (attrNames given));
    }));
  argumentsOf = value: let override = value.override or null; in
    if isAttrs override then attrNames (override.__functionArgs or { }) else [ ];

  characters = text: genList (n: substring n 1 text) (stringLength text);
  capitals = characters "ABCDEFGHIJKLMNOPQRSTUVWXYZ_.";
  smallLetters = characters "abcdefghijklmnopqrstuvwxyz--";
  plain = replaceStrings capitals smallLetters;
  # As `opencv4` and `vtk_7` are, of opencv and vtk. The first letter rules most names out cheaply.
  variantsOf = stem:
    let
      size = stringLength stem;
      initial = plain (substring 0 1 stem);
      initials = [ initial (replaceStrings smallLetters capitals initial) ];
    in
    filter (name: elem (substring 0 1 name) initials && plain (substring 0 size name) == plain stem
      && match "([-_0-9A-Z].*)?" (substring size 99 name) != null);
  # What is named `cuda12.9-…` is in cudaPackages.
  familyOf = value: let found = match "([a-z]+)[0-9][0-9.]*t?-.*" (value.name or ""); in
    if found == null then [ ] else map (prefix: "${prefix}Packages") found;
  isScope = holds (value: isAttrs value && !isDerivation value);

  # The attributes that may be one derivation, from the likeliest guess to the dearest.
  candidates = from: inputs: input: path: stems:
    let
      isWanted = value: isDerivation value && elem path (pathsOf value);
      position = if input == null then null else (describe input.value).position;
      folder = if position == null then null else match ".*/([^/]+)/[^/]+" position;
      names = stems ++ (if folder == null then [ ] else folder);

      scopes = filter isScope (prefixes from ++ [ [ "python3Packages" ] (from ++ [ "python" "pkgs" ]) ]
        ++ map (name: [ name ]) (familyOf (input.value or { })));
      named = select: concatMap (scope: map (name: scope ++ [ name ]) (select (at scope)));
      exactly = names: named (scope: filter (name: scope ? ${name}) names);
      variants = named (scope: concatMap (name: variantsOf name (attrNames scope)) names);
      # What callPackage gave its dependants: the package itself, or a set such as cudaPackages.
      dependants = map (each: each.value) (input.dependants or [ ]) ++ [ (at from) ];
      arguments = exactly (concatMap argumentsOf dependants) scopes;
      nested = filter isScope arguments;
      givenToAny = attrNames (groupBy (name: name)
        (concatMap ({ value, ... }: familyOf value ++ argumentsOf value) (attrValues inputs)));
      setsInUse = filter isScope (exactly (filter (name: match ".*Packages.*" name != null) givenToAny) scopes);
      guesses = [ (exactly names scopes) (variants scopes) arguments (variants nested) ];
      everything = named (scope: let names = attrNames scope; in
        if length names > largestSearchedSet then [ ] else names) scopes;

      # The name is compared first, because it costs far less to evaluate than a path.
      hasName = value: isDerivation value && (input == null || value.name == input.value.name);
      isIt = holds (value: hasName value && isWanted value);
      isSameRecipe = holds (value: hasName value && position != null && value.meta.position or null == position);
      search = test: foldl' (found: paths: if found == null then first test paths else found) null;
    in
    {
      exact = search isIt [ (exactly stems scopes) (exactly stems nested) (exactly stems setsInUse) ];
      guessed = search isIt guesses;
      recipe = search isSameRecipe guesses;
      searched = search isIt [ everything ];
    };

  definitionAt = attribute: value:
    let described = describe (if value.meta.position or null == null && isDerivation (at attribute) then at attribute else value);
    in { attribute = filter (name: name != "drvAttrs") attribute; inherit (described) position maintainers; };
  nameOf = from: { key, value, ... }@input:
    if input.dependants == [ ] then from
    else (candidates from { } input key [ (value.pname or (parseDrvName value.name).name) ]).guessed;

  define = from: inputs: { path, stems, isExact }:
    let
      input = inputs.${path} or null;
      found = candidates from inputs input path stems;
      isVariant = !isExact && found.guessed == null && found.recipe != null;
      attribute =
        if isExact then found.exact
        else if isVariant then input.path
        else first (each: each != null) [ found.guessed found.searched (input.path or null) ];
      # A variant of a package is the work of the dependant that has asked for it.
      user = first (each: nameOf from each != null) input.dependants;
    in
    {
      inherit path;
      place = attribute;
      definition =
        if attribute == null then null
        else if isVariant && user != null then definitionAt (nameOf from user) user.value
        else definitionAt attribute (input.value or null);
      recipe = if isVariant then definitionAt found.recipe input.value else null;
    };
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
