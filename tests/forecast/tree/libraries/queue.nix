{ mkDerivation
, stdenv
, overrideCC
, gcc11
}:
mkDerivation (overrideCC stdenv gcc11) {
  pname = "queue";
  src = ./plain.nix;
  meta = {
    description = "A stand-in";
    maintainers = [ "queue-keeper" ];
  };
}
