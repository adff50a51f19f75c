# All that a scan needs to know about a value, as plain data. Uses builtins only.
named:
let
  # A NixOS configuration stands for the system that it builds.
  value = if named ? config.system.build.toplevel && !(named ? drvPath) then named.config.system.build.toplevel else named;
  inherit (builtins) any concatMap deepSeq elem filter genericClosure isAttrs isList isString
    listToAttrs match tryEval typeOf unsafeDiscardStringContext;

  isDerivation = x: isAttrs x && (x.type or null) == "derivation";
  flatten = x: if isList x then concatMap flatten x else [ x ];
  text = x: if isString x then unsafeDiscardStringContext x else null;
  # With its context, so that a derivation which is given these paths depends on them.
  pathOf = drv: toString drv.outPath;
  orElse = default: x:
    let attempt = tryEval (deepSeq x x); in if attempt.success then attempt.value else default;

  inputs = names: drv: filter isDerivation (flatten (map (name: drv.${name} or [ ]) names));
  propagated = inputs [ "requiredPythonModules" "propagatedBuildInputs" "pythonPath" ];
  withPropagated = drvs:
    let keyed = map (drv: { key = pathOf drv; inherit drv; });
    in map (item: item.drv) (genericClosure {
      startSet = keyed drvs;
      operator = item: keyed (propagated item.drv);
    });

  # mkDerivation swaps each input for its dev output, which holds no modules.
  runtimePaths = drv:
    if (drv.outputName or null) != "dev" then [ (pathOf drv) ]
    else map (name: pathOf drv.${name})
      (filter (name: elem name [ "out" "py" "python" ]) (drv.outputs or [ ]));

  isModule = drv: isDerivation (drv.pythonModule or null);
  isPython = drv: drv ? pythonModule || match "(python|pypy)[0-9]*[-.].*" (drv.name or "") != null;
  dependencies = withPropagated (propagated value);
  importChecks = value.pythonImportsCheck or [ ];
  usesPython = importChecks != [ ] || any isPython ([ value ] ++ dependencies);

  # Only inputs that went into the derivation: those of a disabled test need not evaluate.
  given = value.drvAttrs or value;
  testInputs =
    inputs [ "nativeInstallCheckInputs" "installCheckInputs" "nativeCheckInputs" "checkInputs" ] given
    ++ filter isModule (inputs [ "nativeBuildInputs" "buildInputs" ] given);

  # A shell has no source: it is made to be entered.
  isShell = !(given ? src || given ? srcs) && (given ? shellHook || value.name or "" == "nix-shell");
  shellInputs = inputs [ "packages" "nativeBuildInputs" "buildInputs" "propagatedBuildInputs" ] given;
  usablePaths = drv:
    if (drv.outputName or null) != "dev" then [ (pathOf drv) ]
    else map (name: pathOf drv.${name}) (filter (name: elem name [ "bin" "out" "py" "python" ]) (drv.outputs or [ ]));
  variables = given // (if isAttrs (given.env or null) then given.env else { });
  isVariable = name:
    let it = variables.${name}; in isString it || isDerivation it || (isList it && match "[A-Z_]+|(nativeB|propagatedB|b)uildInputs" name != null);
  positionOf = name:
    let at = builtins.unsafeGetAttrPos name value; in if at == null then null else "${at.file}:${toString at.line}";
  shell = {
    inputs = concatMap usablePaths shellInputs;
    propagated = concatMap usablePaths (withPropagated shellInputs);
    variables = listToAttrs (map (name: { inherit name; value = toString variables.${name}; })
      (filter isVariable (builtins.attrNames variables)));
    importChecks = map (drv: flatten (drv.pythonImportsCheck or [ ])) shellInputs;
    positions = builtins.mapAttrs (name: _: positionOf name) variables;
  };
  maintainer = person:
    if isAttrs person then {
      github = text (person.github or null);
      matrix = text (person.matrix or null);
      name = text (person.name or null);
    } else { name = text person; };
in
if !isDerivation value then { type = typeOf value; } else {
  type = "derivation";
  name = text (value.name or "");
  drvPath = text value.drvPath;
  system = text (value.system or null);
  chosen = if value.outputSpecified or false then value.outputName else null;
  outputs = listToAttrs (map (name: { inherit name; value = pathOf (value.${name} or value); })
    (value.outputs or [ "out" ]));
  interpreter = if isModule value then pathOf value.pythonModule else null;
  dependencies = if usesPython then concatMap runtimePaths dependencies else [ ];
  testInputs = orElse [ ] (concatMap runtimePaths (withPropagated testInputs));
  shell = if isShell then shell else null;
  importChecks = map text (flatten importChecks);
  maintainers = orElse [ ] (map maintainer (flatten (value.meta.maintainers or [ ])));
  position = orElse null (text (value.meta.position or null));
  hasProgram = orElse false (value ? meta.mainProgram);
}
