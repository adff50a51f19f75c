# Shells and systems with the shapes of mkShell and of NixOS, each broken one beside its repair.
toolkit: example: programs:
let
  inherit (toolkit) bash gcc11-lib gcc12-lib package program python3;
  mkShell = attrs: derivation ({
    name = "nix-shell";
    system = builtins.currentSystem;
    builder = "/shells-are-never-built";
    shellHook = "";
    inherit (toolkit) stdenv;
    nativeBuildInputs = [ python3 example.solvers ];
  } // attrs) // attrs;
  script = name: text: package name { files."bin/${name}" = "#!${bash}/bin/bash\n${text}\n"; };
  nixos = { runtime ? gcc12-lib, tool ? programs.modern, unit ? "" }: {
    config.system.build.toplevel = package "nixos-system" {
      files = {
        sw.symlink = "${tool}";
        "etc/tmpfiles.d/graphics.conf" = "L+ /run/opengl-driver - - - - ${programs.drivers}";
        "etc/systemd/system/web.service" = "[Service]\nExecStart=${programs.modern}/bin/modern \\\n --serve\n${unit}";
        "etc/systemd/system/web.service.d/overrides.conf" = "[Service]\nEnvironment=\"LD_LIBRARY_PATH=${runtime}/lib\"";
      };
    };
  };
  modern = "${programs.modern}/bin/modern";
  old = "LD_LIBRARY_PATH=${gcc11-lib}/lib";
  system = files: package "nixos-system" { files = files // { sw.symlink = "${programs.modern}"; "etc/systemd/system/basic.target" = ""; }; };
  service = text: system { "etc/systemd/system/web.service" = "[Service]\n${text}"; };
  scripted = text: service ''
    Environment="${old}" PATH=${programs.modern}/bin
    ExecStart=${script "start" text}/bin/start
  '';
  viewer = linking: package "viewer-1" {
    files."bin/viewer" = program (linking // { code = "void *dlopen(); void *driver(char *name) { return dlopen(name, 2); }"; });
  };
  generic = program { } // { interpreter = "/lib64/ld-linux-x86-64.so.2"; };
in
{
  devShells = {
    byVariable = mkShell {
      LD_LIBRARY_PATH = "${gcc11-lib}/lib";
    };
    byHook = mkShell {
      shellHook = ''
        touch /never-run
        export LD_LIBRARY_PATH=${gcc11-lib}/lib:$LD_LIBRARY_PATH # in a hook
      '';
    };
    repaired = mkShell { LD_LIBRARY_PATH = "${gcc12-lib}/lib"; };
    computed = mkShell { shellHook = "export LD_LIBRARY_PATH=$(cat paths)"; };
    byHelpers = mkShell {
      buildInputs = [ gcc11-lib ];
      shellHook = ''
        case "$IN_NIX_SHELL" in
          *pure) for each in $buildInputs; do addToSearchPath LD_LIBRARY_PATH $each/lib; done ;; # by helpers
        esac
      '';
    };
    forOneCommand = mkShell { shellHook = "LD_LIBRARY_PATH=${gcc11-lib}/lib ${programs.modern}/bin/modern"; };
    sourcing = mkShell { OLD = "${gcc11-lib}/lib"; shellHook = "source ./settings"; };
    garbled = mkShell { shellHook = "echo 'never closed"; };
  };
  nixosConfigurations = {
    broken = nixos { runtime = gcc11-lib; };
    repaired = nixos { tool = viewer toolkit.builtWithGcc12; };
    oldViewer = nixos { tool = viewer toolkit.builtWithGcc11; };
    garbled = nixos { unit = "ExecStop='never closed"; };
  };
  services = {
    firstOfScript = scripted "set -e\n${modern} --migrate\necho done";
    onItsPath = scripted "modern --serve | while read line; do :; done";
    tolerated = scripted "modern || true";
    throughEnv = service "ExecStart=${package "coreutils" { fromHost = "env"; }}/bin/env ${old} ${modern}";
    throughShell = service "Environment=${old}\nExecStart=${bash}/bin/bash -ec '${modern} \"it\\'s\"'";
    second = service "Environment=${old}\nExecStart=${bash}/bin/bash -c : ; ${modern}";
    fromFile = service "EnvironmentFile=${package "env" { files.env = "NAME=it's me\n${old}"; }}/env\nExecStart=${modern}";
    instance = system {
      "etc/systemd/user/web@.service" = "[Service]\nExecStart=${modern} %i";
      "etc/systemd/user/web@a.service.d/overrides.conf" = "[Service]\nEnvironment=${old}";
    };
    byDefault = system {
      "etc/systemd/system.conf" = "[Manager]\nDefaultEnvironment=${old}";
      "etc/systemd/system/web.service" = "[Service]\nExecStart=${modern}";
    };
    unset = service "Environment=${old}\nUnsetEnvironment=LD_LIBRARY_PATH\nExecStart=${modern}";
    masked = system {
      "etc/systemd/system/web.service".symlink = "/dev/null";
      "etc/systemd/system/web.service.d/overrides.conf" = "[Service]\nEnvironment=${old}\nExecStart=${modern}";
    };
  };
  launchers = {
    generic = package "generic-1" { files."bin/generic" = generic; };
    genericHelper = package "helped-1" { files = { "bin/run" = program { }; "libexec/helper" = generic; }; };
    onHostShell = package "hosted-1" { files."bin/hosted" = "#!/bin/sh\nexec ${programs.modern}/bin/modern\n"; };
    niced = script "niced" "export LD_LIBRARY_PATH=${gcc11-lib}/lib\nexec nice -n 5 ${programs.modern}/bin/modern";
    throughEnv = script "through" "exec env LD_LIBRARY_PATH=${gcc11-lib}/lib ${programs.modern}/bin/modern";
    sandboxed = script "sandboxed" "cmd=(enter --bind /a /b)\nexec \"\${cmd[@]}\"";
  };
}
