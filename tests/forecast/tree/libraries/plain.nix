{ mkDerivation, stdenv, pname, buildInputs ? [ ] }:
mkDerivation stdenv {
  inherit pname buildInputs;
  meta = {
    description = "A stand-in";
    maintainers = [ "library-keeper" ];
  };
}
