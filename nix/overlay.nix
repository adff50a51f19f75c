final: _: {
  closurescan = final.callPackage ./package.nix { };
  closurescanCheck = import ./check.nix { closurescan = "${final.closurescan}/bin/closurescan"; };
}
