# Evaluates like python3Packages, and has its bulk: a source and a patch beside each package, the
# usual hooks among its inputs, and a few kilobytes of attributes.
{ system ? builtins.currentSystem, ... }:
let
  inherit (builtins) concatStringsSep fromJSON genList listToAttrs mapAttrs readFile;
  toolkit = import ./toolkit.nix { inherit system; };
  make = name: attrs: derivation ({ inherit name system; builder = "never-run"; } // attrs);
  hooks = genList (n: make "hook-${toString n}" { }) 12;
  settings = listToAttrs (genList (n: { name = "setting${toString n}"; value = ""; }) 25);
  script = concatStringsSep "\n" (genList (n: "substituteInPlace setup.py --replace a${toString n} b") 30);

  packages = mapAttrs package (fromJSON (readFile ./generated.json));
  package = name: { dependencies, runtime, version, ... }: make "python3.11-${name}-${version}" (settings // {
    stdenv = if runtime == "old" then toolkit.gcc11Stdenv else toolkit.stdenv;
    src = make "${name}-source" settings;
    patches = [ (make "${name}.patch" settings) ];
    postPatch = script;
    nativeBuildInputs = hooks;
    propagatedBuildInputs = map (other: packages.${other}) dependencies ++ [ toolkit.python3 ];
  }) // { pythonModule = toolkit.python3; };
in
{
  inherit (toolkit) python3 stdenv;
  python3Packages = packages;
}
