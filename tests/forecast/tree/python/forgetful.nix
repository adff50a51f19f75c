{
  buildPythonPackage,
  stdenv,
  base,
}:
buildPythonPackage stdenv {
  pname = "forgetful";
  code = "import base, yamlish";
  dependencies = [ base ];
  meta = {
    description = "A stand-in";
    maintainers = [ "forgetful-keeper" ];
  };
}
