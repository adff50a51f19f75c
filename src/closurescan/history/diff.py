"""What changed between two runs, in Hydra's words. A pure function of the two."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Flag, StrEnum, auto
from functools import cached_property
from itertools import chain

from closurescan.closure.runtimes.releases import major_release
from closurescan.history.causes import Cause, cause_id
from closurescan.history.grouping import causes_of, fails_to_evaluate
from closurescan.history.pins import lagging_pins, new_pins
from closurescan.model.changes import Explanation, Review
from closurescan.model.findings import Finding, Verdict
from closurescan.model.fingerprints import fingerprints_of
from closurescan.model.forecasts import Basis, ForecastCause, Outlook, Release
from closurescan.model.loading import Kind
from closurescan.model.paths import name_of, package_name_of
from closurescan.model.results import Link, NoteKind, PackageResult, ReasonKind
from closurescan.model.runs import Run, attribute_of


class Change(StrEnum):
    """How a package differs between two runs."""

    NEWLY_FAILING = "newly_failing"
    WORSENED = "worsened"
    EVALUATION_BROKEN = "evaluation_broken"
    FIRST_SEEN_BY_RUN = "first_seen_by_run"
    NEWLY_EXPOSED = "newly_exposed"
    FURTHER_BEHIND = "further_behind"
    NEWLY_FIXED = "newly_fixed"
    STILL_FAILING = "still_failing"
    NEW = "new"
    REMOVED = "removed"
    BLOCKED = "blocked"  # by the failed build of another
    MARKED_BROKEN = "marked_broken"  # only in a review, where the change says so itself
    NO_LONGER_CHECKED = "no_longer_checked"

    @property
    def words(self) -> str:
        return self.replace("_", " ")


class Gap(Flag):
    """How a package of the newer run comes to have no verdict."""

    LOST = auto()  # It could be checked before.
    CHANGED = auto()  # A review cannot tell what its change does to the package.
    STANDING = auto()  # It was no better known before. Every sweep has some.
    FORECAST = auto()  # It is not built, and a forecast says something of it.

    NEW = LOST | CHANGED
    WITHOUT_FORECAST = NEW | STANDING
    ANY = WITHOUT_FORECAST | FORECAST


_WORSE = (Change.NEWLY_FAILING, Change.WORSENED)
_LOST = (Change.EVALUATION_BROKEN, Change.NO_LONGER_CHECKED, Change.BLOCKED)
_SHOWN_BY_RUNS = (Kind.IMPORT_ERROR, Kind.CRASH, Kind.MISSING_MODULE)


@dataclass(frozen=True)
class Coverage:
    """How many packages of the newer run were judged on each kind of evidence."""

    changed: int
    scanned: int
    ran: int  # of those that were scanned
    rehearsed: int
    forecast: int
    unchecked: int


@dataclass
class Diff:
    """A diff sorts the packages of two runs by how they have changed."""

    old: Run | None
    new: Run
    review: Review | None = None  # if the two runs are the sides of a change
    packages: dict[Change, list[PackageResult]] = field(init=False)

    def __post_init__(self) -> None:
        self._before, self._after = _by_attribute(self.old), _by_attribute(self.new)
        self._earlier = {p.target: self._before.get(key) for key, p in self._after.items()}
        self.packages = {change: [] for change in Change}
        self._changes: dict[str, Change] = {}
        for package in self._after.values():
            for change in (self._change_in(package), self._exposure_of(package)):
                if change:
                    self.packages[change].append(package)
                    self._changes[package.target] = change
        self._add_absent_packages()

    def _change_in(self, package: PackageResult) -> Change | None:
        old = self.earlier(package)
        if old is None:
            return None if package.verdict is Verdict.SKIPPED else Change.NEW
        if old.name and fails_to_evaluate(package):
            return Change.EVALUATION_BROKEN
        change = _change_of_verdict(old, package)
        if self._is_judged(old) and is_unchecked(package):
            if self._is_judged(package):
                return None
            change = Change.NO_LONGER_CHECKED
        if change is Change.NO_LONGER_CHECKED:
            if self.review and _is_marked_broken(package):
                return Change.MARKED_BROKEN
            if package.blocked_by:
                return Change.BLOCKED
        if self.review and change is Change.STILL_FAILING and self.new_cause_ids(package):
            change = Change.WORSENED
        if change in _WORSE and all(self.may_be_old(package, f) for f in _gravest(package)):
            return Change.FIRST_SEEN_BY_RUN
        return change

    def _exposure_of(self, package: PackageResult) -> Change | None:
        """A package is newly exposed if it had no clash, and has a cause that it did not have."""
        old, forecast = self.earlier(package), package.forecast
        if forecast is None or not package.is_exposed or package.verdict.failing:
            return None
        if old is None:
            return Change.NEWLY_EXPOSED
        if old.verdict.failing and any(finding.failure.provider for finding in old.findings):
            return None
        rehearsed = {finding.fingerprint for finding in forecast.findings}
        if rehearsed and rehearsed <= {finding.fingerprint for finding in old.findings}:
            return None

        is_lagging = bool(self.lagging_pins(package))
        was_likely = old.forecast is not None and old.forecast.outlook is Outlook.LIKELY
        is_surer = forecast.outlook is Outlook.LIKELY and not was_likely
        # A rehearsal is made of the head alone. What it shows of an old pin, the base had too.
        is_about_old_pins = old.is_exposed and all(f.failure.provider for f in forecast.findings)
        if self.review and is_about_old_pins and old.verdict is not Verdict.OK and not is_lagging:
            is_surer = False
        if is_surer or self.new_pins(package) or not (old.is_exposed or forecast.causes):
            return Change.NEWLY_EXPOSED
        return Change.FURTHER_BEHIND if is_lagging else None

    def _add_absent_packages(self) -> None:
        """A package that the newer run lacks is removed, unless its set no longer evaluates."""
        unevaluated = {
            attribute_of(p.target): p
            for p in self.new.packages
            if not p.outputs and is_unchecked(p)
        }
        for key, old in self._before.items():
            if key in self._after or old.verdict is Verdict.SKIPPED:
                continue
            its_set = _set_holding(attribute_of(old.target), unevaluated)
            if its_set is None:
                self.packages[Change.REMOVED].append(old)
                continue
            lost = replace(
                its_set, target=old.target, verdict=Verdict.UNKNOWN, maintainers=old.maintainers
            )
            self._earlier[lost.target] = old
            if old.name and fails_to_evaluate(its_set):
                self.packages[Change.EVALUATION_BROKEN].append(lost)
            else:
                self.packages[Change.NO_LONGER_CHECKED].append(lost)

    def earlier(self, package: PackageResult) -> PackageResult | None:
        return self._earlier.get(package.target)

    def change_of(self, package: PackageResult) -> Change | None:
        return self._changes.get(package.target)

    def explanation_of(self, problem: str) -> Explanation:
        """Give an empty one, unless a review has explained the problem."""
        if self.review:
            for explanation in self.review.explanations:
                if explanation.problem == problem:
                    return explanation
        return Explanation(problem)

    def is_from_cuda(self, *packages: PackageResult) -> bool:
        """Whether there are any, and a review has taken them all from the CUDA configuration."""
        return bool(packages) and all(package.target in self._from_cuda for package in packages)

    def is_regression(self, package: PackageResult) -> bool:
        return self.change_of(package) in (*_WORSE, Change.NEW) and bool(package.open_findings)

    def new_cause_ids(self, package: PackageResult) -> set[str]:
        ids = set(map(cause_id, package.open_findings))
        if old := self.earlier(package):
            ids.difference_update(map(cause_id, old.standing_findings))
        return ids

    def may_be_old(self, package: PackageResult, finding: Finding) -> bool:
        """Whether only a run can show a failure, and the same build had none to go by before.

        A review gives no such benefit of the doubt: it must not pass what may be new.
        """
        old, reproduction = self.earlier(package), finding.reproduction
        part = reproduction.part
        if old is None or self.review or (part is None and package.basis is not Basis.RUN):
            return False
        if part and part.is_deep and not reproduction.worked_before:
            return old.basis is not None and (old.tried is None or old.tried.quick)
        was_modelled = old.basis is Basis.MODEL or old.reason_kind is ReasonKind.NOT_FOLLOWED
        if not was_modelled or old.outputs != package.outputs:
            return False
        is_from_a_run = reproduction.confirmed is True and not reproduction.plugin
        return is_from_a_run or finding.failure.kind in _SHOWN_BY_RUNS

    @cached_property
    def regressions(self) -> list[PackageResult]:
        return list(filter(self.is_regression, self.new.packages))

    @cached_property
    def causes(self) -> list[Cause]:
        return causes_of(self.new)

    @cached_property
    def found_causes(self) -> list[Cause]:
        return [cause for cause in self.causes if cause.is_found]

    @cached_property
    def new_conflicts(self) -> list[Finding]:
        if self.old is None:
            return list(self.new.conflicts)
        known = {conflict.fingerprint for conflict in self.old.conflicts}
        return [each for each in self.new.conflicts if known.isdisjoint(fingerprints_of(each))]

    @cached_property
    def coverage(self) -> Coverage:
        packages = [
            p
            for p in self.new.packages
            if p.verdict is not Verdict.SKIPPED or self.change_of(p) in _LOST
        ]
        scanned = sum(not is_unchecked(p) for p in packages)
        bases = Counter(p.forecast.basis for p in packages if p.forecast and has_only_outlook(p))
        return Coverage(
            changed=sum(getattr(self.earlier(p), "outputs", None) != p.outputs for p in packages),
            scanned=scanned,
            ran=sum(p.basis is Basis.RUN for p in packages),
            rehearsed=bases[Basis.REHEARSAL],
            forecast=bases[Basis.DERIVATIONS],
            unchecked=len(packages) - scanned - bases.total(),
        )

    def unchecked(self, gaps: Gap = Gap.ANY) -> list[PackageResult]:
        return [package for package, gap in self._gaps if gap in gaps]

    @cached_property
    def _gaps(self) -> list[tuple[PackageResult, Gap]]:
        unknown = {p.target: p for p in self.new.packages if p.verdict is Verdict.UNKNOWN}
        lost = {p.target: p for change in _LOST for p in self.packages[change]}
        lost_sets = {target.rpartition(".")[0] for target in lost}  # Their members stand for them.
        gaps = []
        for target, package in (unknown | lost).items():
            if target in lost:
                gap = Gap.LOST
            elif has_only_outlook(package):
                gap = Gap.FORECAST
            elif self.review and not package.blocked_by and target not in lost_sets:
                gap = Gap.CHANGED
            else:
                gap = Gap.STANDING
            gaps.append((package, gap))
        return gaps

    @property
    def has_new_arguments(self) -> bool:
        return self.old is not None and self.old.arguments_digest != self.new.arguments_digest

    @property
    def has_only_forecasts(self) -> bool:
        return self.compared_nothing and any(map(has_only_outlook, self.new.packages))

    @property
    def compared_nothing(self) -> bool:
        packages = [p for p in self.new.packages if self.change_of(p) is not Change.MARKED_BROKEN]
        return any(map(is_unchecked, packages)) and not any(map(self._is_judged, packages))

    @property
    def exit_status(self) -> int:
        if self.regressions:
            return 1
        if self.packages[Change.EVALUATION_BROKEN] or self.packages[Change.NEWLY_EXPOSED]:
            return 1
        if self.review and any(not conflict.accepted for conflict in self.new_conflicts):
            return 1
        if self.unchecked(Gap.NEW) or self.compared_nothing:
            return 3
        return 0

    def new_pins(self, package: PackageResult) -> list[ForecastCause]:
        old = self.earlier(package)
        if old is None:
            return new_pins(None, package.forecast)
        pins = new_pins(old.forecast, package.forecast)
        if package.forecast and package.forecast.findings:
            return pins
        return [pin for pin in pins if not self._was_scanned_with(old, pin)]

    def lagging_pins(self, package: PackageResult) -> list[ForecastCause]:
        old = self.earlier(package)
        if old is None:
            return []
        new = self.new_pins(package)
        return [pin for pin in lagging_pins(old.forecast, package.forecast) if pin not in new]

    def _is_judged(self, package: PackageResult) -> bool:
        return package.has_verdict or (self.review is not None and has_only_outlook(package))

    def _was_scanned_with(self, old: PackageResult, pin: ForecastCause) -> bool:
        """Whether binaries showed the same mix before: the same pin, under the same default."""
        culprit = self._before.get(attribute_of(pin.attribute or ""))
        if culprit is None or not old.is_noted_as_mixed:
            return False
        stale = {note.path for note in culprit.notes if note.kind is NoteKind.STALE_RUNTIME}
        pinned = _major_releases(link for link in culprit.links if link.provider in stale)
        return pin.release.major in pinned and pin.set_release.major in self._old_releases

    @cached_property
    def _from_cuda(self) -> set[str]:
        return set(self.review.from_cuda if self.review else ())

    @cached_property
    def _old_releases(self) -> set[Release]:
        return _major_releases(chain.from_iterable(p.links for p in self._before.values()))

    def what_changed(self, cause: Cause) -> list[str]:
        """Say what is linked differently in those that bring a cause, and in those that it hurts."""
        if not cause.is_found:
            return []
        paths = [culprit.path for culprit in cause.culprits]
        paths += [finding.failure.victim or "" for finding in cause.findings()]
        sentences: list[str] = []
        for path in dict.fromkeys(paths):
            package = self._by_output.get(path)
            if package and (old := self.earlier(package)) and old.has_verdict:
                sentences += _relinked(old, package, cause)
        return list(dict.fromkeys(sentences))

    @cached_property
    def _by_output(self) -> dict[str, PackageResult]:
        return {path: p for p in self.new.packages if not p.alias_of for path in p.outputs}


def _relinked(old: PackageResult, new: PackageResult, cause: Cause) -> Iterator[str]:
    soname = cause.example.failure.soname if cause.example else None
    name, library = package_name_of(new.outputs[0]), (soname or "").partition(".so")[0]
    old_links = {_origin(link): link for link in old.links if link.soname == soname}
    old_needs = [link.needs for link in old_links.values() if link.needs]
    lacked = {finding.failure.version for finding in cause.findings()}
    for link in new.links:
        if link.soname != soname:
            continue
        if _origin(link) not in old_links:
            yield f"{name} now links {_origin(link)}'s {library}{_was(old_links)}"
        if link.needs and link.needs in lacked and link.needs not in old_needs:
            yield f"{name} now needs {link.needs}{_was(old_needs[:1])}"


def _was(earlier: Collection[str]) -> str:
    return f" (was {', '.join(earlier)})" if earlier else ""


def _major_releases(links: Iterable[Link]) -> set[Release]:
    return {Release.parse(text).major for text in {link.release for link in links}}


def _origin(link: Link) -> str:
    return major_release(link.release) or name_of(link.provider)


def _by_attribute(run: Run | None) -> dict[str, PackageResult]:
    """Where several flakes have the same attribute, each of those goes by its whole target."""
    if run is None:
        return {}
    counts = Counter(attribute_of(package.target) for package in run.packages)
    found = {}
    for package in run.packages:
        attribute = attribute_of(package.target)
        found[attribute if counts[attribute] == 1 else package.target] = package
    return found


def _set_holding(attribute: str, sets: dict[str, PackageResult]) -> PackageResult | None:
    return next((each for name, each in sets.items() if attribute.startswith(f"{name}.")), None)


def _change_of_verdict(old: PackageResult, new: PackageResult) -> Change | None:
    if new.verdict.failing:
        if not old.verdict.failing:
            return Change.NEWLY_FAILING
        if new.verdict.gravity > old.verdict.gravity:
            return Change.WORSENED
        return Change.STILL_FAILING
    if new.cannot_undo(old):
        return Change.NO_LONGER_CHECKED
    if new.verdict is Verdict.OK:
        return Change.NEWLY_FIXED if old.verdict.failing else None
    if old.verdict is Verdict.SKIPPED:
        return None
    if not is_unchecked(new):
        return Change.REMOVED
    return Change.NO_LONGER_CHECKED if old.has_verdict else None


def _is_marked_broken(package: PackageResult) -> bool:
    return package.reason_kind is ReasonKind.REFUSED and not fails_to_evaluate(package)


def _gravest(package: PackageResult) -> list[Finding]:
    return [f for f in package.standing_findings if f.severity is package.verdict]


def has_only_outlook(package: PackageResult) -> bool:
    """Whether it is not built, and a forecast says something of it."""
    if package.forecast is None or package.forecast.outlook is Outlook.UNKNOWN:
        return False
    return package.verdict is Verdict.UNKNOWN and package.reason_kind is ReasonKind.NOT_BUILT


def is_unchecked(package: PackageResult) -> bool:
    """Whether it is still there, but nothing is known of how it loads."""
    if package.verdict is Verdict.SKIPPED:
        return package.reason_kind is not ReasonKind.REMOVED
    return package.verdict is Verdict.UNKNOWN


def may_be_worse(package: PackageResult) -> bool:
    """Whether it is at risk on part of the evidence, such as its inputs alone, and may well be broken."""
    return package.verdict is Verdict.AT_RISK and package.reason is not None
