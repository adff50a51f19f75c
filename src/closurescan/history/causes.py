"""Findings grouped by what has to be fixed."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from closurescan.diagnosis.fixes import with_fix
from closurescan.model.loading import Kind
from closurescan.model.packages import Maintainer
from closurescan.model.paths import former_name_of, name_of, package_name_of
from closurescan.model.results import CauseKind, Finding, NoteKind, PackageResult, Verdict
from closurescan.model.runs import Run
from closurescan.runtimes.releases import CXX_RUNTIME, gcc_series, major_release


@dataclass(frozen=True)
class Culprit:
    """Something that brings the cause in. It has a target if its attribute is known."""

    path: str
    target: str | None = None
    maintainers: tuple[Maintainer, ...] = ()
    position: str | None = None
    fix: str | None = None

    @property
    def name(self) -> str:
        return package_name_of(self.path)


@dataclass
class Cause:
    id: str  # the same from night to night, and fit for a URL
    example: Finding  # the gravest
    packages: list[PackageResult] = field(default_factory=list)
    conflicts: list[Finding] = field(default_factory=list)
    culprits: list[Culprit] = field(default_factory=list)

    @property
    def title(self) -> str:
        finding = self.example
        library = (finding.soname or "").rpartition("/")[2]
        if _is_about_provider(finding):
            origin = major_release(finding.gets_release) or name_of(finding.provider or "")
            return f"{library.partition('.so')[0]} from {origin}"
        what = str(finding.kind).replace("-", " ")
        where = package_name_of(finding.cause or finding.victim or "")
        return " ".join(filter(None, (what, library, where and f"in {where}")))

    @property
    def maintainers(self) -> list[Maintainer]:
        return list(dict.fromkeys(m for culprit in self.culprits for m in culprit.maintainers))

    @property
    def targets(self) -> list[str]:
        """Every package that it hurts, alone or beside another."""
        siblings = (target for conflict in self.conflicts for target in conflict.between)
        return list(dict.fromkeys([*(package.target for package in self.packages), *siblings]))

    @property
    def is_accepted(self) -> bool:
        return all(finding.accepted for finding in self.findings())

    def findings(self) -> Iterator[Finding]:
        for package in self.packages:
            yield from self.findings_in(package)
        yield from self.conflicts

    def findings_in(self, package: PackageResult) -> list[Finding]:
        return [f for f in package.findings if f.stands and cause_id(f) == self.id]

    def through(self, culprit: PackageResult) -> "Cause":
        """The part of its reach that one culprit has a share in."""

        def is_blamed(finding: Finding) -> bool:
            is_named = finding.cause_attribute == culprit.target
            return is_named or not set(finding.culprits).isdisjoint(culprit.outputs)

        packages = [p for p in self.packages if any(map(is_blamed, self.findings_in(p)))]
        return replace(self, packages=packages, conflicts=list(filter(is_blamed, self.conflicts)))

    def summary(self) -> dict[str, object]:
        return {
            "id": self.id,
            "title": self.title,
            "soname": self.example.soname,
            "provider": self.example.provider,
            "brought_by": self.culprits,
            "maintainers": self.maintainers,
            "packages": [package.target for package in self.packages],
            "conflicts": len(self.conflicts),
        }


def cause_id(finding: Finding) -> str:
    library = (finding.soname or "").rpartition("/")[2]
    if _is_about_provider(finding):
        parts = [library, _dated(finding) or name_of(finding.provider or "")]
    else:
        parts = [finding.kind, library, former_name_of(finding.cause or finding.victim or "")]
    words = re.sub(r"\.so[.\d]*", "", " ".join(parts)).replace("++", "xx")
    return slug(words, "\0".join(parts))


def _dated(finding: Finding) -> str | None:
    """Ids were first made from the release that last added a version, and must stay as they were."""
    found = re.match(r"(?:x?gcc|gfortran)-(\d+)\.(\d+)\.", name_of(finding.provider or ""))
    if found and finding.soname == CXX_RUNTIME and finding.gets_release == f"GCC {found[1]}":
        return "GCC " + ".".join(map(str, gcc_series((int(found[1]), int(found[2])))))
    return finding.gets_release


def slug(words: str, identity: str) -> str:
    """Readable, safe as a file name, and still distinct when the words are not."""
    digest = hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:6]
    return "-".join([*re.findall(r"[a-z0-9]+", words.lower()[:60]), digest])


def _is_about_provider(finding: Finding) -> bool:
    return bool(finding.provider) and finding.kind in (Kind.MISSING_VERSION, Kind.MISSING_SYMBOL)


def causes_of(run: Run) -> list[Cause]:
    """Those that break the most come first. An alias does not count twice."""
    causes: dict[str, Cause] = {}
    packages = [package for package in run.packages if package.alias_of is None]
    gravest_first = sorted(packages, key=lambda package: package.verdict is not Verdict.BROKEN)
    for package in gravest_first:
        for finding in package.findings:
            if finding.stands:
                cause = causes.setdefault(cause_id(finding), Cause(cause_id(finding), finding))
                if not cause.packages or cause.packages[-1] is not package:
                    cause.packages.append(package)
    for finding in run.conflicts:
        causes.setdefault(cause_id(finding), Cause(cause_id(finding), finding)).conflicts.append(
            finding
        )

    by_output = {output: package for package in packages for output in package.outputs}
    stale: dict[str | None, list[PackageResult]] = {}
    for package in packages:
        for note in package.notes:
            is_its_own = any(link.provider == note.path for link in package.links)
            if note.kind is NoteKind.STALE_RUNTIME and is_its_own:
                stale.setdefault(note.path, []).append(package)
    for cause in causes.values():
        linking = (p.outputs[0] for provider in _linked(cause) for p in stale.get(provider, ()))
        cause.culprits = _culprits(cause, linking, by_output)
    return sorted(causes.values(), key=lambda c: (-len(c.packages), -len(c.conflicts), c.id))


def _linked(cause: Cause) -> list[str | None]:
    return list(dict.fromkeys(f.provider for f in cause.findings() if f.is_brought_by_linking))


def _culprits(
    cause: Cause, also_linking: Iterable[str], by_output: dict[str, PackageResult]
) -> list[Culprit]:
    defined = {each.path: each for finding in cause.findings() for each in finding.definitions}
    in_shells = [
        f for f in cause.findings() if f.cause_kind is CauseKind.VARIABLE and f.cause_attribute
    ]
    blamed = (path for f in cause.findings() if f not in in_shells for path in f.culprits)
    culprits: dict[str, Culprit] = {}
    for each in in_shells:
        shell = each.cause_attribute or ""
        culprits[shell] = Culprit(each.cause or "", shell, (), each.cause_position, each.fix)
    for path in (*blamed, *also_linking):
        if package := by_output.get(path):
            culprit = Culprit(path, package.target, package.maintainers, package.position)
        elif found := defined.get(path):
            culprit = Culprit(path, found.attribute, found.maintainers, found.position)
        else:
            culprit = Culprit(path)
        fix = defined[path].fix if path in defined else None
        culprit = replace(culprit, fix=fix or _fix_for(cause.example, path))
        culprits.setdefault(culprit.target or path, culprit)
    reach = Counter(path for finding in cause.findings() for path in finding.culprits)
    return sorted(culprits.values(), key=lambda each: (-reach[each.path], each.name, each.path))


def _fix_for(example: Finding, path: str) -> str | None:
    """Word the example's fix for another package that brings the same library."""
    is_other = example.is_brought_by_linking and path != example.cause
    return with_fix(replace(example, cause=path)).fix if is_other else example.fix
