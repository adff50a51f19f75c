{ mkDerivation, backendStdenv, pname }:
mkDerivation backendStdenv {
  pname = "cuda12.9-${pname}";
  meta = {
    description = "A stand-in";
    maintainers = [ "gpu-team" "${pname}-keeper" ];
  };
}
