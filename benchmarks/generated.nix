# Evaluates like python3Packages. generated.py writes the outputs, which is far quicker than Nix.
{ system ? builtins.currentSystem, ... }:
let
  toolkit = import ./toolkit.nix { inherit system; };
  described = builtins.fromJSON (builtins.readFile ./generated.json);
  packages = builtins.mapAttrs package described;
  package = name: { version, dependencies, loose_modules, ... }: derivation {
    inherit system;
    name = "python3-${name}-${version}";
    builder = "never-run";
    propagatedBuildInputs = map (other: packages.${other}) dependencies ++ [ toolkit.python3 ];
    pythonImportsCheck = if loose_modules == 0 then [ name ] else [ ];
  } // { pythonModule = toolkit.python3; };
in
{
  inherit (toolkit) python3;
  python3Packages = packages;
  templates = toolkit.package "templates" {
    files = {
      "old.so" = toolkit.extension "_ext" toolkit.builtWithGcc11;
      "new.so" = toolkit.extension "_ext" toolkit.builtWithGcc12;
    };
  };
}
