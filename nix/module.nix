{ config, lib, pkgs, ... }:
let
  inherit (lib) mkEnableOption mkIf mkOption optional optionalAttrs optionalString types;
  cfg = config.services.closurescan;
  state = "/var/lib/closurescan";
  hasMatrix = cfg.settings ? matrix;

  settings = { history = "${state}/history.sqlite"; output = "${state}/site"; } // cfg.settings;
  settingsFile = pkgs.runCommand "closurescan.toml" { nativeBuildInputs = [ pkgs.remarshal ]; } ''
    json2toml ${pkgs.writeText "closurescan.json" (builtins.toJSON settings)} $out
    ${program} nightly --check $out
  '';
  program = "${cfg.package}/bin/closurescan";
  tokenFlag = optionalString hasMatrix " --token-file \${CREDENTIALS_DIRECTORY}/matrix-token";

  service = {
    wants = [ "network-online.target" ];
    after = [ "network-online.target" ];
    environment = { HOME = state; XDG_CACHE_HOME = "/var/cache/closurescan"; };
  };
  hardened = {
    # A user of its own and no dynamic one, whose state a web server could not read.
    User = "closurescan";
    Group = "closurescan";
    StateDirectory = "closurescan";
    CacheDirectory = "closurescan";
    CapabilityBoundingSet = "";
    LockPersonality = true;
    NoNewPrivileges = true;
    PrivateDevices = true;
    PrivateTmp = true;
    ProtectClock = true;
    ProtectControlGroups = true;
    ProtectHome = true;
    ProtectHostname = true;
    ProtectKernelLogs = true;
    ProtectKernelModules = true;
    ProtectKernelTunables = true;
    ProtectProc = "invisible";
    ProtectSystem = "strict";
    RestrictAddressFamilies = [ "AF_UNIX" "AF_INET" "AF_INET6" ];
    RestrictNamespaces = true;
    RestrictRealtime = true;
    RestrictSUIDSGID = true;
    SystemCallArchitectures = "native";
    SystemCallFilter = [ "@system-service" ];
  } // optionalAttrs hasMatrix { LoadCredential = [ "matrix-token:${toString cfg.tokenFile}" ]; };
  # What bubblewrap needs in order to build the sandbox in which imports run.
  withSandbox = {
    RestrictNamespaces = "user mnt pid net ipc uts cgroup";
    RestrictAddressFamilies = hardened.RestrictAddressFamilies ++ [ "AF_NETLINK" ];
    SystemCallFilter = hardened.SystemCallFilter ++ [ "@mount" "sethostname" ];
    # A forbidden call must fail, and not kill: a signal would be put down to the package.
    SystemCallErrorNumber = "EPERM";
    ProtectHostname = false;
    # These cover parts of /proc, and the kernel then refuses the sandbox a /proc of its own.
    ProtectKernelLogs = false;
    ProtectKernelTunables = false;
    # It also forbids openat2, with which bubblewrap opens what it mounts.
    RestrictSUIDSGID = false;
  };
in
{
  options.services.closurescan = {
    enable = mkEnableOption "nightly closurescan sweeps";
    bot.enable = mkEnableOption "closurescan's Matrix bot";
    package = mkOption {
      type = types.package;
      default = pkgs.callPackage ./package.nix { };
      defaultText = "closurescan, built with the system's nixpkgs";
      description = "The closurescan to run.";
    };
    settings = mkOption {
      type = types.attrsOf types.unspecified;
      example = { sets = [ "python3Packages" ]; nixpkgs.source = "channel:nixos-unstable"; };
      description = "The contents of the nightly job's TOML file. The site goes to ${state}/site by default.";
    };
    startAt = mkOption {
      type = types.str;
      default = "03:00";
      description = "When to sweep, as a systemd calendar event.";
    };
    tokenFile = mkOption {
      # Not a path, which would copy the token into the store.
      type = types.nullOr types.str;
      default = null;
      example = "/run/secrets/closurescan-token";
      description = "A file with the Matrix access token, or the password of matrix.user, passed as a systemd credential.";
    };
  };

  config = mkIf cfg.enable {
    assertions = [
      {
        assertion = hasMatrix -> cfg.tokenFile != null;
        message = "services.closurescan.settings.matrix needs services.closurescan.tokenFile.";
      }
      {
        assertion = cfg.bot.enable -> hasMatrix;
        message = "services.closurescan.bot needs services.closurescan.settings.matrix.";
      }
    ];

    users.users.closurescan = { isSystemUser = true; group = "closurescan"; };
    users.groups.closurescan = { };
    nix.settings.extra-allowed-users = [ "closurescan" ];

    systemd.timers.closurescan = {
      wantedBy = [ "timers.target" ];
      timerConfig = { OnCalendar = cfg.startAt; Persistent = true; RandomizedDelaySec = "10min"; };
    };

    systemd.services.closurescan = service // {
      description = "closurescan's nightly sweep";
      path = [ config.nix.package pkgs.bubblewrap pkgs.gitMinimal pkgs.gnutar pkgs.xz ];
      # NIX_PATH is a session variable, which a service does not get.
      environment = service.environment // { NIX_PATH = lib.concatStringsSep ":" config.nix.nixPath; };
      serviceConfig = hardened // withSandbox // {
        Type = "oneshot";
        ExecStart = "${program} nightly ${settingsFile}${tokenFlag} --exit-zero";
        Nice = 10;
        # The folder above, since the first night has to make the site's own.
        ReadWritePaths = optional (cfg.settings ? output) (dirOf cfg.settings.output);
      };
    };

    systemd.services.closurescan-bot = mkIf cfg.bot.enable (service // {
      description = "closurescan's Matrix bot";
      wantedBy = [ "multi-user.target" ];
      serviceConfig = hardened // {
        ExecStart = "${program} bot --config ${settingsFile}${tokenFlag}";
        SuccessExitStatus = 143; # It ends so when it is stopped.
        Restart = "always";
        RestartSec = 30;
      };
    });
  };
}
