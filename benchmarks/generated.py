"""A package set of any size in a real Nix store, shared as nixpkgs' is: a few under most."""

import importlib.util
import json
import marshal
import random
import shutil
import subprocess
import sys
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

from examples.private_store import PrivateStore

MODULES = 8
LIBRARIES = 500  # Only these have dependants, so that closures do not grow with the set.
SITE = "lib/python{}.{}/site-packages".format(*sys.version_info)
FILLER = "".join(f"\n\ndef function_{n}(value):\n    return [value] * {n}\n" for n in range(60))


@dataclass
class Generated:
    dependencies: list[str]
    runtime: str | None  # of its extension module
    version: str = "1"
    loose_modules: int = 0  # With these it has no package, no import check, and imports nothing.


def like_nixpkgs(count: int) -> dict[str, Generated]:
    """A quarter have compiled code. One in a hundred of those links the old runtime."""
    chance = random.Random(0)
    packages = {}
    for number in range(count):
        # Log-uniform, so that the nth package has about 1/n of the first one's dependants.
        below = min(number, LIBRARIES)
        picks = {int(below ** chance.random()) - 1 for _ in range(chance.randint(0, 6)) if below}
        runtime = None if number % 4 else "old" if number % 400 == 200 else "new"
        packages[f"p{number}"] = Generated([f"p{pick}" for pick in sorted(picks)], runtime)
    return packages


class GeneratedSet(PrivateStore):
    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self.install_example_set()
        shutil.copy(Path(__file__).with_suffix(".nix"), self.pkgs / "default.nix")

    def install(self, packages: dict[str, Generated]) -> int:
        """Returns how many store paths are new."""
        described = {name: asdict(package) for name, package in packages.items()}
        (self.pkgs / "generated.json").write_text(json.dumps(described))
        templates, python = self.build("templates", "python3")
        runtimes = self.run("nix-store", "-q", "--references", templates).stdout.split()
        expression = "builtins.mapAttrs (_: p: p.outPath) (import <nixpkgs> { }).python3Packages"
        shown = self.run("nix-instantiate", "--eval", "--strict", "--json", "-E", expression)
        paths = json.loads(shown.stdout)
        records = []
        for name, package in packages.items():
            if not Path(paths[name]).exists():
                inputs = [*(paths[other] for other in package.dependencies), str(python)]
                _write(Path(paths[name]), name, package, inputs, templates)
                other_gcc = "gcc-12" if package.runtime == "old" else "gcc-11"
                inputs += [r for r in runtimes if package.runtime and other_gcc not in r]
                records.append("\n".join([paths[name], "", str(len(inputs)), *inputs, ""]))
        register = ["nix-store", "--register-validity"]
        subprocess.run(register, input="".join(records), text=True, env=self.env, check=True)
        return len(records)


def _write(out: Path, name: str, package: Generated, inputs: list[str], templates: Path) -> None:
    (out / SITE).mkdir(parents=True)
    (out / "nix-support").mkdir()
    (out / "nix-support/propagated-build-inputs").write_text(" ".join(inputs))
    if package.loose_modules:
        for number in range(package.loose_modules):
            (out / SITE / f"{name}_{number}.py").write_text(FILLER)
        return
    folder = out / SITE / name
    folder.mkdir()
    lines = [f"import {other}" for other in package.dependencies]
    for number in range(MODULES):
        lines.append(f"from . import module_{number}")
        (folder / f"module_{number}.py").write_text(f"import sys  # {out.name}\n{FILLER}")
    if package.runtime:
        shutil.copy(templates / f"{package.runtime}.so", folder / "_ext.so")
        lines.append("from . import _ext")
    (folder / "__init__.py").write_text("\n".join(lines))
    add_bytecode(folder)


def add_bytecode(folder: Path) -> None:
    """nixpkgs ships bytecode. The modules differ in nothing that runs, so theirs is made once."""
    (folder / "__pycache__").mkdir()
    for file in folder.glob("*.py"):
        source = file.read_text() if file.stem == "__init__" else f"import sys\n{FILLER}"
        Path(importlib.util.cache_from_source(file)).write_bytes(_unchecked_bytecode(source))


@cache
def _unchecked_bytecode(source: str) -> bytes:
    header = importlib.util.MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)  # as in PEP 552
    return header + marshal.dumps(compile(source, "module.py", "exec"))
