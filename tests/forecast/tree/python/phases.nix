{ buildPythonPackage, stdenv, gcc11 }:
buildPythonPackage stdenv {
  pname = "phases";
  preConfigure = ''
    export CC=${gcc11}/bin/gcc
    export CXX=${gcc11}/bin/g++
  '';
  meta = {
    description = "A stand-in";
    maintainers = [ "phases-keeper" ];
  };
}
