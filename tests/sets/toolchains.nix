# A package for each way in which a derivation comes to link a runtime, or only seems to.
toolkit:
let
  inherit (toolkit) builtWith compiler extension gcc11 gcc11-lib gcc11Stdenv gcc12 library overrideCC
    package python3 pythonPackage stdenv useLibsFrom wrap;
  meta = name: line: { maintainers = [{ github = name; }]; position = "/source/${name}.nix:${toString line}"; };

  module = name: attrs: pythonPackage "${name}-1" { inherit attrs stdenv; modules."${name}.py" = ""; };
  moduleWith = name: stdenv: pythonPackage "${name}-1" { inherit stdenv; modules."${name}.py" = ""; };
  otherWrapper = name: cc: flags: package name { attrs = { inherit cc; postFixup = flags; }; };
  twoOutputs = name: package name { otherOutputs.lib = { }; };
  ldflags = folder: ''echo "-L${folder}" >> $out/nix-support/cc-ldflags
  '';

  clang = twoOutputs "clang-15.0.7";
  clangOn = folder: overrideCC stdenv (otherWrapper "clang-wrapper-15.0.7" clang (ldflags folder + ldflags "${clang.lib}/lib"));
  gfortran = version:
    let cc = twoOutputs "gfortran-${version}"; in otherWrapper "gfortran-wrapper-${version}" cc (ldflags "${cc.lib}/lib");
  stdenvOf = version: overrideCC stdenv (wrap { cc = compiler version true; });
  pinnedTool = package "generator-1" { stdenv = gcc11Stdenv; };
  pinnedModule = moduleWith "pinned_module" gcc11Stdenv;
  pinnedLibrary = name: meta: package "${name}-2.5" {
    inherit meta;
    stdenv = gcc11Stdenv;
    files."lib/lib${name}.so" = library "lib${name}.so" (builtWith gcc11Stdenv);
    otherOutputs.dev = { };
  };
  linking = name: lib: soname: pythonPackage "${name}-1" {
    inherit stdenv;
    attrs.buildInputs = [ lib ];
    modules."${name}.so" = extension name { links = [ "${lib}/lib/${soname}" ]; };
  };
  libcxxStdenv = overrideCC stdenv (otherWrapper "clang-wrapper-15.0.7" clang
    (ldflags "${gcc12.cc.lib}/lib" + "echo -stdlib=libc++ -isystem ${libcxx}/include"));
  libcxx = package "libcxx-15.0.7" { };
  cxxLibrary = stdenv: package "trie-1" { inherit stdenv; };
  # As ROCm's compiler is: no wrapper, but a join of clang with a sysroot that holds a GCC's libraries.
  joinedWith = libraries: overrideCC stdenv (package "gpu-toolchain" {
    attrs.paths = [ clang (package "gpu-sysroot" { attrs.buildCommand = "cp -rs ${libraries}/lib $out"; }) ];
  });
  floating = { __contentAddressed = true; outputHashMode = "recursive"; outputHashAlgo = "sha256"; };
in
rec {
  dense = pinnedLibrary "dense" (meta "ann" 45);
  unrelatedName = pinnedLibrary "sparse" (meta "bo" 7);
  mathPackages.graphs = pinnedLibrary "graphs" (meta "cy" 3);

  exposed = {
    olderPin = moduleWith "older_pin" gcc11Stdenv;
    newerPin = moduleWith "newer_pin" (stdenvOf "13.2.0");
    nativeCompiler = module "native_compiler" { nativeBuildInputs = [ gcc11 ]; };
    inPhase = module "in_phase" { preConfigure = "export CC=${gcc11}/bin/gcc CXX=${gcc11}/bin/g++"; };
    inFlag = module "in_flag" { cmakeFlags = [ "-DFAST=ON" "-DCUDA_HOST_COMPILER:FILEPATH=${gcc11}/bin/cc" ]; };
    propagatedCompiler = module "propagated_compiler" {
      nativeBuildInputs = [ (package "toolkit-1" { attrs.propagatedBuildInputs = [ gcc11 ]; }) ];
    };
    prebuilt = module "prebuilt" { buildInputs = [ gcc11-lib ]; };
    patched = module "patched" { postFixup = "patchelf --set-rpath ${gcc11-lib}/lib $out/x.so"; };
    libsFromOlder = moduleWith "libs_from_older" (useLibsFrom gcc11Stdenv stdenv);
    clangOnOlder = moduleWith "clang_on_older" (clangOn "${gcc11-lib}/x86_64-unknown-linux-gnu/lib");
    olderFortran = module "older_fortran" { nativeBuildInputs = [ (gfortran "11.3.0") ]; };
    structured = module "structured" { __structuredAttrs = true; env.CXX = "${gcc11}/bin/g++"; };
    structuredInputs = module "structured_inputs" { __structuredAttrs = true; buildInputs = [ [ dense.dev ] ]; };
    otherGlibc = moduleWith "other_glibc" (overrideCC stdenv (gcc12.override { libc = package "glibc-2.27" { }; }));
    libcxxOnGcc = pythonPackage "on_trie-1" {
      stdenv = libcxxStdenv;
      attrs.buildInputs = [ (cxxLibrary stdenv) ];
      modules."on_trie.py" = "";
    };
    gccOnLibcxx = module "on_trie" { buildInputs = [ (cxxLibrary libcxxStdenv) ]; };
    tested = module "tested" { doInstallCheck = true; nativeBuildInputs = [ pinnedModule ]; };
    environment = package "python3-env" { attrs.pkgs = builtins.toJSON [{ paths = [ python3 dense ]; }]; };
  };

  clear = {
    plain = module "plain" { };
    libsFromSet = moduleWith "libs_from_set" (useLibsFrom stdenv gcc11Stdenv);
    patchRelease = moduleWith "patch_release" (stdenvOf "12.3.0");
    clangOnSet = moduleWith "clang_on_set" (clangOn "${gcc12.cc.lib}/lib");
    clangOnLibcxx = moduleWith "clang_on_libcxx" (clangOn "${package "libcxx-15.0.7" { }}/lib");
    libcxxHeaders = module "libcxx_headers" { buildInputs = [ libcxx (cxxLibrary stdenv) ]; };
    setsFortran = module "sets_fortran" { nativeBuildInputs = [ (gfortran "12.2.0") ]; };
    buildTool = module "build_tool" { doInstallCheck = true; nativeBuildInputs = [ pinnedTool ]; postPatch = "${pinnedTool}/bin/x"; };
    withHook = module "with_hook" { nativeBuildInputs = [ (package "make-binary-wrapper-hook" { attrs.cc = "${gcc12}/bin/cc"; }) ]; };
    untested = module "untested" { doInstallCheck = false; nativeBuildInputs = [ pinnedModule ]; };
    onTested = module "on_tested" { buildInputs = [ exposed.tested ]; };
    forbids = module "forbids" { disallowedReferences = [ gcc11 gcc11-lib ]; };
    bootstrapped = module "bootstrapped" {
      buildInputs = [ (package "zlib-1.3" { stdenv = package "bootstrap-stage3-stdenv-linux" { attrs.defaultNativeBuildInputs = [ gcc11 ]; }; }) ];
    };
    standalone = pinnedTool;
  };

  unforeseeable = {
    foreignCompiler = moduleWith "foreign_compiler" (overrideCC stdenv (otherWrapper "icc-wrapper-2021" (package "icc-2021" { }) ""));
    sysroot = moduleWith "sysroot" (overrideCC stdenv (package "gpu-toolchain" { }));
    noStdenv = package "raw-1" { };
  };

  unwrapped = builtins.mapAttrs (name: libraries: pythonPackage "${name}-1" {
    stdenv = joinedWith libraries;
    dependencies = [ clear.plain ];
    modules."${name}.py" = "";
  }) { on_set = gcc12.cc.lib; on_older = gcc11-lib; on_neither = libcxx; };

  damaged = rec {
    bytes = module "bytes" { note = builtins.substring 0 1 "é"; };
    json = module "json" { __json = "{ not"; };
    onJson = module "on_json" { buildInputs = [ json ]; };
    sound = exposed.olderPin;
  };
  insecure = if builtins.getEnv "NIXPKGS_ALLOW_INSECURE" == "1" then exposed.olderPin else throw "It is marked as insecure";

  contentAddressed = module "on_floating" { buildInputs = [ (package "floating-1" { stdenv = gcc11Stdenv; attrs = floating; }) ]; };

  onLibraries = rec {
    byName = linking "on_dense" dense "libdense.so";
    byAnotherName = module "on_sparse" { buildInputs = [ unrelatedName.dev ]; };
    inAScope = module "on_graphs" { buildInputs = [ mathPackages.graphs ]; }
      // { override.__functionArgs.mathPackages = false; };
    nameless = module "on_nameless" { buildInputs = [ python3 (pinnedLibrary "nameless" (meta "di" 9)) ]; };
    modern = pythonPackage "modern-1" { inherit stdenv; modules."modern.so" = extension "modern" (builtWith stdenv); };
    failing = pythonPackage "failing-1" {
      inherit stdenv;
      dependencies = [ byName modern ];
      modules."failing.py" = "import on_dense, modern";
    };
    aborts = abort "the search for an attribute must survive this";
  };
}
