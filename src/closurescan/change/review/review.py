"""Reviews a change: evaluates its two revisions under each configuration, and compares them."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from closurescan.change.checkout.confinement import with_config
from closurescan.change.checkout.copies import Copy, copies_of
from closurescan.change.checkout.proposal import Proposal, revisions_of
from closurescan.change.review.comparison import Comparison
from closurescan.change.review.evaluation import Changes, Outcomes, evaluate_both, is_same
from closurescan.change.review.hunks import ChangedFile
from closurescan.errors import UnreadableError, UsageError
from closurescan.forecast.graph import DerivationGraph
from closurescan.history.diff import Diff, Gap
from closurescan.history.news import lagging_in, news_in
from closurescan.history.sweeper import Sweep
from closurescan.model.changes import Configuration, Review
from closurescan.model.progress import Progress
from closurescan.model.results import Reason, ReasonKind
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
        names = copies.repository.changed_files(old, new)
        files = [ChangedFile(name, copies.repository, base, head) for name in names]
        changes = Changes(head, names, [attribute_of(name) for name in request.sets])
        diff = _Reviewer((base, head), request, files, changes, progress, is_listed).run()
    if not diff.new.packages and (file := request.nix.file) and base.nix.file == file:
        progress.warn(f"{file} is outside the checkout: it must reach that as <nixpkgs>")
    return diff


@dataclass(frozen=True)
class _Evaluated:
    """What the attributes of both revisions have come to under one configuration."""

    configuration: Configuration
    sides: tuple[Copy, Copy]
    request: Sweep
    before: Outcomes
    after: Outcomes

    @property
    def refused(self) -> list[str]:
        """List the unfree and insecure packages.

        One that was allowed before is left out: it has to count as no longer checked.
        """
        names = []
        for name, outcome in self.after.items():
            is_refused = isinstance(outcome, Reason) and outcome.kind is ReasonKind.NOT_ALLOWED
            if is_refused and not isinstance(self.before.get(name), Resolved):
                names.append(name)
        return names

    def without(self, names: Collection[str]) -> "_Evaluated":
        return replace(self, before=_without(self.before, names), after=_without(self.after, names))

    def shared_with(self, other: "_Evaluated") -> set[str]:
        """Return the attributes that the other configuration changes at neither revision."""
        return {
            name
            for name in self.before | self.after
            if is_same(self.before.get(name), other.before.get(name))
            and is_same(self.after.get(name), other.after.get(name))
        }


@dataclass(frozen=True)
class _Reviewer:
    """Compares two revisions under each configuration."""

    sides: tuple[Copy, Copy]
    request: Sweep
    files: list[ChangedFile]
    changes: Changes
    progress: Progress
    is_listed: bool
    derivations: DerivationGraph = field(default_factory=DerivationGraph)

    @property
    def _takes_config(self) -> bool:
        """Whether the package set takes the argument `config`, as no flake does."""
        return not any("#" in target for target in self.sides[0].targets)

    def run(self) -> Diff:
        evaluations = self._evaluations()
        if not self.is_listed:
            _require_a_package(evaluations)
        diff, first = self._compare(evaluations[0])
        if len(evaluations) == 1:
            return Diff(diff.old, diff.new, first)
        default, cuda = evaluations
        explained = {each.problem for each in first.explanations}
        cuda_diff, second = self._compare(cuda, cuda.shared_with(default), explained)
        old, new, from_cuda = _merged(diff, cuda_diff)
        compilers = {c.compiler: c for c in second.lagging_compilers + first.lagging_compilers}
        covered = first.covered + second.covered
        explanations = first.explanations + second.explanations
        return Diff(old, new, Review(covered, explanations, tuple(compilers.values()), from_cuda))

    def _evaluations(self) -> list[_Evaluated]:
        """Evaluate under the user's `config`, or else by default and, if there is any, with CUDA."""
        may_allow_unfree = self._takes_config and not self.request.options.build
        if "config" in dict(self.request.nix.arg):
            sides = self._configured(_PERMISSIVE) if may_allow_unfree else self.sides
            return [self._evaluate(Configuration.GIVEN, sides, self.request)]
        default = self._evaluate(Configuration.DEFAULT, self.sides, self.request)
        cuda = self._evaluate_cuda()
        if may_allow_unfree:
            default = self._with_refused(default)
        elif cuda:  # That configuration allows them, and builds nothing.
            default = default.without(default.refused)
        return [default, cuda] if cuda else [default]

    def _evaluate(
        self, configuration: Configuration, sides: tuple[Copy, Copy], request: Sweep
    ) -> _Evaluated:
        before, after = evaluate_both(sides, request, self.progress, is_listed=self.is_listed)
        return _Evaluated(configuration, sides, request, before, after)

    def _with_refused(self, strict: _Evaluated) -> _Evaluated:
        """Evaluate the unfree and insecure packages again, and allow them."""
        if not (refused := tuple(strict.refused)):
            return strict
        base, head = sides = self._configured(_PERMISSIVE)
        narrowed = replace(base, targets=refused), replace(head, targets=refused)
        before, after = evaluate_both(narrowed, self.request, self.progress, is_listed=True)
        return replace(
            strict, sides=sides, before=strict.before | before, after=strict.after | after
        )

    def _evaluate_cuda(self) -> _Evaluated | None:
        if not self._takes_config:
            return None
        if not any(side.mentions("cudaSupport", "*cuda*") for side in self.sides):
            return None
        sides = self._configured(f"cudaSupport = true; {_PERMISSIVE}")
        # Nobody has asked for CUDA, or accepted its licence, so it is never built.
        request = replace(self.request, options=replace(self.request.options, build=False))
        try:
            return self._evaluate(Configuration.CUDA, sides, request)
        except UnreadableError as error:
            raise UnreadableError(
                f"with cudaSupport, {error}; --arg config '{{ }}' leaves CUDA out"
            ) from None

    def _configured(self, settings: str) -> tuple[Copy, Copy]:
        base, head = (replace(side, nix=with_config(side.nix, settings)) for side in self.sides)
        return base, head

    def _compare(
        self, evaluated: _Evaluated, judged: Collection[str] = (), explained: Collection[str] = ()
    ) -> tuple[Diff, Review]:
        """Compare the revisions, but for what an earlier comparison has `judged` or `explained`."""
        old, new = self.changes.between(evaluated.before, evaluated.after)
        unchanged = _without(evaluated.after, new)
        comparison = Comparison(
            evaluated.configuration,
            *evaluated.sides,
            evaluated.request,
            self.files,
            self.derivations,
            self.progress,
        )
        return comparison.run(_without(old, judged), _without(new, judged), unchanged, explained)


def _without(outcomes: Outcomes, names: Collection[str]) -> Outcomes:
    return {name: outcome for name, outcome in outcomes.items() if name not in names}


def _require_a_package(evaluations: list[_Evaluated]) -> None:
    complaint = None
    for evaluated in evaluations:
        for name, outcome in (*evaluated.before.items(), *evaluated.after.items()):
            if isinstance(outcome, Resolved):
                return
            complaint = f"{name}: {outcome.text}"
    if complaint:
        raise UnreadableError(f"no package evaluates; {complaint}")


def _merged(default: Diff, cuda: Diff) -> tuple[Run, Run, tuple[str, ...]]:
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
    """Map each target to all that a review has to say of it."""
    concerns: dict[str, set[str]] = defaultdict(set)
    for run in filter(None, (diff.old, diff.new)):
        concerns |= {package.target: set() for package in run.packages}
    for cause in (*news_in(diff), *lagging_in(diff)):
        for package in cause.packages:
            concerns[package.target].add(cause.id)
    for package in diff.unchecked(Gap.NEW):
        concerns[package.target].add("unchecked")
    # An alias belongs to no problem, and goes where its original goes.
    aliases = {p.target: concerns[p.alias_of] for p in diff.new.packages if p.alias_of}
    return {**concerns, **aliases}
