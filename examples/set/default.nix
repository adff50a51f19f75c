# A package set that has moved to GCC 12, while `cudaSupport` holds one package on GCC 11.
{ config ? { }, system ? builtins.currentSystem, importChecks ? false }:
let
  toolkit = import ./toolkit.nix { inherit system importChecks; };
  inherit (toolkit) builtWithGcc11 builtWithGcc12 extension pythonPackage;
  team = name: { maintainers = [{ inherit name; github = name; matrix = "@${name}:localhost"; }]; };
in
{
  inherit (toolkit) glibc python3 gcc11-lib gcc12-lib;

  python3Packages = rec {
    tensors = pythonPackage "tensors-1.11" {
      imports = [ "tensors" ];
      meta = team "cuda-team";
      modules = {
        "tensors/__init__.py" = "from ._core import *";
        "tensors/_core.so" = extension "_core"
          (if config.cudaSupport or false then builtWithGcc11 else builtWithGcc12);
      };
    };

    solvers = pythonPackage "solvers-1.9" {
      imports = [ "solvers.fft" ];
      meta = team "numerics-team";
      modules = {
        "solvers/__init__.py" = "";
        "solvers/fft/__init__.py" = "from . import _plans";
        "solvers/fft/_plans.so" = extension "_plans" builtWithGcc12;
      };
    };

    autodiff = pythonPackage "autodiff-0.2" {
      imports = [ "autodiff" ];
      dependencies = [ tensors solvers ];
      meta = team "numerics-team";
      modules."autodiff/__init__.py" = "import tensors\nfrom solvers import fft";
    };

    vision = pythonPackage "vision-0.12" {
      imports = [ "vision" ];
      dependencies = [ tensors solvers ];
      modules."vision/__init__.py" = "import tensors\ndef load():\n    import solvers.fft";
    };

    messaging = pythonPackage "messaging-25.1" {
      modules."messaging.so" = extension "messaging" builtWithGcc12;
    };
  };
}
