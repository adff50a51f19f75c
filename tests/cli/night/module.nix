# The configuration that the NixOS module makes, with stand-ins for what it takes from nixpkgs.
{ package, settingsFile, nixPath }:
import ../../../nix/module.nix {
  config = {
    services.closurescan = { enable = true; inherit package; settings = { }; };
    nix.nixPath = [ nixPath ];
  };
  pkgs.runCommand = _name: _attributes: _script: settingsFile;
  lib = rec {
    inherit (builtins) concatStringsSep;
    mkIf = optionalAttrs;
    optionalAttrs = condition: attributes: if condition then attributes else { };
    optionalString = condition: text: if condition then text else "";
  };
}
