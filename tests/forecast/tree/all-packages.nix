{ toolkit, callWith, pkgs }:
with pkgs;
let
  callPackage = callWith (pkgs // { inherit pkgs; });
  # As in nixpkgs, the position is that of the description.
  metaOf = { meta, ... }:
    let at = builtins.unsafeGetAttrPos "description" meta; in
    meta // {
      position = "${at.file}:${toString at.line}";
      maintainers = map (github: { inherit github; }) meta.maintainers;
    };
  attrsOf = attrs: removeAttrs attrs [ "pname" "meta" "dependencies" "code" ];
in
{
  inherit (toolkit) stdenv gcc11 overrideCC;
  gcc11Stdenv = overrideCC stdenv gcc11;
  gcc13Stdenv = overrideCC stdenv (toolkit.wrap { cc = toolkit.compiler "13.2.0" true; });
  stdenvAdapters = { inherit (toolkit) useLibsFrom; };
  lib.getLib = package: package.lib;
  mkDerivation = stdenv: attrs:
    toolkit.package "${attrs.pname}-1" { inherit stdenv; attrs = attrsOf attrs; meta = metaOf attrs; };

  queue = callPackage ./libraries/queue.nix { };
  tokens = callPackage ./libraries/plain.nix { pname = "tokens"; };
  resampler = callPackage ./libraries/plain.nix { pname = "resampler"; stdenv = gcc11Stdenv; };
  player = callPackage ./libraries/program.nix { pname = "player"; buildInputs = [ resampler ]; };
  modern = callPackage ./libraries/program.nix { pname = "modern"; buildInputs = [ tokens ]; stdenv = gcc13Stdenv; };
  plugin = callPackage ./libraries/plain.nix { pname = "plugin"; buildInputs = [ tokens ]; stdenv = gcc13Stdenv; };

  gpuPackages = {
    backendStdenv = import ./gpu/backendStdenv.nix { inherit pkgs stdenv stdenvAdapters; };
    blas = callPackage ./gpu/part.nix { pname = "blas"; inherit (gpuPackages) backendStdenv; };
    fft = callPackage ./gpu/part.nix { pname = "fft"; inherit (gpuPackages) backendStdenv; };
  };

  python3Packages = import ./python-packages.nix {
    inherit pkgs;
    callPackage = callWith (pkgs // python3Packages);
    buildPythonPackage = stdenv: attrs: toolkit.pythonPackage "${attrs.pname}-1" {
      inherit stdenv;
      dependencies = attrs.dependencies or [ ];
      modules."${attrs.pname}.py" = attrs.code or "";
      attrs = attrsOf attrs;
      meta = metaOf attrs;
    };
  };
}
