# The example set, and a package for each way in which a scan can go right or wrong.
{ config ? { }, overlays ? [ ], system ? builtins.currentSystem, importChecks ? false, flavour ? "plain" }:
let
  toolkit = import ./toolkit.nix { inherit system importChecks; };
  example = import ./example.nix { inherit config overlays system importChecks; };
  cases = import ./python.nix toolkit example.python3Packages;
in
example // import ./programs.nix toolkit //
import ./nixos.nix toolkit example.python3Packages (import ./programs.nix toolkit).programs // import ./toolchains.nix toolkit // {
  python3Packages = example.python3Packages // {
    recurseForDerivations = true;
    old-tensors = example.python3Packages.tensors;
    buildPythonPackage = args: args;
    sitePackages = toolkit.sitePackages;
    enum34 = null;
    removed = throw "'removed' has been removed";
    aborts = abort "this attribute aborts evaluation";
    missingInput = example.noSuchPackage;
  };
  inherit cases;
  python3Forgetful = import ./forgetful.nix toolkit;
  python3Expectant = import ./expectant.nix toolkit;
  withHeaders = toolkit.package "with-headers-1" {
    files."bin/run" = toolkit.program { };
    otherOutputs = { cxxdev = { }; static = { }; include = { }; samples = { }; };
  };
  named = toolkit.package "named-${flavour}" { files."bin/run" = toolkit.program { }; };
  stalls = toolkit.pythonPackage "stalls-1" {
    dependencies = [ cases.held example.python3Packages.solvers ];
    modules."stalls.py" = "import time; time.sleep(600); import held, solvers.fft";
  };
  bulky = builtins.mapAttrs (name: _: toolkit.pythonPackage "${name}-1" {
    modules."${name}.py" = "";
    files.ballast = { text = name; cutAt = 3 * 1024 * 1024; };
  }) { one = 1; two = 2; three = 3; };
  documented = toolkit.package "documented-1" {
    files."bin/run" = toolkit.program { };
    files."share/doc".symlink = toolkit.package "manual-1" { files."html/index.html" = "Read me."; };
  };
  withoutBindings = builtins.mapAttrs (name: files: toolkit.package "${name}-1" {
    files = files // { "lib/libimaging.so" = toolkit.library "libimaging.so" toolkit.builtWithGcc12; };
    attrs.pythonImportsCheck = [ "imaging" ];
  }) { plain = { }; mentionsPython."share/generator" = "${toolkit.python3}"; };
  cudaPackages.backendStdenv = { };
  unfree = toolkit.package "unfree-1" { } // {
    drvPath = throw "Package ‘unfree-1’ has an unfree license (‘unfree’), refusing to evaluate.";
  };
}
