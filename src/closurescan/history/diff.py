"""What changed between two runs, in Hydra's words. A pure function of the two."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

from closurescan.closure.runtimes.releases import major_release
from closurescan.history.causes import Cause, cause_id
from closurescan.history.grouping import causes_of, fails_to_evaluate
from closurescan.history.pins import lagging_pins, new_pins
from closurescan.model.changes import Explanation, Review
from closurescan.model.findings import Finding, Verdict
from closurescan.model.fingerprints import fingerprints_of
from closurescan.model.forecasts import Basis, ForecastCause, Outlook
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
    """Two runs, with the packages of the newer sorted by how they have changed."""

    old: Run | None
    new: Run
    review: Review | None = None  # if the two runs are the sides of a change
    packages: dict[Change, list[PackageResult]] = field(init=False)

    def __post_init__(self) -> None:
        self._before, self._after = _by_attribute(self.old), _by_attribute(self.new)
        self._earlier = {p.target: self._before.get(key) for key, p in self._after.items()}
        self.packages = {change: [] for change in Change}
        self._changes: dict[str, Change] = {}
        for key, package in self._after.items():
            earlier = self._before.get(key)
            change = _change(earlier, package)
            if earlier and self._is_judged(earlier) and is_unchecked(package):
                change = None if self._is_judged(package) else Change.NO_LONGER_CHECKED
            if earlier and earlier.name and fails_to_evaluate(package):
                change = Change.EVALUATION_BROKEN
            if self.review and change is Change.NO_LONGER_CHECKED and _is_marked_broken(package):
                change = Change.MARKED_BROKEN
            if self.review and change is Change.STILL_FAILING and self.new_cause_ids(package):
                change = Change.WORSENED
            if change in _WORSE and all(self.may_be_old(package, f) for f in _gravest(package)):
                change = Change.FIRST_SEEN_BY_RUN
            if change is Change.NO_LONGER_CHECKED and package.blocked_by:
                change = Change.BLOCKED
            for each in filter(None, (change, self._exposure(earlier, package))):
                self.packages[each].append(package)
                self._changes[package.target] = each
        unknown = {
            f"{attribute_of(p.target)}.": p
            for p in self.new.packages
            if not p.outputs and is_unchecked(p)
        }
        for key, package in self._before.items():
            if key in self._after or package.verdict is Verdict.SKIPPED:
                continue
            # The members of a set that no longer evaluates have not been removed.
            name = attribute_of(package.target)
            if its_set := next(
                (p for prefix, p in unknown.items() if name.startswith(prefix)), None
            ):
                lost = replace(
                    its_set,
                    target=package.target,
                    verdict=Verdict.UNKNOWN,
                    maintainers=package.maintainers,
                )
                self._earlier[lost.target] = package
                is_broken = package.name and fails_to_evaluate(its_set)
                change = Change.EVALUATION_BROKEN if is_broken else Change.NO_LONGER_CHECKED
                self.packages[change].append(lost)
            else:
                self.packages[Change.REMOVED].append(package)

    def earlier(self, package: PackageResult) -> PackageResult | None:
        return self._earlier.get(package.target)

    def change_of(self, package: PackageResult) -> Change | None:
        return self._changes.get(package.target)

    def explanation_of(self, problem: str) -> Explanation:
        """An empty one, unless a review has explained the problem."""
        explanations = self.review.explanations if self.review else ()
        return next((it for it in explanations if it.problem == problem), Explanation(problem))

    def is_from_cuda(self, *packages: PackageResult) -> bool:
        """Whether there are any, and a review has taken them all from the CUDA configuration."""
        return bool(packages) and all(package.target in self._from_cuda for package in packages)

    def is_regression(self, package: PackageResult) -> bool:
        return self.change_of(package) in (*_WORSE, Change.NEW) and bool(package.open_findings)

    def new_cause_ids(self, package: PackageResult) -> set[str]:
        old = self.earlier(package)
        had = {cause_id(finding) for finding in (old.findings if old else ()) if finding.stands}
        return set(map(cause_id, package.open_findings)) - had

    def may_be_old(self, package: PackageResult, finding: Finding) -> bool:
        """Whether only a run can show a failure, and the same build had none to go by before.

        A review gives no such benefit of the doubt: it must not pass what may be new.
        """
        old = self.earlier(package)
        if (
            old is None
            or self.review
            or not (package.basis is Basis.RUN or finding.reproduction.part)
        ):
            return False
        was_shallow = old.tried is None or old.tried.quick
        if (
            finding.reproduction.part
            and finding.reproduction.part.is_deep
            and not finding.reproduction.worked_before
        ):
            return was_shallow and old.basis is not None
        was_modelled = old.basis is Basis.MODEL or old.reason_kind is ReasonKind.NOT_FOLLOWED
        was_missed = finding.failure.kind in _SHOWN_BY_RUNS or (
            finding.reproduction.confirmed and not finding.reproduction.plugin
        )
        return was_modelled and bool(was_missed) and old.outputs == package.outputs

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
        known = {finding.fingerprint for finding in self.old.conflicts} if self.old else set()
        return [
            finding for finding in self.new.conflicts if known.isdisjoint(fingerprints_of(finding))
        ]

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

    @property
    def lost(self) -> list[PackageResult]:
        """Those that could be checked before, and cannot now."""
        return [package for change in _LOST for package in self.packages[change]]

    @cached_property
    def unchecked(self) -> list[PackageResult]:
        """The unknown packages, and those that were checked before and are skipped or lost now."""
        unknown = {p.target: p for p in self.new.packages if p.verdict is Verdict.UNKNOWN}
        return list((unknown | {p.target: p for p in self.lost}).values())

    @cached_property
    def foreseen(self) -> list[PackageResult]:
        """Those of the unchecked that have a forecast, and had no more than that before."""
        lost = {package.target for package in self.lost}
        return [p for p in self.unchecked if p.target not in lost and has_only_outlook(p)]

    @cached_property
    def unseen(self) -> list[PackageResult]:
        """The rest of the unchecked."""
        foreseen = {package.target for package in self.foreseen}
        return [package for package in self.unchecked if package.target not in foreseen]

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

    @cached_property
    def changed_and_unchecked(self) -> list[PackageResult]:
        """A sweep has some unknown packages every night. A review must not pass any."""
        # A set whose members are lost is told by them.
        lost = {name for p in self.lost for name in (p.target, p.target.rpartition(".")[0])}
        unknown = self.unchecked if self.review else ()
        unjudged = (p for p in unknown if not self._is_judged(p) and not p.blocked_by)
        return [package for package in unjudged if package.target not in lost]

    @property
    def exit_status(self) -> int:
        clashes = self.review and any(not each.accepted for each in self.new_conflicts)
        worse = (self.packages[each] for each in (Change.EVALUATION_BROKEN, Change.NEWLY_EXPOSED))
        if self.regressions or clashes or any(worse):
            return 1
        return 3 if self.lost or self.changed_and_unchecked or self.compared_nothing else 0

    def new_pins(self, package: PackageResult) -> list[ForecastCause]:
        old = self.earlier(package)
        causes = new_pins(old.forecast if old else None, package.forecast)
        has_findings = package.forecast and package.forecast.findings
        if old is None or has_findings:
            return causes
        return [cause for cause in causes if not self._was_scanned_with(old, cause)]

    def lagging_pins(self, package: PackageResult) -> list[ForecastCause]:
        old, new = self.earlier(package), self.new_pins(package)
        lagging = lagging_pins(old.forecast if old else None, package.forecast)
        return [cause for cause in lagging if cause not in new]

    def _is_judged(self, package: PackageResult) -> bool:
        has_verdict = package.verdict is Verdict.OK or package.verdict.failing
        return has_verdict or (self.review is not None and has_only_outlook(package))

    def _exposure(self, old: PackageResult | None, new: PackageResult) -> Change | None:
        """A package is newly exposed if it had no clash, and has a cause that it did not have."""
        now, then = new.forecast, old.forecast if old and old.is_exposed else None
        had_clash = old and old.verdict.failing and any(f.failure.provider for f in old.findings)
        if not (now and new.is_exposed) or new.verdict.failing or had_clash:
            return None
        is_surer = now.outlook is Outlook.LIKELY and not (then and then.outlook is Outlook.LIKELY)
        known = {finding.fingerprint for finding in old.findings} if old else set()
        if now.findings and all(finding.fingerprint in known for finding in now.findings):
            return None
        # A rehearsal is made of the head alone. What it shows of an old pin, the base had too.
        is_about_old_pins = then and all(finding.failure.provider for finding in now.findings)
        if self.review and is_about_old_pins and old and old.verdict is not Verdict.OK:
            is_surer = is_surer and bool(self.lagging_pins(new))
        if is_surer or self.new_pins(new) or not (then or now.causes):
            return Change.NEWLY_EXPOSED
        return Change.FURTHER_BEHIND if self.lagging_pins(new) else None

    def _was_scanned_with(self, old: PackageResult, cause: ForecastCause) -> bool:
        """Whether binaries showed the same mix before: the same pin, under the same default."""
        culprit = self._before.get(attribute_of(cause.attribute or ""))
        if culprit is None or not old.is_noted_as_mixed:
            return False
        stale = {note.path for note in culprit.notes if note.kind is NoteKind.STALE_RUNTIME}
        pinned = {_series(link.release) for link in culprit.links if link.provider in stale}
        return _series(cause.links) in pinned and _series(cause.set_links) in self._old_releases

    @cached_property
    def _from_cuda(self) -> set[str]:
        return set(self.review.from_cuda if self.review else ())

    @cached_property
    def _old_releases(self) -> set[str]:
        return {_series(link.release) for p in self._before.values() for link in p.links}

    def what_changed(self, cause: Cause) -> list[str]:
        """In those that bring the cause, and in those that it hurts."""
        if not cause.is_found:
            return []
        paths = [*(c.path for c in cause.culprits), *(f.failure.victim for f in cause.findings())]
        packages = (self._by_output.get(path or "") for path in dict.fromkeys(paths))
        sentences = (s for package in packages if package for s in self._relinked(package, cause))
        return list(dict.fromkeys(sentences))

    def _relinked(self, package: PackageResult, cause: Cause) -> list[str]:
        earlier, soname = self.earlier(package), cause.example and cause.example.failure.soname
        if earlier is None or earlier.verdict in (Verdict.UNKNOWN, Verdict.SKIPPED):
            return []
        name, library = package_name_of(package.outputs[0]), (soname or "").partition(".so")[0]
        old = {_origin(link): link for link in earlier.links if link.soname == soname}
        old_needs = [link.needs for link in old.values() if link.needs]
        lacked = {finding.failure.version for finding in cause.findings()}
        sentences = []
        for link in (link for link in package.links if link.soname == soname):
            if _origin(link) not in old:
                was = f" (was {', '.join(old)})" if old else ""
                sentences.append(f"{name} now links {_origin(link)}'s {library}{was}")
            if link.needs in lacked and link.needs and link.needs not in old_needs:
                was = f" (was {old_needs[0]})" if old_needs else ""
                sentences.append(f"{name} now needs {link.needs}{was}")
        return sentences

    @cached_property
    def _by_output(self) -> dict[str, PackageResult]:
        return {path: p for p in self.new.packages if not p.alias_of for path in p.outputs}


def _series(release: str | None) -> str:
    """Derivations say `GCC 11.3.0` where binaries say `GCC 11`."""
    return re.sub(r"\A(GCC \d+)\..*", r"\1", release or "")


def _origin(link: Link) -> str:
    return major_release(link.release) or name_of(link.provider)


def _by_attribute(run: Run | None) -> dict[str, PackageResult]:
    packages = run.packages if run else ()
    counts = Counter(attribute_of(package.target) for package in packages)
    return {
        attribute_of(p.target) if counts[attribute_of(p.target)] == 1 else p.target: p
        for p in packages
    }


def _change(old: PackageResult | None, new: PackageResult) -> Change | None:
    if old is None:
        return None if new.verdict is Verdict.SKIPPED else Change.NEW
    if new.verdict.failing:
        if not old.verdict.failing:
            return Change.NEWLY_FAILING
        worse = (old.verdict, new.verdict) == (Verdict.AT_RISK, Verdict.BROKEN)
        return Change.WORSENED if worse else Change.STILL_FAILING
    if new.cannot_undo(old):
        return Change.NO_LONGER_CHECKED
    if new.verdict is Verdict.OK:
        return Change.NEWLY_FIXED if old.verdict.failing else None
    if old.verdict is Verdict.SKIPPED:
        return None
    if not is_unchecked(new):
        return Change.REMOVED
    return None if old.verdict is Verdict.UNKNOWN else Change.NO_LONGER_CHECKED


def _is_marked_broken(package: PackageResult) -> bool:
    return package.reason_kind is ReasonKind.REFUSED and not fails_to_evaluate(package)


def _gravest(package: PackageResult) -> list[Finding]:
    return [f for f in package.findings if f.stands and f.severity is package.verdict]


def has_only_outlook(package: PackageResult) -> bool:
    is_foreseen = package.forecast is not None and package.forecast.outlook is not Outlook.UNKNOWN
    return (
        is_foreseen
        and package.reason_kind is ReasonKind.NOT_BUILT
        and package.verdict is Verdict.UNKNOWN
    )


def is_unchecked(package: PackageResult) -> bool:
    """It is still there, but nothing is known of how it loads."""
    if package.verdict is Verdict.SKIPPED:
        return package.reason_kind is not ReasonKind.REMOVED
    return package.verdict is Verdict.UNKNOWN


def may_be_worse(package: PackageResult) -> bool:
    """It is at risk on part of the evidence, such as its inputs alone, and may well be broken."""
    return package.verdict is Verdict.AT_RISK and package.reason is not None
