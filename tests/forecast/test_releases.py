"""Two releases of CUDA, of a Python module or of Python are a mix like any other."""

import pytest

SET = """
{ system ? builtins.currentSystem }:
let
  make = name: more: derivation ({ inherit name system; builder = "/bin/sh"; } // more);
  module = name: version: needs: make "python3.13-${name}-${version}" {
    inherit version;
    propagatedBuildInputs = needs;
  };
  onCuda = name: release: needs: make "python3.13-${name}-1" {
    buildInputs = [ (make "cuda${release}-cuda_cudart-${release}.1" { }) ];
    propagatedBuildInputs = needs;
  };
  old = module "wire" "6.1" [ ];
  new = module "wire" "7.0" [ ];
in {
  cuda = onCuda "audio" "13.0" [ (onCuda "tensors" "12.9" [ ]) ];
  joined = make "python3.13-bits-1" {
    buildInputs = [ (make "cuda-redist-13.0" { paths = [ (make "cuda13.0-cuda_cudart-13.0.1" { }) ]; }) ];
    propagatedBuildInputs = [ (onCuda "tensors" "12.9" [ ]) ];
  };
  set.wire = old;
  set.ahead = module "ahead" "1" [ new (module "protos" "1" [ old ]) ];
  modules = module "api" "1" [ new (module "protos" "1" [ old ]) (module "plus" "1" [ new ]) ];
  pythons = module "fuzz" "1" [ (make "python3.12-rapid-3" { }) ];
  onlyToBuild = make "python3.13-built-1" {
    buildInputs = [ (module "tool" "1" [ old ]) ];
    propagatedBuildInputs = [ new ];
  };
  digitsInName = module "scan" "1" [ (module "extract" "31" [ ]) (module "extract-7z" "21" [ ]) ];
}
"""


@pytest.mark.parametrize(
    ("attribute", "causes"),
    [
        ("cuda", [("python3.13-audio-1", "CUDA 13.0", "CUDA 12.9")]),
        ("joined", [("python3.13-bits-1", "CUDA 13.0", "CUDA 12.9")]),
        ("set.ahead", [("python3.13-ahead-1", "wire 7.0", "wire 6.1")]),
        ("modules", [("python3.13-protos-1", "wire 6.1", "wire 7.0")]),
        ("pythons", [("python3.13-fuzz-1", "Python 3.12", "Python 3.13")]),
        ("onlyToBuild", []),
        ("digitsInName", []),
    ],
)
def test_the_cause_is_what_brings_the_other_release(world, tmp_path, attribute, causes):
    (tmp_path / "default.nix").write_text(SET)
    forecast = world.cli("forecast", attribute, "-f", tmp_path, "--json").package["forecast"]
    assert [
        (each["name"], each["links"], each["set_links"]) for each in forecast["causes"]
    ] == causes
