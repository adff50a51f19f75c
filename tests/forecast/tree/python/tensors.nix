{ buildPythonPackage, gpuPackages }:
buildPythonPackage gpuPackages.backendStdenv {
  pname = "tensors";
  buildInputs = with gpuPackages; [ blas fft ];
  meta = {
    description = "A stand-in";
    maintainers = [ "tensors-keeper" ];
  };
}
