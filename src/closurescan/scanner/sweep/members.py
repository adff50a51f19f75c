"""The members of package sets: evaluates them, tells aliases from originals, and scans them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from closurescan.imports.running.capacity import core_count
from closurescan.model.findings import Finding
from closurescan.model.packages import Package
from closurescan.model.progress import Progress
from closurescan.model.results import PackageResult, Reason, ReasonKind
from closurescan.nix.command import Nix
from closurescan.nix.evaluate import as_found
from closurescan.nix.installable import Installable
from closurescan.nix.options import NixOptions
from closurescan.nix.selection import Named, expand, outputs_left_out
from closurescan.nix.sets import SetEvaluator
from closurescan.scanner.scanner import Scanner
from closurescan.scanner.sweep.siblings import Siblings
from closurescan.scanner.targets import Resolved

Outcome = Resolved | Reason
Selected = dict[Installable, dict[str, None]]  # each set, with the names that are wanted of it
_WITHOUT_OUTPUT = (ReasonKind.NOT_BUILT, ReasonKind.BUILD_FAILED)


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


def select_exactly(nix: Nix, attributes: Iterable[str]) -> Selected:
    """Select each attribute as a member of its set, without asking Nix whether it is there."""
    selected: Selected = {}
    for text in attributes:
        source = Installable.parse(text, nix.options)
        *holder, name = source.attribute
        selected.setdefault(source.at(*holder), {})[name] = None
    return selected


def select_from(nix: Nix, selection: Installable) -> Selected:
    return {members: dict.fromkeys(names) for members, names in expand(nix, selection)}


def _selection(text: str, options: NixOptions) -> Installable:
    is_folder = text.startswith((".", "/")) and "#" not in text and not text.endswith(".nix")
    return Installable.parse(f"{text}#" if is_folder else text, options)


class Members:
    """Evaluated attributes, by target. Several of them may be one package."""

    def __init__(self, outcomes: Mapping[str, Outcome]) -> None:
        self.outcomes = outcomes
        packages = packages_among(outcomes.values())
        self.originals: dict[str, Resolved] = {}
        self._alias_of: dict[str, str] = {}
        first: dict[object, str] = {}
        # A package is judged under the attribute that bears its name. The others are aliases.
        for resolved in sorted(packages, key=_is_named_otherwise):
            package = resolved.package
            original = first.setdefault((package.drv_path, package.outputs), package.target)
            if original == package.target:
                self.originals[original] = resolved
            else:
                self._alias_of[package.target] = original

    def results(self, of_originals: Mapping[str, PackageResult]) -> list[PackageResult]:
        """List a result for every member. An alias has that of its original."""
        results = []
        for target, outcome in self.outcomes.items():
            if isinstance(outcome, Reason):
                results.append(PackageResult.without_package(target, outcome))
            elif target in self._alias_of:
                original = self._alias_of[target]
                results.append(replace(of_originals[original], target=target, alias_of=original))
            else:
                results.append(of_originals[target])
        return results

    def scan(
        self, scanner: Scanner, beside: Sequence[Resolved] = ()
    ) -> tuple[list[PackageResult], list[Finding]]:
        """Return the result of each member, and its conflicts with members or those `beside` them."""
        siblings = Siblings(scanner)
        wanted = {each.package.target: each for each in beside} | self.originals
        results = []
        for scanned in scanner.analyse(list(wanted.values())):
            target = scanned.result.target
            siblings.add(wanted[target], scanned, is_bystander=target not in self.originals)
            results.append(scanned.result)
        results = _with_blockers(results, {t: each.package for t, each in wanted.items()})
        conflicts = siblings.conflicts()
        return self.results({r.target: siblings.with_notes(r) for r in results}), conflicts


def packages_among(outcomes: Iterable[Outcome | None]) -> list[Resolved]:
    return [outcome for outcome in outcomes if isinstance(outcome, Resolved)]


def _is_named_otherwise(resolved: Resolved) -> bool:
    package = resolved.package
    attribute = package.target.rpartition("#")[2].split(".")
    return not any(f"-{name}-".lower() in f"-{package.name}-".lower() for name in attribute)


def evaluate_members(
    nix: Nix,
    selected: Selected,
    jobs: int | None,
    progress: Progress,
    target_of: Callable[[str], str] = str,
) -> dict[str, Outcome]:
    """Evaluate what is selected. `target_of` turns an attribute into the name of its result."""
    outcomes: dict[str, Outcome] = {}
    for members, wanted in selected.items():
        evaluator = SetEvaluator(nix, members, jobs or core_count(), progress)
        for name, outcome in evaluator.evaluate(list(wanted)).items():
            source = members.below(name)
            target = target_of(str(source))
            outcomes[target] = outcome_of(Named(source, outcome), target)
    return outcomes


def outcome_of(named: Named, target: str) -> Outcome:
    if isinstance(named.outcome, Reason):
        return named.outcome
    return Resolved(as_found(named.outcome, target, named.source), named.source)


def _with_blockers(
    results: list[PackageResult], packages: Mapping[str, Package]
) -> list[PackageResult]:
    """Tell each package that is not built which failed builds it waits for."""
    failed = [r for r in results if r.reason_kind is ReasonKind.BUILD_FAILED and r.verdict.failing]
    if not failed:
        return results
    from closurescan.closure.graph import Closure  # Most sweeps have no use for networkx.

    unbuilt = [packages[r.target] for r in results if r.reason_kind in _WITHOUT_OUTPUT]
    builder_of: dict[str, str] = {}
    for package in unbuilt:
        builder_of |= dict.fromkeys(package.outputs, package.target)
    closure = Closure()
    for package in unbuilt:
        inputs = (*package.inputs, *package.test_inputs)
        closure.add(package.target, [builder_of[path] for path in inputs if path in builder_of])
    blockers: dict[str, list[str]] = {}
    for result in failed:
        for target in closure.dependants(result.target):
            blockers.setdefault(target, []).append(result.outputs[0])
    return [replace(r, blocked_by=tuple(sorted(blockers.get(r.target, ())))) for r in results]
