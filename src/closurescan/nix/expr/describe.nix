# All that a scan needs to know about a value, as plain data. Uses builtins only.
named:
let
  # A NixOS configuration stands for the system that it builds.
  value = if named ? config.system.build.toplevel && !(named ? drvPath) then named.config.system.build.toplevel else named;
  inherit (builtins) any concatMap deepSeq elem filter genericClosure head isAttrs isList
    isString listToAttrs match split tryEval typeOf unsafeDiscardStringContext;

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
  importChecks = if elem (value.dontUsePythonImportsCheck or false) [ false null ] then value.pythonImportsCheck or [ ] else [ ];
  usesPython = importChecks != [ ] || any isPython ([ value ] ++ dependencies);

  # Only inputs that went into the derivation: those of a disabled test need not evaluate.
  given = value.drvAttrs or value;
  testInputs =
    inputs [ "nativeInstallCheckInputs" "installCheckInputs" "nativeCheckInputs" "checkInputs" ] given
    ++ filter isModule (inputs [ "nativeBuildInputs" "buildInputs" ] given);

  # mkDerivation adds the test inputs to buildInputs, so it is asked for its own arguments.
  asking = (value.overrideAttrs or (_: { }))
    (arguments: { passthru = arguments.passthru or { } // { closurescanArguments = arguments; }; });
  written = if orElse false (asking ? closurescanArguments) then asking.closurescanArguments else given;
  hostModules =
    let modulesOf = arguments: filter isModule (inputs [ "buildInputs" ] arguments); in
    if modulesOf given == [ ] then [ ] else modulesOf written;
  # For each input, these setup hooks put a folder on a search path.
  setupHooks = [
    { of = "gobject-introspection.*"; variable = "GI_TYPELIB_PATH"; folder = "lib/girepository-1.0"; }
    { of = "gstreamer-[0-9].*"; variable = "GST_PLUGIN_SYSTEM_PATH_1_0"; folder = "lib/gstreamer-1.0"; }
  ];
  buildInputs = inputs [ "nativeBuildInputs" "buildInputs" "propagatedBuildInputs" ] given;
  bringsHook = hook: drv: match hook.of (drv.name or "") != null;
  hooks = filter (hook: any (bringsHook hook) buildInputs) setupHooks;
  hookInputs = filter (drv: any (hook: bringsHook hook drv) hooks) buildInputs;
  libraryPaths = drv:
    if drv ? outputs then map (name: pathOf drv.${name}) (filter (name: elem name [ "out" "lib" ]) drv.outputs)
    else [ (pathOf drv) ];
  hooked = if hooks == [ ] then [ ] else concatMap libraryPaths (filter (drv: !isModule drv)
    (withPropagated (hookInputs ++ inputs [ "buildInputs" "propagatedBuildInputs" ] given)));
  # The plugins of an application that is no module name its folder just before their import check.
  exported = concatMap (phase: map head (filter isList (split "export PYTHONPATH=\"?(/[^:\"[:space:]]+)" phase)))
    (filter isString (map (name: given.${name} or null) [ "postInstall" "preFixup" "postFixup" ]));
  host = {
    names = map (drv: text drv.name) (hostModules ++ hookInputs);
    paths = concatMap runtimePaths (withPropagated hostModules) ++ hooked;
    searchPaths = map (folder: [ "PYTHONPATH" (text folder) ]) exported ++ concatMap
      (hook: map (path: [ hook.variable "${path}/${hook.folder}" ]) (libraryPaths value ++ hooked))
      hooks;
  };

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
  host = if usesPython && !isShell then orElse null host else null;
  shell = if isShell then shell else null;
  importChecks = map text (flatten importChecks);
  maintainers = orElse [ ] (map maintainer (flatten (value.meta.maintainers or [ ])));
  position = orElse null (text (value.meta.position or null));
  mainProgram = orElse null (text (value.meta.mainProgram or null));
}
