toolkit:
let
  inherit (toolkit) bash builtWithGcc11 builtWithGcc12 gcc11-lib gcc12-lib library package program;
  wrappers = import ./wrappers.nix toolkit;
  tool = name: file: package "${name}-1" { files."bin/${name}" = file; };
  lib = name: recipe: package "${name}-1" { files."lib/lib${name}.so" = library "lib${name}.so" recipe; };
  path = "LD_LIBRARY_PATH";
in
rec {
  programs = rec {
    modern = tool "modern" (program builtWithGcc12);
    antique = tool "antique" (program builtWithGcc11);
    icu = lib "icu" builtWithGcc12;
    tree = tool "tree" (program { links = builtWithGcc11.links ++ [ "${icu}/lib/libicu.so" ]; });
    treeRepaired = tool "tree" (program { links = builtWithGcc12.links ++ [ "${icu}/lib/libicu.so" ]; });

    shellWrapped = tool "run" (wrappers.shell "${modern}/bin/modern" path "${gcc11-lib}/lib");
    shellRepaired = tool "run" (wrappers.shell "${modern}/bin/modern" path "${gcc12-lib}/lib");
    binaryWrapped = tool "run" (wrappers.binary "${modern}/bin/modern" "--prefix" [ path ":" "${gcc11-lib}/lib" ]);
    binaryRepaired = tool "run" (wrappers.binary "${modern}/bin/modern" "--prefix" [ path ":" "${gcc12-lib}/lib" ]);
    # The inner wrapper has the last word on what comes first.
    nested = tool "outer" (wrappers.shell "${shellWrapped}/bin/run" path "${gcc12-lib}/lib");
    nestedRepaired = tool "outer" (wrappers.shell "${shellRepaired}/bin/run" path "${gcc11-lib}/lib");
    preloading = tool "run" (wrappers.binary "${modern}/bin/modern" "--set" [ "LD_PRELOAD" "${gcc11-lib}/lib/libstdc++.so.6" ]);
    opaque = tool "run" ''
      #! ${bash}/bin/bash -e
      export LD_LIBRARY_PATH="$(echo /nowhere)"
      exec "${modern}/bin/modern" "$@"
    '';

    profile = package "profile" {
      files = { "bin/run".symlink = "${shellWrapped}/bin/run"; "bin/antique".symlink = "${antique}/bin/antique"; };
    };
    system = package "nixos-system" { files.sw.symlink = "${profile}"; files.etc.symlink = "/etc"; };

    cudaStub = package "stub" { files."lib/libcuda.so.1" = library "libcuda.so.1" { }; };
    drivers = package "drivers" {
      files = {
        "lib/dri/swrast.so" = library "swrast.so" { links = [ "${icu}/lib/libicu.so" ]; };
        "lib/libvendor.so" = library "libvendor.so" { needs = [ "${cudaStub}/lib/libcuda.so.1" ]; uses = [ "cuInit" ]; };
      };
    };

    # A glibc from the future has one more version than this machine's.
    futureGlibc = package "glibc-2.99" {
      files."lib/libc.so.6" = library "libc.so.6" {
        defines = [ "from_the_future" ];
        versions = "GLIBC_2.99 { from_the_future; };";
        extraFlags = [ "-nostdlib" ];
      };
    };
    needsFutureGlibc = { links = [ "${futureGlibc}/lib/libc.so.6" ]; uses = [ "from_the_future" ]; extraFlags = [ "-nostdlib" ]; };
    futureRuntime = package "gcc-99.1.0-lib" {
      files."lib/libstdc++.so.6" = library "libstdc++.so.6" (needsFutureGlibc // {
        defines = [ toolkit.oldSymbol ];
        versions = "GLIBCXX_3.4.29 { ${toolkit.oldSymbol}; };";
      });
    };
    futureModule = toolkit.pythonPackage "future-1" {
      modules."future.so" = toolkit.extension "future" needsFutureGlibc;
    };
  };
}
