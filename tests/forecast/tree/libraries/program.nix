{ mkDerivation, stdenv, pname, buildInputs }:
mkDerivation stdenv {
  inherit pname buildInputs;
  NIX_MAIN_PROGRAM = pname;
  meta = {
    description = "A stand-in";
    maintainers = [ "program-keeper" ];
  };
}
