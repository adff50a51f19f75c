"""For a problem that a change brings: the line of its diff, and a proven patch."""

import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from closurescan.change.checkout.copies import Copy
from closurescan.change.repair.patching import Patcher
from closurescan.change.review.evaluation import Outcomes
from closurescan.change.review.hunks import ChangedFile, Suspicion, culprit_line
from closurescan.closure.runtimes.releases import gcc_of
from closurescan.history.causes import Cause, library_not_fitted
from closurescan.history.pins import lagging_pins, new_pins
from closurescan.model.changes import ChangedLine, Explanation
from closurescan.model.findings import Finding
from closurescan.model.forecasts import ForecastCause, Outlook
from closurescan.model.loading import Kind
from closurescan.model.packages import Package
from closurescan.model.paths import package_name_of, stem_of
from closurescan.model.progress import Progress
from closurescan.model.results import Forecast, ReasonKind
from closurescan.model.runs import Run
from closurescan.nix.command import Nix
from closurescan.nix.installable import Installable
from closurescan.scanner.scanner import Scanner
from closurescan.scanner.sweep.members import packages_among
from closurescan.scanner.targets import Resolved, try_to_evaluate


@dataclass(frozen=True)
class Explainer:
    """Finds the line that brings a problem, and a patch for it."""

    base: Copy
    head: Copy
    scanner: Scanner  # for the head
    files: Sequence[ChangedFile]
    before: Outcomes
    after: Outcomes
    base_run: Run
    progress: Progress

    @cached_property
    def _nix(self) -> Nix:
        return Nix(self.head.nix)

    def explain(self, problem: Cause) -> Explanation:
        self.progress.stage("finding the line of the change that does it")
        if problem.complaint is not None:
            return Explanation(problem.id, self._line_of_complaint(problem))
        subject = self._subject(problem)
        if subject is None or subject.source is None:
            return Explanation(problem.id)
        finding = problem.example
        causes: tuple[ForecastCause, ...] = ()
        if problem.pin or (finding and gcc_of(finding.failure.version or "")):
            causes = self.scanner.forecaster.forecast([subject])[subject.package.target].causes
        pin = _pin_among(causes, problem)
        line = None
        if not (pin and self._may_have_failed_before(subject, pin)):
            about = self._suspicion(subject, finding, pin)
            line = culprit_line(self.files, self.head.moved.tree, about)
        with tempfile.TemporaryDirectory(prefix="closurescan-") as folder:
            patcher = Patcher(self._nix, self.scanner, subject.source, causes, folder)
            if pin:
                patcher.cure_pin(pin, self.progress)
            elif finding:
                patcher.add_dependency(finding)
            # A pin in another repository is not for the author to patch.
            return Explanation(problem.id, line, patcher.diff_within(self.head.moved.tree), pin)

    def _may_have_failed_before(self, subject: Resolved, pin: ForecastCause) -> bool:
        """Whether the base has the same pin, and no binary that would show what came of it."""
        for old in self.base_run.packages:
            if old.target == subject.package.target and old.reason_kind is ReasonKind.NOT_BUILT:
                return not has_news(old.forecast, Forecast(Outlook.EXPOSED, causes=(pin,)))
        return False

    def _suspicion(
        self, subject: Resolved, finding: Finding | None, pin: ForecastCause | None
    ) -> Suspicion:
        positions = [subject.package.position]
        words = []
        if finding:
            positions.insert(0, finding.blame.cause_position)
            words = _names_in(finding)
        if pin:
            words = [stem_of(name) for name in pin.chain]
            is_gone = partial(self._lacks, subject, pin)
            return Suspicion(pin.pin, [pin.position, *positions], words, is_gone)
        if finding and (library := self._bumped(library_not_fitted(finding))):
            is_gone = partial(self._is_as_before, library, lambda package: package.name)
            return Suspicion(None, [library.package.position, *positions], ["version"], is_gone)
        if finding and finding.failure.kind is Kind.MISSING_MODULE and self._lost(subject):
            return Suspicion(None, positions, words, partial(self._has_lost_nothing, subject))
        is_gone = partial(self._is_as_before, subject, lambda package: package.drv_path)
        return Suspicion(None, positions, words, is_gone)

    def _bumped(self, library: str | None) -> Resolved | None:
        """Find the package of that name or path, if the change has given it another version."""
        name = package_name_of(library or "").lower()
        for each in packages_among(self.after.values()):
            old = self._earlier(each)
            is_named = stem_of(each.package.name or "").lower() == name
            if is_named and old and old.name != each.package.name:
                return each
        return None

    def _earlier(self, subject: Resolved) -> Package | None:
        old = self.before.get(subject.package.target)
        return old.package if isinstance(old, Resolved) else None

    def _lost(self, subject: Resolved) -> set[str]:
        """Name the dependencies that it had at the base, and has no longer."""
        old = self._earlier(subject)
        names = set(map(package_name_of, old.dependencies if old else ()))
        return names.difference(map(package_name_of, subject.package.dependencies))

    def _line_of_complaint(self, problem: Cause) -> ChangedLine | None:
        """Find the line that keeps packages from evaluating."""
        known = packages_among(map(self.before.get, problem.targets))
        # The others are likely to depend on the one that has the fewest dependencies.
        subject = min(known, key=lambda each: len(each.package.inputs), default=None)
        if subject is None or subject.source is None:
            return None
        old = subject.source
        source = replace(old, file=self._at_head(old.file), flake=self._at_head(old.flake))
        words = re.findall(r"[\w-]{3,}", problem.complaint or "")
        position = self._at_head(subject.package.position)
        about = Suspicion(None, [position], words, lambda: self._evaluated(source) is not None)
        return culprit_line(self.files, self.head.moved.tree, about)

    def _subject(self, problem: Cause) -> Resolved | None:
        """Choose the package on which to try changes: the cause itself, or else the smallest."""
        cause = problem.example.blame.cause if problem.example else None
        return min(
            packages_among(map(self.after.get, problem.targets)),
            key=lambda each: (cause not in each.package.outputs, len(each.package.inputs)),
            default=None,
        )

    def _lacks(self, subject: Resolved, cause: ForecastCause) -> bool:
        tried = self._evaluated(subject.source)
        if tried is None:  # A package that the change adds is gone with its line.
            return subject.package.target not in self.before
        forecast = self.scanner.forecaster.outlooks([tried])[tried.package.target]
        is_left = any(_is_alike(cause, other) for other in forecast.causes)
        return not is_left and forecast.outlook is not Outlook.UNKNOWN

    def _is_as_before(self, subject: Resolved, aspect: Callable[[Package], object]) -> bool:
        """Whether one aspect of a package evaluates now as it did at the base."""
        old = self._earlier(subject)
        if old is None:
            return False
        tried = self._evaluated(subject.source)
        return tried is not None and aspect(tried.package) == aspect(old)

    def _has_lost_nothing(self, subject: Resolved) -> bool:
        tried = self._evaluated(subject.source)
        if tried is None:
            return False
        return self._lost(subject) <= set(map(package_name_of, tried.package.dependencies))

    def _evaluated(self, source: Installable | None) -> Resolved | None:
        if source is None:
            return None
        return try_to_evaluate(self._nix, source)

    def _at_head(self, path: str | None) -> str | None:
        return path.replace(self.base.moved.tree, self.head.moved.tree) if path else path


def has_news(then: Forecast | None, now: Forecast) -> bool:
    return bool(new_pins(then, now) or lagging_pins(then, now))


def _names_in(finding: Finding) -> list[str]:
    paths = filter(None, (finding.blame.cause, finding.failure.victim))
    return [*map(package_name_of, paths), *(finding.failure.soname or "").split(".")[:1]]


def _pin_among(causes: Sequence[ForecastCause], problem: Cause) -> ForecastCause | None:
    """Pick, of a package's own causes, the one that stands for the problem."""
    matching = []
    if wanted := problem.pin:
        matching += [cause for cause in causes if wanted.pin and cause.pin == wanted.pin]
        matching += [cause for cause in causes if _is_alike(wanted, cause)]
    elif problem.example:
        culprits = set(map(package_name_of, problem.example.culprits))
        matching += [cause for cause in causes if culprits & _stems(cause)]
    return next(iter(matching), None)


def _is_alike(one: ForecastCause, other: ForecastCause) -> bool:
    return one.links == other.links and not _stems(one).isdisjoint(_stems(other))


def _stems(cause: ForecastCause) -> set[str]:
    return set(map(stem_of, cause.members))
