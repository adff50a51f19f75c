# Makes small packages with nixpkgs' layout out of real ELF files.
{ system, importChecks ? false }:
let
  inherit (builtins) concatMap concatStringsSep fromJSON mapAttrs readFile toJSON;
  # Written by private_store.py: where this machine's compiler and Python are.
  host = fromJSON (readFile ./host.json);
  prefixed = prefix: files: builtins.listToAttrs
    (map (name: { name = "${prefix}/${name}"; value = files.${name}; }) (builtins.attrNames files));
  asRecipe = _: file: if builtins.isString file then { text = file; } else file;
in
rec {
  sitePackages = "lib/python${host.version}/site-packages";
  inSite = prefixed sitePackages;

  package = name: { files ? { }, otherOutputs ? { }, stdenv ? null, fromHost ? null, check ? null, attrs ? { }, meta ? { } }:
    derivation ({
      inherit name system;
      builder = host.python;
      args = [ "-IS" ./build.py ];
      outputs = [ "out" ] ++ builtins.attrNames otherOutputs;
      plan = toJSON {
        inherit fromHost check;
        inherit (host) path;
        glibc = if fromHost == "glibc" then null else glibc;
        files = mapAttrs (_: mapAttrs asRecipe) (otherOutputs // { out = files; });
      };
    } // (if stdenv == null then { } else { inherit stdenv; }) // attrs) // { meta = { position = "${toString ./default.nix}:1"; } // meta; };

  glibc = package "glibc-${host.glibc}" { fromHost = "glibc"; };
  bash = package "bash-5" { fromHost = "bash"; };
  python3 = package "python3-${host.version}" { inherit stdenv; fromHost = "python"; };

  # Stand-ins for libstdc++, with its soname and its version names. GCC 12 added GLIBCXX_3.4.30
  # for a new std::condition_variable::wait.
  oldSymbol = "_ZSt28__throw_bad_array_new_lengthv";
  newSymbol = "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE";
  compiler = version: isNew: package "gcc-${version}" {
    otherOutputs.lib."lib/libstdc++.so.6" = library "libstdc++.so.6" {
      defines = [ oldSymbol ] ++ (if isNew then [ newSymbol ] else [ ]);
      versions = "GLIBCXX_3.4 { }; GLIBCXX_3.4.29 { ${oldSymbol}; } GLIBCXX_3.4;"
        + (if isNew then "GLIBCXX_3.4.30 { ${newSymbol}; } GLIBCXX_3.4.29;" else "");
    };
  } // { inherit version; emits = if isNew then newSymbol else oldSymbol; };

  # As in nixpkgs, a stdenv holds a wrapper, and the wrapper tells the linker which runtime to take.
  overridable = make: args: make args // { override = more: overridable make (args // more); };
  wrap = overridable ({ cc, useCcForLibs ? false, gccForLibs ? cc, libc ? glibc }:
    let linked = if useCcForLibs then gccForLibs else cc; in
    package "gcc-wrapper-${cc.version}" {
      attrs = {
        inherit cc;
        libc_lib = libc;
        postFixup = concatStringsSep "\n"
          (map (gcc: ''echo "-L${gcc.lib}/lib" >> $out/nix-support/cc-ldflags'') [ linked cc ]);
      };
    } // { inherit cc; runtime = linked.lib; });
  stdenvWith = overridable ({ cc }:
    package "stdenv-linux" { attrs.defaultNativeBuildInputs = [ cc ]; } // { inherit cc; });
  overrideCC = stdenv: cc: stdenv.override { inherit cc; };
  useLibsFrom = libs: tools:
    overrideCC tools (tools.cc.override { useCcForLibs = true; gccForLibs = libs.cc.cc; });

  gcc11 = wrap { cc = compiler "11.3.0" false; };
  gcc12 = wrap { cc = compiler "12.2.0" true; };
  gcc11-lib = gcc11.cc.lib;
  gcc12-lib = gcc12.cc.lib;
  stdenv = stdenvWith { cc = gcc12; };
  gcc11Stdenv = overrideCC stdenv gcc11;

  # What compiling C++ with a stdenv comes to: its compiler's symbols, from its wrapper's runtime.
  builtWith = stdenv: { links = [ "${stdenv.cc.runtime}/lib/libstdc++.so.6" ]; uses = [ stdenv.cc.cc.emits ]; };
  builtWithGcc11 = builtWith gcc11Stdenv;
  builtWithGcc12 = builtWith stdenv;

  # `links` are found through RUNPATH; `needs` are linked against, and then not on it.
  elf = flags: main: { defines ? [ ], uses ? [ ], links ? [ ], needs ? [ ], versions ? null, code ? "", extraFlags ? [ ] }: {
    inherit versions;
    flags = flags ++ extraFlags ++ needs ++ concatMap (file: [ file "-Wl,-rpath,${dirOf file}" ]) links;
    source = concatStringsSep "\n" (
      map (name: "int ${name}(void) { return 0; }") defines
      ++ map (name: "int ${name}(void); int use_${name}(void) { return ${name}(); }") uses
      ++ [ code main ]);
  };
  library = soname: elf [ "-shared" "-Wl,-soname,${soname}" ] "";
  program = elf [ ] "int main(void) { return 0; }";
  # PyModuleDef spelled out, so that no Python headers are needed.
  extension = name: elf [ "-shared" ] ''
    void *PyModule_Create2(void *, int);
    static struct { long base[5]; char *name, *doc; long size; void *rest[5]; }
      definition = { { 1 }, "${name}", 0, -1 };
    void *PyInit_${name}(void) { return PyModule_Create2(&definition, 3); }
  '';

  pythonPath = packages: concatStringsSep ":" (map (p: "${p}/${sitePackages}") (withDependencies packages));
  withDependencies = concatMap (p: [ p ] ++ withDependencies (p.dependencies or [ ]));

  pythonPackage = name: { modules, stdenv ? null, dependencies ? [ ], imports ? [ ], files ? { }, otherOutputs ? { }, attrs ? { }, meta ? { } }:
    let
      propagatedBuildInputs = map (p: p.dev or p) dependencies ++ [ python3 ];
      listing."nix-support/propagated-build-inputs" = toString propagatedBuildInputs;
      hasDev = otherOutputs ? dev;
    in
    package "python${host.version}-${name}" {
      inherit meta stdenv;
      files = inSite modules // files // (if hasDev then { } else listing);
      otherOutputs = otherOutputs // (if hasDev then {
        dev."nix-support/propagated-build-inputs" = toString ([ (placeholder "out") ] ++ propagatedBuildInputs);
      } else { });
      attrs = { inherit propagatedBuildInputs; pythonImportsCheck = imports; } // attrs;
      check = if !importChecks || imports == [ ] then null else {
        command = [ "${python3}/bin/python3" "-B" "-c" "import ${concatStringsSep ", " imports}" ];
        env.PYTHONPATH = "${placeholder "out"}/${sitePackages}:${pythonPath dependencies}";
      };
    } // { inherit dependencies; pythonModule = python3; };
}
