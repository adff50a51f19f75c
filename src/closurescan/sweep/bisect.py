"""Finds the commit at which a verdict turned, in a clone of its own."""

import os
import re
import tempfile
from dataclasses import dataclass, replace

from closurescan import process
from closurescan.errors import ClosurescanError, UsageError
from closurescan.model.packages import ScanOptions
from closurescan.model.progress import Progress
from closurescan.model.results import PackageResult, Reason, ReasonKind, Verdict
from closurescan.nix.options import NixOptions
from closurescan.scanner.scanner import Scanner

_GRAVITY = {Verdict.OK: 0, Verdict.AT_RISK: 1, Verdict.BROKEN: 2}
_GIT_TIMEOUT = 3600
_COMMIT = r"[0-9a-f]{40,64}"


@dataclass(frozen=True)
class Step:
    commit: str
    subject: str
    verdict: Verdict
    reason: str | None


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
    top = _git(
        checkout, "rev-parse", "--show-toplevel", failure=f"{checkout} is not a git checkout"
    )
    good, bad = (
        _git(
            top,
            "rev-parse",
            "--verify",
            "--end-of-options",
            f"{revision}^{{commit}}",
            failure=f"{top} has no revision {revision}",
        )
        for revision in revisions
    )
    with tempfile.TemporaryDirectory(prefix="closurescan-bisect-") as scratch:
        # Unlike `git worktree`, a clone writes nothing to the user's repository, even if killed.
        tree = os.path.join(os.path.realpath(scratch), "tree")
        _git(scratch, "clone", "--quiet", "--shared", "--no-checkout", top, tree)
        return _Bisector(target, top, tree, checkout, nix, options, progress).run(good, bad)


class _Bisector:
    def __init__(
        self,
        target: str,
        top: str,
        tree: str,
        checkout: str,
        nix: NixOptions,
        options: ScanOptions,
        progress: Progress,
    ) -> None:
        def moved(path: str) -> str:
            relative = os.path.relpath(os.path.realpath(path), top)
            return path if relative.startswith("..") else os.path.normpath(f"{tree}/{relative}")

        flake, is_flake, attribute = target.rpartition("#")
        self._name, self._tree, self._top = target, tree, top
        self._target = (
            f"{moved(flake if os.path.exists(flake) else checkout)}#{attribute}"
            if is_flake
            else target
        )
        self._nix = replace(
            nix,
            file=moved(nix.file) if nix.file and os.path.exists(nix.file) else nix.file,
            include=(f"nixpkgs={moved(checkout)}", *nix.include),
        )
        self._options, self._progress = options, progress
        self._steps: dict[str, Step] = {}

    def run(self, good: str, bad: str) -> Bisection:
        before, result = self._endpoint(good).verdict, self._endpoint(bad)
        if before is result.verdict:
            raise UsageError(f"{self._name} is {before} at both revisions, so nothing turned")
        direction = 1 if _GRAVITY[result.verdict] > _GRAVITY[before] else -1
        threshold = _GRAVITY[result.verdict] * direction
        said = self._bisect("start", bad, good)
        while not (candidates := _conclusion(said)):
            here = self._scan(_git(self._tree, "rev-parse", "HEAD"))
            if here.verdict not in _GRAVITY:
                said = self._bisect("skip")
            elif _GRAVITY[here.verdict] * direction >= threshold:
                said, result = self._bisect("bad"), here
            else:
                said = self._bisect("good")
        found = tuple(self._steps[commit] for commit in candidates)
        return Bisection(found, before, result, tuple(self._steps.values()))

    def _endpoint(self, commit: str) -> PackageResult:
        _git(self._tree, "checkout", "--quiet", "--detach", commit)
        result = self._scan(commit)
        if result.verdict not in _GRAVITY:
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
        subject = _git(self._tree, "log", "-1", "--format=%s", commit)
        self._steps[commit] = Step(commit, subject, result.verdict, result.reason)
        position = result.position and result.position.replace(self._tree, self._top)
        return replace(result, target=self._name, position=position)

    def _bisect(self, *words: str) -> str:
        done = _run_git(self._tree, "bisect", *words)
        if done.status and not _conclusion(done.stdout):
            raise UsageError(f"git bisect: {' '.join((done.stderr or done.stdout).split())}")
        return done.stdout


def _conclusion(said: str) -> list[str]:
    if first := re.search(rf"(?m)^({_COMMIT}) is the first", said):
        return [first[1]]
    return re.findall(rf"(?m)^{_COMMIT}$", said) if "could be any of" in said else []


def _run_git(folder: str, *arguments: str) -> process.Completed:
    # In a hook or a rebase, these would point git back at the user's repository.
    redirecting = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    env = {k: v for k, v in process.clean_environment().items() if k not in redirecting}
    argv = ["git", "-C", folder, "-c", f"core.hooksPath={os.devnull}", *arguments]
    return process.run(argv, timeout=_GIT_TIMEOUT, env=env | {"LC_ALL": "C"})


def _git(folder: str, *arguments: str, failure: str | None = None) -> str:
    done = _run_git(folder, *arguments)
    if done.status and failure:
        raise UsageError(failure)
    if done.status:
        raise ClosurescanError(f"git {arguments[0]}: {' '.join(done.stderr.split())}")
    return done.stdout.strip()
