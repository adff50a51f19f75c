{ mkShell, closurescan, python3, gnumake, patchelf, bubblewrap, graphviz, openssl, ruff, lib, stdenv }:

mkShell {
  inputsFrom = [ closurescan ];
  packages = [
    gnumake
    graphviz
    openssl
    patchelf
    ruff
    (python3.withPackages (p: [ p.hypothesis p.jsonschema p.mypy p.pytest ]))
  ] ++ lib.optional stdenv.hostPlatform.isLinux bubblewrap;
}
