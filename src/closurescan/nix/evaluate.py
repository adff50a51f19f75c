"""Evaluates one attribute into a Package."""

import difflib
import math
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import filterfalse
from typing import Any

from closurescan.errors import UsageError
from closurescan.model.packages import Host, Maintainer, Package, Shell
from closurescan.model.paths import Position, StorePath, name_of, stem_of
from closurescan.nix.command import Nix, NixError
from closurescan.nix.installable import Installable, nix_source
from closurescan.nix.reasons import NO_SUCH_ATTRIBUTE

_EVALUATION_TIMEOUT = 600  # It may have to download the package set first.
# These are for building and reading, and fetching them would cost far more than it finds.
_INERT_OUTPUT = re.compile(
    r"\w*(?:dev|docs?|debug|static)|(?:dev)?man|dist|info|include|headers|stubs|samples|examples|src"
)
_NO_SUCH_FLAKE = re.compile(
    r"cannot find flake '|is not part of a flake|does not contain a 'flake\.nix'"
    r"|could not find a flake\.nix|flake\.nix' does not exist|is not a valid URL"
)
FLAKE_SETS = ("packages", "legacyPackages")  # Nix looks for `#NAME` in these, in this order.
PER_SYSTEM_OUTPUTS = (*FLAKE_SETS, "checks", "devShells")
_TYPE_NAMES = {"lambda": "a function", "null": "null", "int": "a number", "bool": "a Boolean"}
_PATH_IN_TEXT = re.compile(r"/[^\s:\"'`$;=(){}]+")


class NotAPackageError(UsageError):
    """The attribute evaluates, but to something else."""

    def __init__(self, message: str, *, is_set: bool) -> None:
        super().__init__(message)
        self.is_set = is_set


def evaluate(nix: Nix, installable: Installable, function: str) -> tuple[Installable, Any]:
    """Apply a Nix function to the attribute. Also says where the attribute was found."""
    file = installable.file
    if file and not re.match(r"<|\w+:", file) and not os.path.exists(file):
        raise UsageError(f"{file}: no such file")
    try:
        return installable, apply_to(nix, installable, function)
    except NixError as error:
        message = str(error)
        if lacks_search_path(installable, message):
            if installable.implied:
                return evaluate(nix, installable.in_nixpkgs_flake(), function)
            raise UsageError(message) from None
        if NO_SUCH_ATTRIBUTE.search(message):
            if (longer := _with_system(nix, installable)) != installable:
                with suppress(UsageError):
                    return evaluate(nix, longer, function)
            raise UsageError(_no_such_attribute(nix, installable)) from None
        if not _NO_SUCH_FLAKE.search(message):
            raise
        if installable.implied:
            message = "<nixpkgs> is not on NIX_PATH and there is no nixpkgs flake: use -f or -I"
        raise UsageError(message) from None


def lacks_search_path(installable: Installable, complaint: str) -> bool:
    name = (installable.file or "").strip("<>")
    return f"file '{name}' was not found in the Nix search path" in complaint


def _with_system(nix: Nix, installable: Installable) -> Installable:
    """Complete `.#checks.NAME` and `.#NAME` as `nix build` and `nix develop` would."""
    path = installable.attribute
    if installable.flake is None or nix.system in path:
        return installable
    if path and path[0] in PER_SYSTEM_OUTPUTS:
        return installable.at(path[0], nix.system, *path[1:])
    return installable.at("devShells", nix.system, *path or ("default",))


def evaluate_package(nix: Nix, installable: Installable) -> tuple[Installable, Package]:
    found, described = evaluate(nix, installable, nix_source("describe.nix"))
    if described["type"] != "derivation":
        is_set = described["type"] == "set"
        message = f"{installable} is {kind_of(described)}, not a package"
        if is_set:
            message += f"; try: closurescan sweep {installable}"
        raise NotAPackageError(message, is_set=is_set)
    return found, as_found(package_from(str(installable), described), str(installable), found)


def as_found(package: Package, target: str, source: Installable) -> Package:
    """Give a package its name, and a shell the files in which it may be written."""
    if package.shell is None:
        return replace(package, target=target)
    place = source.file or (source.flake or "").removeprefix("path:")
    inside = (os.path.join(place, name) for name in ("flake.nix", "shell.nix", "default.nix"))
    named = [os.path.abspath(file) for file in (place, *inside) if os.path.isfile(file)]
    shell = replace(package.shell, files=(*package.shell.files, *named))
    return replace(package, target=target, shell=shell)


def kind_of(described: dict[str, Any]) -> str:
    return _TYPE_NAMES.get(described["type"], f"a {described['type']}")


def package_from(target: str, described: dict[str, Any]) -> Package:
    outputs = described["outputs"]
    chosen = described["chosen"]
    package = Package(
        target=target,
        name=described["name"] or target,
        outputs=(outputs[chosen],) if chosen in outputs else loadable_outputs(outputs),
        drv_path=described["drvPath"],
        system=described["system"],
        dev_output=outputs.get("dev"),
        interpreter=described["interpreter"],
        dependencies=tuple(dict.fromkeys(filter(None, described["dependencies"]))),
        test_inputs=tuple(dict.fromkeys(filter(None, described["testInputs"]))),
        import_checks=tuple(" ".join(filter(None, described["importChecks"])).split()),
        maintainers=tuple(Maintainer(**person) for person in described["maintainers"]),
        position=described["position"],
        main_program=described["mainProgram"],
        host=_host_from(described["host"]),
    )
    if described.get("shell"):
        return _as_shell(package, described["shell"])
    return package


def _host_from(described: dict[str, Any] | None) -> Host | None:
    if not described or not (described["paths"] or described["searchPaths"]):
        return None
    search_paths = [(variable, folder) for variable, folder in described["searchPaths"]]
    holders = filter(None, (StorePath.containing(folder) for _, folder in search_paths))
    paths = dict.fromkeys([*described["paths"], *map(str, holders)])
    names = dict.fromkeys(map(stem_of, described["names"] or map(name_of, paths)))
    return Host(tuple(names), tuple(paths), tuple(dict.fromkeys(search_paths)))


def loadable_outputs(outputs: dict[str, str]) -> tuple[str, ...]:
    names = sorted(
        filterfalse(_INERT_OUTPUT.fullmatch, outputs), key=lambda name: (name != "out", name)
    )
    return tuple(outputs[name] for name in names or outputs)


def apply_to(
    nix: Nix, installable: Installable, function: str, consume: Callable[[str], bool] | None = None
) -> Any:
    command = installable.eval_command(function, nix.options)
    return nix.json(*command, timeout=nix.evaluation_timeout(_EVALUATION_TIMEOUT), consume=consume)


def _no_such_attribute(nix: Nix, installable: Installable) -> str:
    message = f"there is no attribute {installable}"
    path = installable.attribute
    for depth in reversed(range(len(path))):
        names = _names_below(nix, installable.at(*path[:depth]))
        if path[depth] in names:
            break
        if (dotted := ".".join(path[depth:])) in names:
            return f"{message}; did you mean {installable.at(*path[:depth], dotted)}?"
        if close := difflib.get_close_matches(path[depth], names, n=1):
            meant = installable.at(*path[:depth], close[0], *path[depth + 1 :])
            return f"{message}; did you mean {meant}?"
    return message


def _names_below(nix: Nix, parent: Installable) -> list[str]:
    names: list[str] = []
    for place in places_of(nix, parent):
        with suppress(NixError):
            names += apply_to(nix, place, "builtins.attrNames")
    return names


def places_of(nix: Nix, holder: Installable) -> list[Installable]:
    """List the sets in which Nix looks for a name below `holder`, in order."""
    if holder.flake is not None and not holder.attribute:
        return [holder.at(kind, nix.system) for kind in FLAKE_SETS]
    return [holder]


def _as_shell(package: Package, described: dict[str, Any]) -> Package:
    """Make a package of a shell's inputs, which stand in for the outputs that it never has."""
    variables = dict(described["variables"])
    hook = variables.pop("shellHook", "")
    texts = [hook, *(text for name, text in variables.items() if name.isupper())]
    named = map(StorePath.containing, _PATH_IN_TEXT.findall(" ".join(texts)))
    store_dir = os.path.dirname(package.drv_path or "")
    mentioned = (str(path) for path in named if path and path.store_dir == store_dir)
    positions = {name: place for name, place in described["positions"].items() if place}
    files = [Position.parse(place).file for place in (*positions.values(), package.position)]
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
                if definition.search(line):
                    named_at = number
                if place == positions.get("shellHook"):
                    hook_at = number
                if found := setting.search(line.partition("#")[0]):
                    # A file may hold several shells, and the same line in each.
                    is_other = not _may_have_become(line[found.start() :], shell.hook)
                    ranked.append((is_other, number - named_at, number - hook_at, place))
    return min(ranked)[-1] if ranked else None


def _may_have_become(source: str, text: str) -> bool:
    """Whether the literal words of a line of Nix are all in a string that was evaluated."""
    literal = re.sub(r"(?<!'')\$\{.*?\}", " ", source)
    return all(word in text for word in re.findall(r"\w+", literal))
