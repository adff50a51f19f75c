{ buildPythonPackage, stdenv, pname, buildInputs ? [ ], dependencies ? [ ] }:
buildPythonPackage stdenv {
  inherit pname buildInputs dependencies;
  meta = {
    description = "A stand-in";
    maintainers = [ "python-keeper" ];
  };
}
