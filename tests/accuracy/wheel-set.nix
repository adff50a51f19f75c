# Pure wheels with the inputs that nixpkgs gives them. by_design.py writes packages.json.
{ config ? { }, overlays ? [ ], system ? "x86_64-linux" }:
let
  described = builtins.fromJSON (builtins.readFile ./packages.json);
  base = import described.base { };
  inputs = names: map (name: packages.${name}) names;
  packages = builtins.mapAttrs (pname: p: derivation {
    inherit system pname;
    inherit (base) python3 stdenv;
    inherit (described) site;
    version = p.version or "1.0";
    name = "${described.prefix}-${pname}-${p.version or "1.0"}";
    builder = described.builder;
    args = [ "-I" ./install.py ];
    src = ./sources + "/${pname}";
    propagatedBuildInputs = inputs p.dependencies or [ ] ++ [ base.python3 ];
    buildInputs = inputs p.buildInputs or [ ];
    nativeInstallCheckInputs = inputs p.checkInputs or [ ];
    pythonImportsCheck = p.imports or [ ];
  } // {
    pythonModule = base.python3;
    meta.maintainers = [{ name = pname; github = pname; matrix = "@${pname}:localhost"; }];
  }) described.packages;
in
{ inherit (base) python3 stdenv; python3Packages = packages; }
