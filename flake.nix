{
  description = "Finds the shared-library clashes in Nix package sets that ldd cannot see";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-unstable";

  outputs = { self, nixpkgs }:
    let
      systems = [ "x86_64-linux" "aarch64-linux" "aarch64-darwin" ];
      forEach = make: nixpkgs.lib.genAttrs systems
        (system: make (nixpkgs.legacyPackages.${system}.extend self.overlays.default));
    in
    {
      overlays.default = import ./nix/overlay.nix;
      nixosModules.default = ./nix/module.nix;

      packages = forEach (pkgs: { inherit (pkgs) closurescan; default = pkgs.closurescan; });
      apps = forEach (pkgs: { default = { type = "app"; program = "${pkgs.closurescan}/bin/closurescan"; }; });
      devShells = forEach (pkgs: { default = pkgs.callPackage ./nix/shell.nix { }; });
      formatter = forEach (pkgs: pkgs.nixfmt-tree);
      lib = forEach (pkgs: { check = pkgs.closurescanCheck; });

      checks = forEach (pkgs: { package = pkgs.closurescan; } // nixpkgs.lib.optionalAttrs pkgs.stdenv.hostPlatform.isLinux {
        scans-itself = pkgs.closurescanCheck pkgs.closurescan;
        module = pkgs.callPackage ./tests/nixpkgs/module.nix { };
      });
    };
}
