{
  description = "Finds the shared-library clashes in Nix package sets that ldd cannot see";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-unstable";

  outputs = { self, nixpkgs }:
    let
      systems = [ "x86_64-linux" "aarch64-linux" "aarch64-darwin" ];
      forEach = make: nixpkgs.lib.genAttrs systems (system: make system nixpkgs.legacyPackages.${system});
    in
    {
      packages = forEach (_: pkgs: rec {
        closurescan = pkgs.callPackage ./nix/package.nix { };
        default = closurescan;
      });
    };
}
