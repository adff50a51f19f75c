{
  buildPythonPackage,
  stdenv,
  gcc11Stdenv,
  gpuSupport ? true,
}:
let
  unused = gcc11Stdenv;
  stdenvTarget = if gpuSupport then gcc11Stdenv else stdenv;
in
buildPythonPackage stdenvTarget {
  pname = "llm";
  meta = {
    description = "A stand-in";
    maintainers = [ "llm-keeper" ];
  };
}
