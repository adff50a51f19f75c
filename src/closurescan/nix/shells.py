"""Development shells, as evaluation describes them."""

import math
import os
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from closurescan.model.packages import Package, Shell
from closurescan.model.paths import StorePath
from closurescan.nix.installable import Installable

_PATH_IN_TEXT = re.compile(r"/[^\s:\"'`$;=(){}]+")


def as_shell(package: Package, described: dict[str, Any]) -> Package:
    """Make a package of a shell's inputs, which stand in for the outputs that it never has."""
    variables = dict(described["variables"])
    hook = variables.pop("shellHook", "")
    texts = [hook, *(text for name, text in variables.items() if name.isupper())]
    named = map(StorePath.containing, _PATH_IN_TEXT.findall(" ".join(texts)))
    store_dir = os.path.dirname(package.drv_path or "")
    mentioned = (str(path) for path in named if path and path.store_dir == store_dir)
    positions = {name: place for name, place in described["positions"].items() if place}
    files = [place.rpartition(":")[0] for place in (*positions.values(), package.position or "")]
    shell = Shell(
        name=package.target,
        drv_path=package.drv_path or "",
        inputs=tuple(dict.fromkeys(described["inputs"])),
        paths=tuple(dict.fromkeys([*described["propagated"], *mentioned])),
        variables=tuple(variables.items()),
        hook=hook,
        import_checks=tuple(
            tuple(" ".join(names).split()) for names in described["importChecks"] if names
        ),
        positions=tuple(positions.items()),
        files=tuple(dict.fromkeys(filter(None, files))),
        folder=os.getcwd(),
    )
    return replace(package, outputs=shell.inputs, dependencies=(), test_inputs=(), shell=shell)


def written_in(shell: Shell, source: Installable) -> Shell:
    """Add the files that the user has named, where a shell's own lines most likely are."""
    place = source.file or (source.flake or "").removeprefix("path:")
    inside = (os.path.join(place, name) for name in ("flake.nix", "shell.nix", "default.nix"))
    named = [os.path.abspath(file) for file in (place, *inside) if os.path.isfile(file)]
    return replace(shell, files=(*shell.files, *named))


def line_that_sets(variable: str, shell: Shell) -> str | None:
    """Find it as text, since Nix keeps no positions inside a hook. Returns FILE:LINE."""
    positions = dict(shell.positions)
    if variable in positions and variable not in shell.hook:
        return positions[variable]
    setting = re.compile(rf"(?<![\w${{]){re.escape(variable)}\"?(?:\s*\+?=| [\"$/])")
    name = re.escape(re.split(r"[.#]", shell.name)[-1])
    definition = re.compile(rf"(?<![\w-]){name}\"?\s*=")
    ranked: list[tuple[bool, float, float, str]] = []
    for file in shell.files:
        named_at = hook_at = -math.inf
        with suppress(OSError), open(file, encoding="utf-8", errors="replace") as lines:
            for number, line in enumerate(lines, 1):
                place = f"{file}:{number}"
                named_at = number if definition.search(line) else named_at
                hook_at = number if place == positions.get("shellHook") else hook_at
                if found := setting.search(line.partition("#")[0]):
                    # A file may hold several shells, and the same line in each.
                    is_other = not _may_have_become(line[found.start() :], shell.hook)
                    ranked.append((is_other, number - named_at, number - hook_at, place))
    return min(ranked)[-1] if ranked else None


def _may_have_become(source: str, text: str) -> bool:
    """Whether the literal words of a line of Nix are all in a string that was evaluated."""
    literal = re.sub(r"(?<!'')\$\{.*?\}", " ", source)
    return all(word in text for word in re.findall(r"\w+", literal))
