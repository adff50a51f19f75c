# A tree in nixpkgs' layout, with each shape of pin that the real one has.
{ overlays ? [ ], system ? builtins.currentSystem, toolkit ? import <nixpkgs/toolkit.nix> { inherit system; } }:
let
  inherit (builtins) foldl' functionArgs intersectAttrs;
  callWith = scope: file: given:
    let make = import file; in
    make (intersectAttrs (functionArgs make) scope // given) // {
      override = {
        __functionArgs = functionArgs make;
        __functor = _: more: callWith scope file (given // more);
      };
    };
  base = import ./all-packages.nix { inherit toolkit callWith pkgs; };
  pkgs = foldl' (prev: overlay: prev // overlay pkgs prev) base overlays;
in
pkgs
