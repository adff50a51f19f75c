"""Evaluates the members of package sets, and tells aliases from originals."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from closurescan.model.packages import Package
from closurescan.model.progress import Progress
from closurescan.model.results import Reason
from closurescan.nix.command import Nix
from closurescan.nix.installable import Installable
from closurescan.nix.options import NixOptions
from closurescan.nix.selection import expand, outputs_left_out
from closurescan.nix.sets import SetEvaluator
from closurescan.nix.shells import written_in
from closurescan.scanner.targets import Resolved

Selected = dict[Installable, dict[str, None]]  # each set, with the names that are wanted of it


def select(nix: Nix, sets: Iterable[str], progress: Progress) -> Selected:
    selected: Selected = {}
    for text in sets:
        progress.stage(f"listing {text}")
        selection = _selection(text, nix.options)
        if left_out := outputs_left_out(nix, selection):
            progress.warn(
                f"{text} means its packages; name these to add them: {' '.join(left_out)}"
            )
        for members, names in expand(nix, selection):
            selected.setdefault(members, {}).update(dict.fromkeys(names))
    return selected


def select_from(nix: Nix, selection: Installable) -> Selected:
    return {members: dict.fromkeys(names) for members, names in expand(nix, selection)}


def _selection(text: str, options: NixOptions) -> Installable:
    is_folder = text.startswith((".", "/")) and "#" not in text and not text.endswith(".nix")
    return Installable.parse(f"{text}#" if is_folder else text, options)


def evaluate_members(
    nix: Nix, selected: Selected, jobs: int, progress: Progress, suffix: str = ""
) -> Iterator[tuple[str, Resolved | Reason]]:
    """Each member by its target, which is its attribute and `suffix`."""
    for members, wanted in selected.items():
        evaluator = SetEvaluator(nix, members, jobs, progress)
        for name, outcome in evaluator.evaluate(list(wanted)).items():
            source = members.at(*members.attribute, name)
            target = f"{source}{suffix}"
            if isinstance(outcome, Package):
                shell = outcome.shell and written_in(outcome.shell, source)
                yield target, Resolved(replace(outcome, target=target, shell=shell), source)
            else:
                yield target, outcome


def originals_among(resolved: Iterable[Resolved]) -> dict[str, str]:
    """For each target, the one under which its package is judged: the one that bears its name."""

    def is_named_otherwise(package: Package) -> bool:
        attribute = package.target.rpartition("#")[2].split(".")
        return not any(f"-{name}-".lower() in f"-{package.name}-".lower() for name in attribute)

    packages = sorted((package for package, _ in resolved), key=is_named_otherwise)
    first: dict[object, str] = {}
    return {
        package.target: first.setdefault((package.drv_path, package.outputs), package.target)
        for package in packages
    }
