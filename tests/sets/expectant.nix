# Packages in nixpkgs' shapes that expect something of their users, beside some that are at fault.
toolkit:
let
  inherit (toolkit) package python3 pythonPackage sitePackages;
  pure = name: code: more:
    pythonPackage "${name}-1" (more // { modules = { "${name}/__init__.py" = code; } // more.modules or { }; });
  checked = name: code: more: pure name code (more // { imports = [ name ]; });
  requiring = name: lines: {
    "${name}-1.dist-info/METADATA" = builtins.concatStringsSep "" (map (line: "Requires-Dist: ${line}\n") lines);
  };
  script = module: ''
    #!${python3}/bin/python3
    import site; site.addsitedir('${placeholder "out"}/${sitePackages}')
    from ${module} import main
    main()
  '';
  withScripts = name: cli: programs: more: pure name "" (more // {
    modules = { "${name}/cli.py" = "${cli}\ndef main(): pass"; } // more.modules or { };
    files = builtins.listToAttrs (map (each: { name = "bin/${each}"; value = script "${name}.cli"; }) programs);
  });

  codec = package "codec-1" { files."lib/libcodec.so.1" = toolkit.library "libcodec.so.1" { }; };
  geo = package "geo-1" { files."bin/geo-config" = toolkit.program { }; };
  widgets = package "widgets-1" { files."lib/girepository-1.0/Widgets-1.0.typelib" = "typelib"; };
  needsTypelib = ''
    import os
    folders = os.environ.get("GI_TYPELIB_PATH", "").split(":")
    if not any(os.path.exists(f"{folder}/Widgets-1.0.typelib") for folder in folders):
        raise ValueError("Namespace Widgets not available")
  '';
  opensCodec = name: more: pure name "import ctypes\nctypes.CDLL('libcodec.so.1')\ndef main(): pass" (more // {
    files = {
      "bin/.${name}-wrapped" = script name;
      "bin/${name}" = (import ./wrappers.nix toolkit).shell
        "${placeholder "out"}/bin/.${name}-wrapped" "LD_LIBRARY_PATH" "${codec}/lib";
    };
  });
in
rec {
  hooks = checked "hooks" "" { };
  tester = checked "tester" "import hooks" { dependencies = [ hooks ]; };
  plugin = checked "plugin" "import hooks, tester" { attrs.buildInputs = [ tester ]; };
  needyPlugin = checked "needy" "import tester, markup" { attrs.buildInputs = [ tester ]; };
  onPlugin = checked "on_plugin" "import plugin" { dependencies = [ plugin ]; };
  # mkDerivation adds checkInputs to buildInputs.
  only_tested = checked "only_tested" "import tester" { attrs.buildInputs = [ tester ]; } // {
    overrideAttrs = change: (change { buildInputs = [ ]; }).passthru;
  };
  neverBuilt = checked "never_built" "" { };
  hostless = checked "hostless" "import never_built" { } // {
    drvAttrs.buildInputs = [ neverBuilt ];
  };

  markup = checked "markup" "" { };
  theme = pure "theme" "import markup\nfrom docs import x" { };
  docs = checked "docs" "x = 1" { dependencies = [ markup theme ]; };
  # Its dependant happens to have what it forgot, and is no host.
  careless = pure "careless" "import markup" { };
  onCareless = checked "on_careless" "" { dependencies = [ careless markup ]; };
  sieve = pure "sieve" "import soup" { };
  soup = checked "soup" "" { dependencies = [ sieve ]; };
  onSieve = checked "on_sieve" "import sieve" { dependencies = [ sieve ]; };

  introspected = checked "introspected" needsTypelib {
    attrs = { nativeBuildInputs = [ (package "gobject-introspection-1" { }) ]; buildInputs = [ widgets ]; };
  };
  hookless = checked "hookless" needsTypelib { attrs.buildInputs = [ widgets ]; };
  portal = package "portal-1" { files."opt/portal/portal_core.py" = ""; };
  portalPlugin = checked "portal_plugin" "import portal_core" {
    attrs.preFixup = "export PYTHONPATH=${portal}/opt/portal:$PYTHONPATH";
  };
  application = opensCodec "player" { } // { pythonModule = false; };
  library = opensCodec "decoder" { };

  wantsGpu = pure "wants_gpu" "raise RuntimeError('CUDA is not available')" { };
  promisesNoGpu = checked "promises" "raise RuntimeError('CUDA is not available')" { };
  uncheckedAfterAll = checked "unchecked" "raise RuntimeError('no board')" { attrs.dontUsePythonImportsCheck = true; };
  forExtra = pure "for_extra" "import yaml" { modules = requiring "for_extra" [ "PyYAML>=6; extra == 'yaml'" ]; };
  notOnlyExtra = pure "both" "import yaml" { modules = requiring "both" [ "PyYAML" "PyYAML; extra == 'all'" ]; };
  ownNamespace = pythonPackage "glue-1" { modules = { "glue/core.py" = ""; "glue/old.py" = "import gone"; }; };

  mainForExtra = withScripts "dotted" "import clicker" [ "dotted" ] { modules = requiring "dotted" [ "clicker; extra == 'cli'" ]; };
  mainLacks = withScripts "lacking" "import clicker" [ "lacking" "other" ] { };
  namedMain = withScripts "named" "import clicker" [ "one" "two" ] { meta.mainProgram = "two"; };
  otherLacks = withScripts "others" "import clicker" [ "one" "two" ] { };
  otherDemands = withScripts "demands" "import clicker" [ "one" "two" ] { modules = requiring "demands" [ "clicker" ]; };
  otherLacksOwn = withScripts "partial" "import partial.gone" [ "one" "two" ] { };
  otherLacksDropped = withScripts "dated" "import formatter" [ "one" "two" ] { };
  withoutShell = pure "shy" "" {
    modules."shy/_cli.py" = "import clicker";
    files."bin/shy" = ''
      #!/bin/sh
      export PYTHONPATH=${placeholder "out"}/${sitePackages}
      exec ${python3}/bin/python3 -m shy._cli
    '';
  };
  findsLibc = checked "cfunctions" "import ctypes.util\nctypes.CDLL(ctypes.util.find_library('c')).wcwidth" { };
  writesAtHome = checked "scribe" "import os\nos.chdir(__path__[0])\nopen('table', 'w')" { };
  withDev = withScripts "server" "import markup" [ "server" ] { dependencies = [ markup ]; otherOutputs.dev = { }; };

  oldSpace = pythonPackage "old-space-1" {
    imports = [ "space.old" "space.new" ];
    dependencies = [ (pythonPackage "new-space-1" { modules."space/new.py" = ""; }) ];
    modules = {
      "space/old.py" = "";
      "old_space-nspkg.pth" = builtins.concatStringsSep "; " [
        "import sys, importlib.util as u, importlib.machinery as m"
        "here = sys._getframe(1).f_locals['sitedir']"
        "sys.modules.setdefault('space', u.module_from_spec(m.PathFinder.find_spec('space', [here])))"
      ];
    };
  };
  tool = pure "tool" "" { files."bin/py-tool" = toolkit.program { }; };
  callsPythonTool = checked "calls" "import os\nos.posix_spawnp('py-tool', ['x'], {})" { dependencies = [ tool ]; };
  callsLibraryTool = checked "maps" "# ${geo}\nimport os\nos.posix_spawnp('geo-config', ['x'], {})" { };
  hungry = checked "hungry" "bytes(2**31)" { };
}
