"""Finds the commit at which a verdict turned, in a copy of the checkout."""

import operator
from dataclasses import dataclass, field, replace

from closurescan.change.checkout.copies import Copies, copies_of
from closurescan.errors import ClosurescanError, UnreadableError, UsageError
from closurescan.model.findings import Verdict
from closurescan.model.forecasts import Basis
from closurescan.model.packages import ScanOptions
from closurescan.model.progress import Progress
from closurescan.model.results import PackageResult, Reason, ReasonKind
from closurescan.model.runs import attribute_of
from closurescan.nix.command import NixError
from closurescan.nix.options import NixOptions
from closurescan.scanner.scanner import Baseline, Scanner


@dataclass(frozen=True)
class Step:
    """One commit that has been scanned."""

    commit: str
    subject: str
    verdict: Verdict
    reason: str | None
    basis: Basis | None


@dataclass(frozen=True)
class Bisection:
    """Where a verdict has turned."""

    candidates: tuple[Step, ...]  # one commit, or several if some could not be checked
    before: Verdict
    result: PackageResult  # at the earliest commit known to have turned
    steps: tuple[Step, ...]


def bisect(
    target: str,
    checkout: str,
    revisions: tuple[str, str],
    nix: NixOptions,
    options: ScanOptions,
    progress: Progress,
    *,
    is_trusted: bool = False,
) -> Bisection:
    with copies_of(checkout, nix, progress, needs_sandbox=not is_trusted) as copies:
        good, bad = map(copies.repository.commit_of, revisions)
        if good != bad and copies.repository.contains(good, bad):
            raise UsageError(f"--bad {revisions[1]} is older than --good {revisions[0]}: swap them")
        return _Bisector(target, copies, options, progress).run(good, bad)


@dataclass
class _Bisector:
    """Scans commits until the one that turns the verdict is left."""

    target: str
    copies: Copies
    options: ScanOptions
    progress: Progress
    _steps: dict[str, Step] = field(default_factory=dict)
    _worked: dict[str, str] = field(default_factory=dict)  # at the good revision, scanned first

    def run(self, good: str, bad: str) -> Bisection:
        first, result = self._endpoint(good), self._endpoint(bad)
        before, worse = first.verdict, max(first, result, key=lambda each: each.verdict.gravity)
        if before is result.verdict:
            raise UsageError(f"{self.target} is {before} at both revisions, so nothing turned")
        if first.cannot_undo(worse) or result.cannot_undo(worse):
            raise ClosurescanError(
                f"{self.target} is {worse.verdict} when it is run, and at the other revision it can"
                " only be modelled; use --no-run to compare by the model"
            )
        turned_gravity = result.verdict.gravity
        is_as_far = operator.ge if worse is result else operator.le  # It may have got better.
        goods = [good]
        while True:
            suspects = self._suspects(bad, goods)
            commit = next((each for each in suspects if each not in self._steps), None)
            if commit is None:
                found = tuple(self._steps[each] for each in suspects)
                return Bisection(found, before, result, tuple(self._steps.values()))
            here = self._scan(commit)
            if here.basis is None or here.cannot_undo(worse):
                continue
            if is_as_far(here.verdict.gravity, turned_gravity):
                bad, result = commit, here
            else:
                goods.append(commit)

    def _suspects(self, bad: str, goods: list[str]) -> list[str]:
        """List the commits that may be the one, first those that split the rest most evenly."""
        lines = self.copies.repository.git("rev-list", "--bisect-all", bad, "--not", *goods)
        return [line.split()[0] for line in lines.splitlines()]

    def _endpoint(self, commit: str) -> PackageResult:
        result = self._scan(commit, is_trusted=True)
        if result.basis is None:
            raise ClosurescanError(
                f"{self.target} cannot be checked at {commit[:12]}: {result.reason}"
            )
        return result

    def _scan(self, commit: str, *, is_trusted: bool = False) -> PackageResult:
        repository = self.copies.repository
        revision = repository.revision(commit[:12], commit)
        try:
            copy = self.copies.of("head", revision, [self.target], is_trusted=is_trusted)
            self.progress.stage(f"scanning {revision.name}")
            baseline = Baseline(worked=self._worked)
            with Scanner(copy.nix, self.options, self.progress, baseline=baseline) as scanner:
                (result,) = map(copy.moved.back, scanner.scan(copy.targets))
            if not self._steps:
                self._worked = {attribute_of(result.target): result.worked}
        except (UsageError, UnreadableError, NixError) as error:
            if not self._steps:
                kind = UsageError if isinstance(error, UsageError) else UnreadableError
                raise kind(f"at {revision.name}, {error}") from None
            reason = Reason(ReasonKind.EVALUATION_FAILED, str(error))
            result = PackageResult.without_package(self.target, reason)
        subject = repository.git("log", "-1", "--no-show-signature", "--format=%s", commit)
        self._steps[commit] = Step(commit, subject, result.verdict, result.reason, result.basis)
        return replace(result, target=self.target)
