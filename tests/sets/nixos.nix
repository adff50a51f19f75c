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
    garbled = mkShell { shellHook = "echo 'never closed"; };
  };
  nixosConfigurations = {
    broken = nixos { runtime = gcc11-lib; };
    repaired = nixos { tool = viewer toolkit.builtWithGcc12; };
    oldViewer = nixos { tool = viewer toolkit.builtWithGcc11; };
    garbled = nixos { unit = "ExecStop='never closed"; };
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
