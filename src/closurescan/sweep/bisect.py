"""Finds the commit at which a verdict turned, in a clone of its own."""

import re
from dataclasses import dataclass, replace

from closurescan.errors import ClosurescanError, UsageError
from closurescan.model.forecasts import Basis
from closurescan.model.packages import ScanOptions
from closurescan.model.progress import Progress
from closurescan.model.results import PackageResult, Reason, ReasonKind, Verdict
from closurescan.nix.options import NixOptions
from closurescan.scanner.scanner import Scanner
from closurescan.sweep.checkouts import Relocation, clone_of, commit_of, git, run_git, top_of

_COMMIT = r"[0-9a-f]{40,64}"


@dataclass(frozen=True)
class Step:
    commit: str
    subject: str
    verdict: Verdict
    reason: str | None
    basis: Basis | None


@dataclass(frozen=True)
class Bisection:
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
) -> Bisection:
    top = top_of(checkout)
    good, bad = (commit_of(top, revision) for revision in revisions)
    with clone_of(top) as tree:
        return _Bisector(target, Relocation(checkout, top, tree), nix, options, progress).run(
            good, bad
        )


class _Bisector:
    def __init__(
        self,
        target: str,
        moved: Relocation,
        nix: NixOptions,
        options: ScanOptions,
        progress: Progress,
    ) -> None:
        self._name, self._tree, self._moved = target, moved.tree, moved
        self._target, self._nix = moved.target(target), moved.options(nix)
        self._options, self._progress = options, progress
        self._steps: dict[str, Step] = {}

    def run(self, good: str, bad: str) -> Bisection:
        first, result = self._endpoint(good), self._endpoint(bad)
        before, worse = first.verdict, max(first, result, key=lambda each: each.verdict.gravity)
        if before is result.verdict:
            raise UsageError(f"{self._name} is {before} at both revisions, so nothing turned")
        if first.cannot_undo(worse) or result.cannot_undo(worse):
            raise ClosurescanError(
                f"{self._name} is {worse.verdict} when it is run, and at the other revision it can"
                " only be modelled; use --no-run to compare by the model"
            )
        direction = 1 if worse is result else -1
        threshold = result.verdict.gravity * direction
        said = self._bisect("start", bad, good)
        while not (candidates := _conclusion(said)):
            here = self._scan(git(self._tree, "rev-parse", "HEAD"))
            if here.basis is None or here.cannot_undo(worse):
                said = self._bisect("skip")
            elif here.verdict.gravity * direction >= threshold:
                said, result = self._bisect("bad"), here
            else:
                said = self._bisect("good")
        found = tuple(self._steps[commit] for commit in candidates)
        return Bisection(found, before, result, tuple(self._steps.values()))

    def _endpoint(self, commit: str) -> PackageResult:
        git(self._tree, "checkout", "--quiet", "--detach", commit)
        result = self._scan(commit)
        if result.basis is None:
            raise ClosurescanError(
                f"{self._name} cannot be checked at {commit[:12]}: {result.reason}"
            )
        return result

    def _scan(self, commit: str) -> PackageResult:
        self._progress.stage(f"scanning {commit[:12]}")
        try:
            with Scanner(self._nix, self._options, self._progress) as scanner:
                (result,) = scanner.scan([self._target])
        except UsageError as error:
            if not self._steps:
                raise UsageError(f"at {commit[:12]}, {error}") from None
            result = PackageResult.without_package(
                self._name, Reason(ReasonKind.EVALUATION_FAILED, str(error))
            )
        result = self._moved.back(result)
        subject = git(self._tree, "log", "-1", "--format=%s", commit)
        self._steps[commit] = Step(commit, subject, result.verdict, result.reason, result.basis)
        return replace(result, target=self._name)

    def _bisect(self, *words: str) -> str:
        done = run_git(self._tree, "bisect", *words)
        if done.status and not _conclusion(done.stdout):
            raise UsageError(f"git bisect: {' '.join((done.stderr or done.stdout).split())}")
        return done.stdout


def _conclusion(said: str) -> list[str]:
    if first := re.search(rf"(?m)^({_COMMIT}) is the first", said):
        return [first[1]]
    return re.findall(rf"(?m)^{_COMMIT}$", said) if "could be any of" in said else []
