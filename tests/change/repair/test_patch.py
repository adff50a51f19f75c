"""`fix --patch`, applied by real git."""

import subprocess

import pytest

from closurescan.change.repair.amendments import adding, amendments_at
from closurescan.change.repair.patch import amended
from closurescan.forecast.sites import sites_in
from closurescan.nix.syntax import NixFile
from tests.support.tree import Tree

ADAPTER = "stdenvAdapters.useLibsFrom stdenv"


@pytest.fixture
def tree(world, tmp_path):
    return Tree(world, tmp_path)


def patched(tree, name, *flags):
    """Apply the patch, and return the lines that it adds."""
    before, file = tree.contents(), tree.folder.parent / "fix.patch"
    ran = tree.cli("fix", f"python3Packages.{name}", "--patch", "-o", file, *flags)
    assert (ran.status, tree.contents()) == (0, before), ran.stderr
    subprocess.run(["git", "apply", file], cwd=tree.folder, check=True)
    lines = file.read_bytes().decode(errors="replace").splitlines()
    return [
        line[1:].strip() for line in lines if line.startswith("+") and not line.startswith("+++")
    ]


@pytest.mark.parametrize(
    ("name", "added"),
    [
        ("vision", [f"{ADAPTER} hostStdenv;"]),
        ("wheel", ["lib,", "buildInputs = [ (lib.getLib stdenv.cc.cc) ];"]),
        ("pyqueue", [", stdenvAdapters", f"mkDerivation ({ADAPTER} (overrideCC stdenv gcc11)) {{"]),
        (
            "llm",
            [
                "stdenvAdapters,",
                f"stdenvTarget = if gpuSupport then {ADAPTER} gcc11Stdenv else stdenv;",
            ],
        ),
    ],
)
def test_the_smallest_edit_at_the_pin(tree, name, added):
    assert patched(tree, name) == added
    assert tree.causes(name) == []


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("pytokens", "pkgs.stdenvAdapters.useLibsFrom pkgs.stdenv pkgs.gcc11Stdenv"),
        ("phases", f"export CXX=${{({ADAPTER} (overrideCC stdenv gcc11)).cc}}"),
        ("arrays", f"stdenv = {ADAPTER} gcc11Stdenv;"),
        ("onPlugin", "stdenv = stdenv;"),
    ],
)
def test_other_shapes_of_pin(tree, name, words):
    assert words in "".join(patched(tree, name))
    assert tree.causes(name) == []


@pytest.mark.parametrize(
    ("before", "keeps_compiler", "after"),
    [
        ("{ a, gfortran16 }: [ gfortran16 ]", False, "{ a, gfortran }: [ gfortran ]"),
        ("{ a, gfortran13 }: gfortran13.cc.lib", True, "{ a, gfortran }: gfortran.cc.lib"),
        ('{ gcc13 }: "${gcc13.cc}/bin/g++"', True, None),
        ("{ llvmPackages }: [ llvmPackages.libcxx ]", False, None),
        (
            "with pkgs; overrideCC stdenv buildPackages.gcc13",
            True,
            f"with pkgs; {ADAPTER} (overrideCC stdenv buildPackages.gcc13)",
        ),
        (
            "with pkgs; if gcc13Stdenv.hostPlatform.isLinux then gcc13Stdenv else b",
            True,
            f"with pkgs; if gcc13Stdenv.hostPlatform.isLinux then {ADAPTER} gcc13Stdenv else b",
        ),
    ],
)
def test_no_edit_takes_away_what_the_build_needs(before, keeps_compiler, after):
    (site,) = sites_in(NixFile("/package.nix", before.encode()))
    first = next(amendments_at(site, keeps_compiler=keeps_compiler), None)
    assert (first and amended([first])[0].text) == after


@pytest.mark.parametrize(
    ("backend", "chosen"),
    [
        (f"{ADAPTER} gcc11Stdenv", "cudaPackages.backendStdenv"),
        ("gcc11Stdenv", f"{ADAPTER} gcc11Stdenv"),
    ],
)
def test_a_cuda_package_gets_the_backend_stdenv_if_that_cures_it(tree, backend, chosen):
    cuda = f"  cudaPackages.backendStdenv = {backend};\n  queue ="
    tree.edit("all-packages.nix", b"  queue =", cuda.encode())
    tree.edit("python/llm.nix", b"  stdenv,", b"  stdenv,\n  cudaPackages,")
    assert f"stdenvTarget = if gpuSupport then {chosen} else stdenv;" in patched(tree, "llm")
    assert tree.causes("llm") == []


def test_a_package_without_cuda_does_not(tree):
    cuda = f"  cudaPackages.backendStdenv = {ADAPTER} gcc11Stdenv;\n  queue ="
    tree.edit("all-packages.nix", b"  queue =", cuda.encode())
    tree.edit("python/llm.nix", b"  stdenv,", b"  stdenv,\n  cudaPackages,")
    tree.edit("python/llm.nix", b"if gpuSupport then gcc11Stdenv else stdenv", b"gcc11Stdenv")
    assert f"stdenvTarget = {ADAPTER} gcc11Stdenv;" in patched(tree, "llm")


def test_a_file_with_other_line_ends_and_bytes(tree):
    tree.edit("python/wheel.nix", b"\n", b" # caf\xe9\r\n")
    tree.edit("python/wheel.nix", b"}; # caf\xe9\r\n} # caf\xe9\r\n", b"}; }")
    patched(tree, "wheel")
    assert tree.causes("wheel") == []


def test_with_no_proven_edit_the_overlay_is_offered(tree):
    tree.edit("python/llm.nix", b"  gcc11Stdenv,", b"  oldStdenv,")
    tree.edit("python/llm.nix", b"gcc11Stdenv", b"oldStdenv")
    named = b'  oldStdenv = builtins.getAttr ("gcc" + "11Stdenv") pkgs;\n  queue ='
    tree.edit("all-packages.nix", b"  queue =", named)
    ran = tree.cli("fix", "python3Packages.llm", "--patch")
    assert (ran.status, ran.stdout) == (1, "")
    assert ("no line was found" in ran.stderr, "an overlay is proven" in ran.stderr) == (True, True)


def test_a_forgotten_dependency_is_added_and_really_imported(tree):
    target = "python3Packages.forgetful"
    assert tree.cli(target, "--build", "--json").verdict == "broken"
    assert tree.cli("fix", target, "--patch", "--build", "--json").json["proof"] == "built"
    assert patched(tree, "forgetful") == ["yamlish,", "dependencies = [", "base", "yamlish", "];"]
    assert tree.cli(target, "--json").verdict == "ok"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "{ a, z }: f { pname = 1; dependencies = [ a z ]; }",
            "{ a, m, z }: f { pname = 1; dependencies = [ a m z ]; }",
        ),
        (
            "{ p }: f { pname = 1; dependencies = with p; [ z a ] ++ b; }",
            "{ p }: f { pname = 1; dependencies = with p; [ z a m ] ++ b; }",
        ),
        (
            "{ f }: f { pname = 1; propagatedBuildInputs = g x; }",
            "{ f, m }: f { pname = 1; propagatedBuildInputs = [ m ] ++ g x; }",
        ),
        (
            "with p; f { pname = 1; dependencies = [\n  a\n  # for z\n  z\n]; }",
            "with p; f { pname = 1; dependencies = [\n  a\n  m\n  # for z\n  z\n]; }",
        ),
        (
            "{ p }: p.buildPythonApplication {\n  pname = 1;\n  meta = 2;\n}",
            "{ p }: p.buildPythonApplication {\n  pname = 1;\n  dependencies = [ p.m ];\n\n  meta = 2;\n}",
        ),
    ],
)
def test_each_way_to_list_dependencies(before, after):
    (file,) = amended([adding("m", NixFile("/package.nix", before.encode()), 1)])
    assert file.text == after


def test_an_earlier_cure_in_the_output_file_is_kept(tree, tmp_path):
    file = tmp_path / "fix.nix"
    assert tree.cli("fix", "python3Packages.vision", "-o", file).status == 0
    first = file.read_text()
    assert "backendStdenv = withSetRuntime before.backendStdenv;" in first
    assert tree.cli("fix", "python3Packages.vision", "-o", file).status == 0
    ran = tree.cli("fix", "python3Packages.llm", "-o", file)
    assert (ran.status, "would be lost" in ran.stderr, file.read_text()) == (2, True, first)


def test_a_patch_that_its_build_disproves_is_not_handed_out(tree):
    tree.edit("python/forgetful.nix", b"import base, yamlish", b"import base, yamlish; 1 / 0")
    tree.cli("python3Packages.forgetful", "--build")
    ran = tree.cli("fix", "python3Packages.forgetful", "--patch", "--build")
    assert (ran.status, ran.stdout, "apply it" in ran.stderr) == (1, "", False)
    assert "with the change it is broken" in ran.stderr
