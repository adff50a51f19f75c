toolkit: example:
let
  inherit (toolkit) builtWithGcc11 builtWithGcc12 extension gcc11-lib gcc12-lib inSite library
    newSymbol package python3 pythonPackage sitePackages;
  inherit (example) solvers;

  pure = name: code: dependencies:
    pythonPackage "${name}-1" { inherit dependencies; modules."${name}/__init__.py" = code; };
  compiled = name: linking: more:
    pythonPackage "${name}-1" ({ modules."${name}.so" = extension name linking; } // more);
  shared = name: soname: recipe: package name { files."lib/${soname}" = library soname recipe; };
  pinnedWith = name: input: pure "uses_${name}" "import ${name}, solvers.fft" [
    (compiled name builtWithGcc11 { attrs.nativeBuildInputs = [ (package input { }) ]; })
    solvers
  ];

  codec = shared "codec-4" "libcodec.so.58" { defines = [ "decode" ]; };
  driver = shared "driver-stubs" "libcuda.so.1" { defines = [ "cuInit" ]; };
  gomp = name: versions: shared name "libgomp.so.1" { defines = [ "GOMP_a" "GOMP_b" ]; inherit versions; };
  oldGomp = gomp "gomp-old" "GOMP_4.0 { GOMP_a; };";
  newGomp = gomp "gomp-new" "GOMP_4.0 { GOMP_a; }; GOMP_5.0 { GOMP_b; } GOMP_4.0;";
  proto = name: defines: "${shared name "libproto.so.3" { inherit defines; }}/lib/libproto.so.3";
in
rec {
  held = compiled "held" builtWithGcc11 { };

  # As torch: its libraries are in another output, and its dependencies behind `dev`.
  split = pythonPackage "split-1" {
    imports = [ "split" ];
    dependencies = [ solvers ];
    modules = {
      "split/__init__.py" = ''
        import ctypes, os
        import solvers
        def _load():
            here = os.path.dirname(os.path.abspath(__file__))
            ctypes.CDLL(os.path.join(here, "lib", "libdeps.so"), mode=ctypes.RTLD_GLOBAL)
        _load()
      '';
      "split/lib".symlink = "${placeholder "lib"}/lib";
    };
    otherOutputs = { dev = { }; lib."lib/libdeps.so" = library "libdeps.so" builtWithGcc11; };
  };
  onSplit = pure "on_split" "import split, solvers.fft" [ split ];

  structured = pythonPackage "structured-1" {
    imports = [ "held" "structured" ];
    dependencies = [ held solvers ];
    modules."structured.py" = "import solvers.fft";
    attrs.__structuredAttrs = true;
  };

  newFirst = pure "new_first" "import solvers.fft, held" [ held solvers ];
  # The old runtime is never first: the only way to its module loads the new one.
  shielded = pythonPackage "shielded-1" {
    dependencies = [ solvers ];
    modules = {
      "shielded/__init__.py" = "import solvers.fft\nfrom . import _old";
      "shielded/_old.so" = extension "_old" builtWithGcc11;
    };
  };
  conditional = pure "conditional" ''
    import random
    if random.random() > 2:
        import held
    import solvers.fft
  '' [ held solvers ];
  hidden = pythonPackage "hidden-1" {
    modules = {
      "hidden/__init__.py" = "try:\n    from . import _fast\nexcept ImportError:\n    _fast = None";
      "hidden/_fast.so" = extension "_fast" {
        uses = [ newSymbol ];
        needs = builtWithGcc12.links;
        extraFlags = [ "-Wl,-rpath,${gcc11-lib}/lib" ];
      };
    };
  };

  audio = pythonPackage "audio-1" {
    modules = {
      "audio/__init__.py" = "try:\n    from . import _codec\nexcept ImportError:\n    pass";
      "audio/_codec.so" = extension "_codec" { needs = [ "${codec}/lib/libcodec.so.58" ]; };
    };
  };
  onAudio = pure "on_audio" "import audio" [ audio ];
  gpu = compiled "gpu" { needs = [ "${driver}/lib/libcuda.so.1" ]; uses = [ "cuInit" ]; } { };
  unlinked = compiled "unlinked" { needs = builtWithGcc12.links; uses = [ newSymbol ]; } { };
  # It opens its library under a name that only running it gives.
  preloading = pythonPackage "preloading-1" {
    dependencies = [ ];
    files."lib/libhelper.so" = library "libhelper.so" { defines = [ "help" ]; };
    modules = {
      "preloading/__init__.py" = ''
        import ctypes, glob
        for path in glob.glob(__path__[0] + "/*helper*"):
            ctypes.CDLL(path)
        from . import _user
      '';
      "preloading/libhelper.so".symlink = "../../../libhelper.so";
      "preloading/_user.so" = extension "_user" { needs = [ "${placeholder "out"}/lib/libhelper.so" ]; };
    };
  };

  openmp = pure "openmp" "import omp_old, omp_new" [
    (compiled "omp_old" { links = [ "${oldGomp}/lib/libgomp.so.1" ]; uses = [ "GOMP_a" ]; } { })
    (compiled "omp_new" { links = [ "${newGomp}/lib/libgomp.so.1" ]; uses = [ "GOMP_b" ]; } { })
  ];
  unversioned = pure "unversioned" "" [
    (compiled "proto_old" { links = [ (proto "proto-1" [ "parse" ]) ]; uses = [ "parse" ]; } { })
    (compiled "proto_new" { links = [ (proto "proto-2" [ "parse" "emit" ]) ]; uses = [ "emit" ]; } { })
  ];

  cuda = pinnedWith "kernels" "cuda_nvcc-11.8";
  bazel = pinnedWith "xla" "bazel-5.4";
  pinned = pinnedWith "legacy" "gcc-wrapper-11.3.0";

  truncated = pythonPackage "truncated-1" {
    modules."truncated.so" = extension "truncated" { } // { cutAt = 2000; };
  };
  truncatedSpare = pythonPackage "spare-1" {
    modules = { "spare/__init__.py" = ""; "spare/_x.so" = extension "_x" { } // { cutAt = 2000; }; };
  };
  looping = pythonPackage "looping-1" {
    imports = [ "looping" ];
    modules = { "looping".symlink = "other"; "other".symlink = "looping"; };
  };
  prying = pure "prying" ''
    import os
    raise ImportError(" ".join(os.listdir("/") + os.listdir("${builtins.storeDir}")))
  '' [ ];
  darwin = package "darwin-1" { attrs.system = "aarch64-darwin"; };

  script = pythonPackage "script-1" {
    dependencies = [ held solvers ];
    modules."script_main.py" = "def main():\n    import held\n    import solvers.fft";
    files = {
      "bin/script" = ''
        #! ${toolkit.bash}/bin/bash -e
        export PYTHONNOUSERSITE='true'
        exec -a "$0" "${placeholder "out"}/bin/.script-wrapped"  "$@"
      '';
      "bin/.script-wrapped" = ''
        #!${python3}/bin/python3
        import sys;import site;import functools;functools.reduce(lambda k, p: site.addsitedir(p, k), ['${placeholder "out"}/${sitePackages}','${held}/${sitePackages}','${solvers}/${sitePackages}'], site._init_pathinfo());
        from script_main import main
        if __name__ == "__main__":
            sys.exit(main())
      '';
    };
  };

  withPackages = name: modules: package "python3-${name}-env" {
    files = inSite (builtins.mapAttrs (file: p: { symlink = "${p}/${sitePackages}/${file}"; }) modules) // {
      "bin/python3" = (import ./wrappers.nix toolkit).binary "${python3}/bin/python3" "--set" [
        "PYTHONPATH"
        "${placeholder "out"}/${sitePackages}"
      ];
    };
  };
  clashingEnv = withPackages "clashing" { "held.so" = held; solvers = solvers; };
  soundEnv = withPackages "sound" { solvers = solvers; };

  # These are never built, for the test of what their inputs tell.
  testsWithHeld = pythonPackage "tests-with-held-1" {
    dependencies = [ solvers ];
    modules."m.py" = "";
    attrs.nativeInstallCheckInputs = [ held ];
    attrs.nativeBuildInputs = [ (package "gcc-wrapper-12.2.0" { }) ];
  };
  neverBuilt = pure "never_built" "" [ solvers ];
  builtOnRequest = pure "built_on_request" "import held, solvers.fft" [ held solvers ];
}
