{ pkgs, callPackage, buildPythonPackage }:
rec {
  inherit buildPythonPackage;
  base = callPackage ./python/plain.nix { pname = "base"; };
  yamlish = callPackage ./python/plain.nix { pname = "yamlish"; };
  pyqueue = callPackage ./python/plain.nix { pname = "pyqueue"; buildInputs = [ pkgs.queue ]; };
  pytokens = callPackage ./python/plain.nix {
    pname = "pytokens";
    buildInputs = [ (pkgs.tokens.override { stdenv = pkgs.gcc11Stdenv; }) ];
  };
  plots = callPackage ./python/plain.nix { pname = "plots"; buildInputs = [ pkgs.player ]; };
  arrays = callPackage ./python/plain.nix { pname = "arrays"; dependencies = [ plots wheel ]; };
  onPlugin = callPackage ./python/plain.nix { pname = "on_plugin"; buildInputs = [ pkgs.plugin ]; };
  wheel = callPackage ./python/wheel.nix { };
  llm = callPackage ./python/llm.nix { };
  borrower = callPackage ./python/plain.nix { pname = "borrower"; inherit (llm) stdenv; dependencies = [ llm ]; };
  phases = callPackage ./python/phases.nix { };
  tensors = callPackage ./python/tensors.nix { };
  vision = callPackage ./python/plain.nix { pname = "vision"; inherit (tensors) stdenv; dependencies = [ tensors ]; };
  compiling = callPackage ./python/plain.nix { pname = "compiling"; dependencies = [ pkgs.gcc11 ]; };
  onCompiling = callPackage ./python/plain.nix { pname = "on_compiling"; dependencies = [ pyqueue compiling ]; };
  forgetful = callPackage ./python/forgetful.nix { };
}
