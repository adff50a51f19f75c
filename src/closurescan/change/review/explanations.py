"""For a problem that a change brings: the line of its diff, and a proven patch."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from closurescan.change.repair.patching import Patcher
from closurescan.change.review.hunks import ChangedFile, Suspicion, culprit_line
from closurescan.closure.runtimes.releases import gcc_of
from closurescan.errors import ClosurescanError
from closurescan.history.causes import Cause
from closurescan.model.changes import Explanation
from closurescan.model.findings import Finding
from closurescan.model.forecasts import ForecastCause, Outlook
from closurescan.model.paths import package_name_of, stem_of
from closurescan.model.progress import Progress
from closurescan.nix.command import Nix
from closurescan.nix.evaluate import evaluate_package
from closurescan.nix.installable import Installable
from closurescan.scanner.scanner import Scanner
from closurescan.scanner.sweep.members import Outcome
from closurescan.scanner.targets import Resolved


@dataclass(frozen=True)
class Explainer:
    """Finds the line that brings a problem, and a patch for it."""

    nix: Nix  # for the head's copy, as is the scanner
    scanner: Scanner
    trees: tuple[str, str]  # the copies of the base and the head
    files: Sequence[ChangedFile]
    before: Mapping[str, Outcome]
    after: Mapping[str, Outcome]
    progress: Progress

    def explain(self, problem: Cause) -> Explanation:
        self.progress.stage("finding the line of the change that does it")
        if problem.complaint is not None:
            return self._of_complaint(problem)
        subject = self._subject(problem)
        if subject is None or subject.source is None:
            return Explanation(problem.id)
        finding, package = problem.example, subject.package
        is_clash = problem.pin or (finding and gcc_of(finding.failure.version or ""))
        causes: tuple[ForecastCause, ...] = ()
        if is_clash:
            causes = self.scanner.forecaster.forecast([subject])[subject.package.target].causes
        pin = _pin_among(causes, problem)
        blamed = finding.blame.cause_position if finding else None
        places = (pin.position if pin else None, blamed, package.position)
        about = Suspicion(
            pin.pin if pin else None,
            list(filter(None, places)),
            [*map(stem_of, pin.chain)] if pin else _names_in(finding),
            partial(self._lacks, subject, pin) if pin else partial(self._is_as_before, subject),
        )
        line = culprit_line(self.files, self.trees[1], about)
        with tempfile.TemporaryDirectory(prefix="closurescan-") as folder:
            patcher = Patcher(self.nix, self.scanner, subject.source, causes, folder)
            if pin:
                patcher.cure_pin(pin, self.progress)
            elif finding:
                patcher.add_dependency(finding)
            patch = patcher.diff(self.trees[1])[0] if patcher.patched else None
        # A pin in another repository is not for the author to patch.
        is_theirs = patch and not re.search(r"(?m)^--- a/\.\./", patch)
        return Explanation(problem.id, line, patch if is_theirs else None, pin)

    def _of_complaint(self, problem: Cause) -> Explanation:
        earlier = (self.before.get(target) for target in problem.targets)
        known = [each for each in earlier if isinstance(each, Resolved)]
        # The others are likely to depend on the one that has the fewest dependencies.
        subject = min(known, key=lambda each: len(each.package.inputs), default=None)
        if subject is None or subject.source is None:
            return Explanation(problem.id)
        source = self._at_head(subject.source)
        words = re.findall(r"[\w-]{3,}", problem.complaint or "")
        position = (subject.package.position or "").replace(*self.trees)
        about = Suspicion(None, [position], words, lambda: self._evaluated(source) is not None)
        return Explanation(problem.id, culprit_line(self.files, self.trees[1], about))

    def _subject(self, problem: Cause) -> Resolved | None:
        """The package on which to try changes: the cause itself, or else the smallest."""
        found = (self.after.get(target) for target in problem.targets)
        packages = [each for each in found if isinstance(each, Resolved)]
        cause = problem.example.blame.cause if problem.example else None
        return min(
            packages,
            key=lambda each: (cause not in each.package.outputs, len(each.package.inputs)),
            default=None,
        )

    def _lacks(self, subject: Resolved, cause: ForecastCause) -> bool:
        tried = subject.source and self._evaluated(subject.source)
        if not tried:  # A package that the change adds is gone with its line.
            return subject.package.target not in self.before
        forecast = self.scanner.forecaster.outlooks([tried])[tried.package.target]
        is_left = any(_is_alike(cause, other) for other in forecast.causes)
        return not is_left and forecast.outlook is not Outlook.UNKNOWN

    def _is_as_before(self, subject: Resolved) -> bool:
        old = self.before.get(subject.package.target)
        tried = subject.source and self._evaluated(subject.source)
        return bool(
            tried and isinstance(old, Resolved) and tried.package.drv_path == old.package.drv_path
        )

    def _evaluated(self, source: Installable) -> Resolved | None:
        try:
            return Resolved(evaluate_package(self.nix, source)[1], source)
        except ClosurescanError:
            return None

    def _at_head(self, source: Installable) -> Installable:
        file, flake = (each and each.replace(*self.trees) for each in (source.file, source.flake))
        return replace(source, file=file, flake=flake)


def _names_in(finding: Finding | None) -> list[str]:
    if finding is None:
        return []
    paths = filter(None, (finding.blame.cause, finding.failure.victim))
    return [*map(package_name_of, paths), *(finding.failure.soname or "").split(".")[:1]]


def _pin_among(causes: Sequence[ForecastCause], problem: Cause) -> ForecastCause | None:
    if wanted := problem.pin:
        same_line = (cause for cause in causes if wanted.pin and cause.pin == wanted.pin)
        return next(same_line, None) or next((c for c in causes if _is_alike(wanted, c)), None)
    culprits = set(map(package_name_of, problem.example.culprits if problem.example else ()))
    return next((c for c in causes if not culprits.isdisjoint(map(stem_of, c.members))), None)


def _is_alike(one: ForecastCause, other: ForecastCause) -> bool:
    names = set(map(stem_of, one.members))
    return one.links == other.links and not names.isdisjoint(map(stem_of, other.members))
