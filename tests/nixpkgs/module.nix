# Evaluates the NixOS module inside a whole NixOS. It fails on evaluation, or builds the units.
{ lib, nixos, linkFarm }:
let
  systemWith = closurescan: (nixos {
    imports = [ ../../nix/module.nix ];
    boot.isContainer = true;
    documentation.enable = false;
    system.stateVersion = lib.trivial.release;
    services.closurescan = { enable = true; settings.sets = [ "python3Packages" ]; } // closurescan;
  }).config;
  evaluates = config: (builtins.tryEval config.system.build.toplevel.drvPath).success;

  matrix = { homeserver = "https://matrix.example.org"; room = "#python:example.org"; };
  withMatrix = { settings = { sets = [ "python3Packages" ]; inherit matrix; }; };
  whole = systemWith (withMatrix // { tokenFile = "/run/secrets/token"; bot.enable = true; });
  mistakes = {
    "a token that would be copied to the store" = withMatrix // { tokenFile = ./module.nix; };
    "Matrix without a token" = withMatrix;
    "a bot without Matrix" = { bot.enable = true; };
    "a time that is no text" = { startAt = 3; };
    "settings that are no table" = { settings = "sets"; };
  };
  accepted = lib.attrNames (lib.filterAttrs (_: each: evaluates (systemWith each)) mistakes);
  units = [ "closurescan.service" "closurescan.timer" "closurescan-bot.service" ];
in
assert builtins.isString whole.system.build.toplevel.drvPath;
assert whole.warnings == [ ];
assert lib.assertMsg (accepted == [ ]) "the module accepts ${lib.concatStringsSep ", " accepted}";
assert lib.hasInfix "nixpkgs=" whole.systemd.services.closurescan.environment.NIX_PATH;
linkFarm "closurescan-units" (lib.genAttrs units (name: whole.systemd.units.${name}.unit))
