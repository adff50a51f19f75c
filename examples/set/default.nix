# A package set that has moved to GCC 12, while `cudaSupport` holds one package on GCC 11.
{ config ? { }, overlays ? [ ], system ? builtins.currentSystem, importChecks ? false }:
let
  toolkit = import ./toolkit.nix { inherit system importChecks; };
  inherit (toolkit) builtWith extension overridable pythonPackage;
  team = name: { maintainers = [{ inherit name; github = name; matrix = "@${name}:localhost"; }]; };
  fixWith = extensions: base:
    let self = builtins.foldl' (prev: more: prev // more self prev) (base self) extensions; in self;

  pythonPackages = pkgs: self:
    let callPackage = make: args: overridable make ({ inherit (pkgs) stdenv; } // args); in
    {
      tensors = callPackage ({ stdenv }: pythonPackage "tensors-1.11" {
        inherit stdenv;
        imports = [ "tensors" ];
        meta = team "cuda-team";
        modules = {
          "tensors/__init__.py" = "from ._core import *";
          "tensors/_core.so" = extension "_core" (builtWith stdenv);
        };
      }) (if config.cudaSupport or false then { stdenv = pkgs.gcc11Stdenv; } else { });

      solvers = callPackage ({ stdenv }: pythonPackage "solvers-1.9" {
        inherit stdenv;
        imports = [ "solvers.fft" ];
        meta = team "numerics-team";
        modules = {
          "solvers/__init__.py" = "";
          "solvers/fft/__init__.py" = "from . import _plans";
          "solvers/fft/_plans.so" = extension "_plans" (builtWith stdenv);
        };
      }) { };

      autodiff = callPackage ({ stdenv }: pythonPackage "autodiff-0.2" {
        inherit stdenv;
        imports = [ "autodiff" ];
        dependencies = [ self.tensors self.solvers ];
        meta = team "numerics-team";
        modules."autodiff/__init__.py" = "import tensors\nfrom solvers import fft";
      }) { };

      vision = callPackage ({ stdenv }: pythonPackage "vision-0.12" {
        inherit stdenv;
        imports = [ "vision" ];
        dependencies = [ self.tensors self.solvers ];
        modules."vision/__init__.py" = "import tensors\ndef load():\n    import solvers.fft";
      }) { };

      messaging = callPackage ({ stdenv }: pythonPackage "messaging-25.1" {
        inherit stdenv;
        modules."messaging.so" = extension "messaging" (builtWith stdenv);
      }) { };
    };
in
fixWith overlays (pkgs: {
  inherit (toolkit) glibc python3 gcc11 gcc12 gcc11-lib gcc12-lib stdenv gcc11Stdenv overrideCC;
  stdenvAdapters = { inherit (toolkit) useLibsFrom; };
  pythonPackagesExtensions = [ ];
  python3Packages = fixWith pkgs.pythonPackagesExtensions (pythonPackages pkgs);
})
