{
  inputs.settings = { url = "path:@settings@"; flake = false; };
  outputs = { self, settings }:
    let set = import ./default.nix { system = "x86_64-linux"; config = import settings; };
    in {
      legacyPackages.x86_64-linux = set;
      packages.x86_64-linux = { inherit (set.python3Packages) autodiff solvers; default = set.named; };
    };
}
