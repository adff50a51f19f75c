{ lib, python3Packages, installShellFiles, stdenv, nix, binutils-unwrapped, bubblewrap, gitMinimal }:

python3Packages.buildPythonApplication {
  pname = "closurescan";
  version = lib.head (builtins.match ".*__version__ = \"([^\"]+)\".*"
    (builtins.readFile ../src/closurescan/__init__.py));
  pyproject = true;

  src = lib.cleanSourceWith {
    name = "closurescan-source";
    src = ../.;
    filter = path: _:
      let relative = lib.removePrefix "${toString ../.}/" path;
      in builtins.match "pyproject\\.toml|README\\.md|LICENSE|src(/.*)?" relative != null
        && builtins.match ".*(__pycache__|\\.egg-info)" relative == null;
  };

  build-system = [ python3Packages.setuptools ];
  dependencies = with python3Packages; [
    brotli
    certifi
    charset-normalizer
    cryptography
    httpx
    itanium-demangler
    jinja2
    msgspec
    networkx
    pyelftools
    rich
    tree-sitter
    tree-sitter-bash
    tree-sitter-grammars.tree-sitter-nix
    typer
    zstandard
  ];
  pythonRelaxDeps = [ "tree-sitter-nix" ]; # nixpkgs builds it from the makers' own source.
  passthru.optional-dependencies.dask = with python3Packages; [ dask distributed ];

  nativeBuildInputs = [ installShellFiles ];
  # At the end of PATH, so that the user's own Nix or Lix wins.
  makeWrapperArgs = [
    "--suffix"
    "PATH"
    ":"
    (lib.makeBinPath ([ nix binutils-unwrapped gitMinimal ]
      ++ lib.optional stdenv.hostPlatform.isLinux bubblewrap))
  ];
  postInstall = lib.optionalString (stdenv.buildPlatform == stdenv.hostPlatform) ''
    completion() { _CLOSURESCAN_COMPLETE=source_$1 $out/bin/closurescan; }
    installShellCompletion --cmd closurescan \
      --bash <(completion bash) --zsh <(completion zsh) --fish <(completion fish)
  '';

  # The test suite builds in Nix stores of its own, which the sandbox does not allow.
  pythonImportsCheck = [ "closurescan.api" "closurescan.cli.main" ];

  meta = {
    description = "Finds the shared-library clashes in Nix package sets that ldd cannot see";
    license = lib.licenses.mit;
    mainProgram = "closurescan";
    platforms = lib.platforms.unix;
  };
}
