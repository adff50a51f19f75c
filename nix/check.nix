# Turns a package into a derivation that fails if closurescan finds a clash in it.
#
#   check = import ./check.nix { closurescan = "${pkgs.closurescan}/bin/closurescan"; };
#   checks.jax = check pkgs.python3Packages.jax;
#   hydraJobs.jax = (check pkgs.python3Packages.jax).hydra;
{ closurescan # the program
, flags ? [ ] # of `closurescan scan`, such as [ "--fail-on" "broken" ]
, system ? null # to build on; by default the package's own
}:
package:
let
  described = import ../src/closurescan/nix/expr/describe.nix package;
  outputs = removeAttrs described.outputs [ "debug" ];
  checkWith = extraFlags: derivation {
    name = "closurescan-${described.name}";
    system = if system == null then described.system else system;
    builder = closurescan;
    args = [ "check" ] ++ flags ++ extraFlags;
    # There is no Nix to call in the sandbox, so Nix writes the closure into .attrs.json.
    __structuredAttrs = true;
    exportReferencesGraph.closure = builtins.attrValues outputs ++ described.dependencies ++ described.host.paths or [ ]
      ++ (if described.interpreter == null then [ ] else [ described.interpreter ]);
    # A position moves with every revision of the source, and would rebuild every check.
    package = described // { inherit outputs; testInputs = [ ]; position = null; };
  };
in
# Hydra keeps the report of a failure only if the build succeeds and marks itself as failed.
checkWith [ ] // { hydra = checkWith [ "--hydra" ]; }
