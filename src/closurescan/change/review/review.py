"""Reviews a change: evaluates its two revisions under each configuration, and compares them."""

from collections import defaultdict
from dataclasses import replace

from closurescan.change.checkout.confinement import with_config
from closurescan.change.checkout.copies import Copies, Copy, copies_of
from closurescan.change.checkout.proposal import Proposal, revisions_of
from closurescan.change.review.comparison import Compared, Comparison
from closurescan.change.review.evaluation import (
    Changes,
    Outcomes,
    evaluate_both,
    fails,
    is_a_set,
    is_not_allowed,
    is_same,
)
from closurescan.change.review.hunks import ChangedFile
from closurescan.errors import UnreadableError, UsageError
from closurescan.forecast.graph import DerivationGraph
from closurescan.history.diff import Diff
from closurescan.history.news import lagging_in, news_in
from closurescan.history.sweeper import Sweep
from closurescan.model.changes import Configuration, Covered, Review
from closurescan.model.paths import is_python_module, package_name_of
from closurescan.model.progress import Progress
from closurescan.model.results import PackageResult, Reason
from closurescan.model.runs import Run, attribute_of
from closurescan.scanner.targets import Resolved

# What is only evaluated and forecast needs no licence, and can do no harm.
_PERMISSIVE = "allowUnfree = true; allowInsecurePredicate = _: true;"
_BESIDE_ITS_TWIN = " (CUDA)"


def review(
    change: Proposal,
    request: Sweep,
    progress: Progress,
    *,
    is_listed: bool = False,
    made_for: str | None = None,
    is_trusted: bool = False,
) -> Diff:
    """Compare two revisions. Nothing is recorded, so no history takes a review for a night.

    If it `is_listed`, the request's sets are just the attributes that are said to have changed.
    That list may have been `made_for` a commit, which then has to be the head.
    """
    request.nix.require_one_system()
    with copies_of(change.checkout, request.nix, progress, needs_sandbox=not is_trusted) as copies:
        # Nix does not see a file of a flake that git does not track.
        untracked = not copies.is_flake
        old, new = revisions_of(change, copies.repository, progress, with_untracked=untracked)
        if made_for and made_for != new.commit:
            raise UsageError(
                f"that report is for the commit {made_for[:12]}, and not for {new.name}:"
                " nixpkgs-review writes a second run to a folder such as pr-12345-1"
            )
        if old.tree == new.tree:
            progress.warn(f"{new.name} has the same files as {old.name}")
        base = copies.of("base", old, request.sets, is_trusted=True)
        head = copies.of("head", new, request.sets, is_trusted=False)
        diff = _Reviewer(copies, (base, head), request, progress, is_listed=is_listed).run()
    if not diff.new.packages and (file := request.nix.file) and base.nix.file == file:
        progress.warn(f"{file} is outside the checkout: it must reach that as <nixpkgs>")
    return diff


class _Reviewer:
    """Compares two revisions under each configuration."""

    def __init__(
        self,
        copies: Copies,
        sides: tuple[Copy, Copy],
        request: Sweep,
        progress: Progress,
        *,
        is_listed: bool,
    ) -> None:
        repository, self._sides = copies.repository, sides
        self._request, self._progress, self._is_listed = request, progress, is_listed
        names = repository.changed_files(*(side.revision for side in sides))
        self._files = [ChangedFile(name, repository, *sides) for name in names]
        named = [attribute_of(name) for name in request.sets]
        self._changes = Changes(repository.top, sides[1].revision, names, named)
        self._derivations = DerivationGraph()

    def run(self) -> Diff:
        is_given = "config" in dict(self._request.nix.arg)
        may_allow = not self._request.options.build and not self._is_flake
        sides = self._configured(_PERMISSIVE) if is_given and may_allow else self._sides
        before, after = self._evaluate(sides, self._request)
        # One that was allowed before is no longer checked, as if it had been marked as broken.
        refused = [
            name
            for name, outcome in after.items()
            if is_not_allowed(outcome) and not isinstance(before.get(name), Resolved)
        ]
        cuda = None if is_given else self._evaluate_cuda()
        if refused and may_allow and not is_given:
            sides = self._configured(_PERMISSIVE)
            base, head = (replace(side, targets=tuple(refused)) for side in sides)
            allowed = evaluate_both((base, head), self._request, self._progress, is_listed=True)
            before, after = before | allowed[0], after | allowed[1]
        elif cuda:  # It allows them, and builds nothing.
            before, after = (
                {n: o for n, o in it.items() if n not in refused} for it in (before, after)
            )
        _require_a_package([before, after, *(cuda or ())], is_listed=self._is_listed)
        configuration = Configuration.GIVEN if is_given else Configuration.DEFAULT
        first, covered = self._compare(configuration, sides, self._request, (before, after))
        if cuda is None:
            return replace(
                first.diff, review=Review((covered,), first.explanations, first.compilers)
            )
        judged = {
            name
            for name in cuda[0] | cuda[1]
            if all(
                is_same(a.get(name), b.get(name))
                for a, b in zip((before, after), cuda, strict=True)
            )
        }
        second, covered_too = self._compare(
            Configuration.CUDA, self._cuda_sides, self._unbuilding, cuda, judged, first
        )
        old, new, from_cuda = merged(first.diff, second.diff)
        explanations = (*first.explanations, *second.explanations)
        compilers = {each.compiler: each for each in (*second.compilers, *first.compilers)}
        known = Review((covered, covered_too), explanations, tuple(compilers.values()), from_cuda)
        return Diff(old, new, known)

    @property
    def _is_flake(self) -> bool:
        """A flake takes no `config`."""
        return any("#" in target for target in self._sides[0].targets)

    @property
    def _cuda_sides(self) -> tuple[Copy, Copy]:
        return self._configured(f"cudaSupport = true; {_PERMISSIVE}")

    @property
    def _unbuilding(self) -> Sweep:
        """Nobody has asked for CUDA, or accepted its licence, so it is never built."""
        return replace(self._request, options=replace(self._request.options, build=False))

    def _configured(self, settings: str) -> tuple[Copy, Copy]:
        base, head = (replace(side, nix=with_config(side.nix, settings)) for side in self._sides)
        return base, head

    def _evaluate_cuda(self) -> tuple[Outcomes, Outcomes] | None:
        if self._is_flake or not any(
            side.mentions("cudaSupport", "*cuda*") for side in self._sides
        ):
            return None
        try:
            return self._evaluate(self._cuda_sides, self._unbuilding)
        except UnreadableError as error:
            raise UnreadableError(
                f"with cudaSupport, {error}; --arg config '{{ }}' leaves CUDA out"
            ) from None

    def _evaluate(self, sides: tuple[Copy, Copy], request: Sweep) -> tuple[Outcomes, Outcomes]:
        return evaluate_both(sides, request, self._progress, is_listed=self._is_listed)

    def _compare(
        self,
        configuration: Configuration,
        sides: tuple[Copy, Copy],
        request: Sweep,
        outcomes: tuple[Outcomes, Outcomes],
        judged: set[str] | None = None,
        earlier: Compared | None = None,
    ) -> tuple[Compared, Covered]:
        """Those that are `judged` are the same as in the `earlier` comparison."""
        old, new = self._changes.between(*outcomes)
        rest = {name: each for name, each in outcomes[1].items() if name not in new}
        old, new = (
            {n: o for n, o in side.items() if n not in (judged or ())} for side in (old, new)
        )
        explained = {each.problem for each in earlier.explanations} if earlier else set()
        comparison = Comparison(*sides, request, self._files, self._derivations, self._progress)
        compared = comparison.run(old, new, rest, explained)
        never_evaluate, nested_sets = (sum(map(test, rest.values())) for test in (fails, is_a_set))
        return compared, Covered(
            configuration,
            len(old | new),
            never_evaluate,
            nested_sets,
            compared.neighbours,
            _dropped(old, new),
        )


def _dropped(old: Outcomes, new: Outcomes) -> tuple[str, ...]:
    def modules_of(resolved: Resolved) -> set[str]:
        return set(map(package_name_of, filter(is_python_module, resolved.package.dependencies)))

    dropped: set[str] = set()
    for name, then in old.items():
        now = new.get(name)
        if isinstance(then, Resolved) and isinstance(now, Resolved):
            dropped |= modules_of(then) - modules_of(now)
    return tuple(sorted(dropped))


def _require_a_package(evaluated: list[Outcomes], *, is_listed: bool) -> None:
    outcomes = [pair for side in evaluated for pair in side.items()]
    reasons = [(name, each) for name, each in outcomes if isinstance(each, Reason)]
    if reasons and len(reasons) == len(outcomes) and not is_listed:
        name, reason = reasons[-1]
        raise UnreadableError(f"no package evaluates; {name}: {reason.text}")


def merged(default: Diff, cuda: Diff) -> tuple[Run, Run, tuple[str, ...]]:
    """Return the two runs, and the targets that have their results from the CUDA configuration.

    A package keeps the result that says all that the other does. Where neither does, it has both.
    """
    plain, with_cuda = _concerns(default), _concerns(cuda)
    names: dict[str, str] = {}  # in the merged runs, for those that are taken from `cuda`
    for target, concerns in with_cuda.items():
        if target not in plain or concerns > plain[target]:
            names[target] = target
        elif not concerns <= plain[target]:
            names[target] = target + _BESIDE_ITS_TWIN

    def joined(first: Run, second: Run) -> Run:
        kept = (p for p in first.packages if names.get(p.target) != p.target)
        taken = (replace(p, target=names[p.target]) for p in second.packages if p.target in names)
        conflicts = {each.fingerprint: each for each in (*second.conflicts, *first.conflicts)}
        return Run(first.info, (*kept, *taken), tuple(conflicts.values()))

    before = joined(*(diff.old or Run(diff.new.info) for diff in (default, cuda)))
    return before, joined(default.new, cuda.new), tuple(names.values())


def _concerns(diff: Diff) -> dict[str, set[str]]:
    """By target, all that a review has to say of it."""
    packages: list[PackageResult] = [*(diff.old.packages if diff.old else ()), *diff.new.packages]
    concerns: dict[str, set[str]] = defaultdict(set, {p.target: set() for p in packages})
    for cause in (*news_in(diff), *lagging_in(diff)):
        for package in cause.packages:
            concerns[package.target].add(cause.id)
    for package in (*diff.lost, *diff.changed_and_unchecked):
        concerns[package.target].add("unchecked")
    # An alias belongs to no problem, and goes where its original goes.
    aliases = {p.target: concerns[p.alias_of] for p in diff.new.packages if p.alias_of}
    return {**concerns, **aliases}
