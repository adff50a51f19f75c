{
  buildPythonPackage,
  gcc11,
  stdenv,
}:
buildPythonPackage stdenv {
  pname = "wheel";
  buildInputs = [ gcc11.cc.lib ];
  meta = {
    description = "A stand-in";
    maintainers = [ "wheel-keeper" ];
  };
}
