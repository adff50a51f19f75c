"""One thing that has to be fixed, be it shown by a run, a forecast or a failed evaluation."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

from closurescan.closure.runtimes.releases import CXX_RUNTIME, gcc_series, major_release
from closurescan.model.findings import Finding
from closurescan.model.forecasts import Basis, ForecastCause
from closurescan.model.loading import Fault, Kind
from closurescan.model.packages import Maintainer
from closurescan.model.paths import former_name_of, name_of, package_name_of, stem_of
from closurescan.model.results import PackageResult
from closurescan.model.runs import attribute_of
from closurescan.model.text import listed

T = TypeVar("T")


@dataclass(frozen=True)
class Culprit:
    """Something that brings a cause in. It has a target if its attribute is known."""

    path: str
    target: str | None = None
    maintainers: tuple[Maintainer, ...] = ()
    position: str | None = None
    fix: str | None = None
    patch: str | None = None  # for the top of the tree, and proven by evaluation

    @property
    def name(self) -> str:
        return package_name_of(self.path.removesuffix(".drv"))


@dataclass
class Cause:
    """What reports, diffs and messages are about: the packages that it hurts, and who can mend it."""

    id: str  # the same from night to night, and fit for a URL
    basis: Basis
    packages: list[PackageResult] = field(default_factory=list)
    conflicts: list[Finding] = field(default_factory=list)
    culprits: list[Culprit] = field(default_factory=list)
    example: Finding | None = None  # the gravest, of a scan or a rehearsal
    pin: ForecastCause | None = None  # of a forecast
    complaint: str | None = None  # Nix's, where the packages do not evaluate
    blocks: list[str] = field(default_factory=list)  # targets that cannot be built because of it

    @property
    def is_found(self) -> bool:
        """Whether binaries have shown it."""
        return self.basis in (Basis.RUN, Basis.MODEL)

    @property
    def title(self) -> str:
        if self.pin:
            return f"{name_of_pin(self.pin)} on {self.pin.links}"
        if self.example is None:
            return f"the evaluation of {listed([attribute_of(t) for t in self.targets], 1)}"
        finding = self.example
        library = (finding.failure.soname or "").rpartition("/")[2]
        if _is_about_provider(finding):
            origin = major_release(finding.failure.gets_release) or name_of(
                finding.failure.provider or ""
            )
            return f"{library.partition('.so')[0]} from {origin}"
        if other := library_not_fitted(finding):
            return f"a change in {package_name_of(other)}"
        if finding.failure.kind is Kind.BUILD_ERROR:
            return f"the build of {package_name_of(finding.failure.victim or '')}"
        what = str(finding.failure.kind).replace("-", " ")
        where = package_name_of(finding.blame.cause or finding.failure.victim or "")
        return " ".join(filter(None, (what, library, where and f"in {where}")))

    @property
    def ids(self) -> list[str]:
        """Its id, and those under which parts of it may have been claimed, muted or told."""
        return list(dict.fromkeys([self.id, *map(_own_id, self.findings())]))

    def entry_in(self, stored: Mapping[str, T]) -> T | None:
        return next((stored[each] for each in self.ids if each in stored), None)

    @property
    def maintainers(self) -> list[Maintainer]:
        return list(dict.fromkeys(m for culprit in self.culprits for m in culprit.maintainers))

    @property
    def targets(self) -> list[str]:
        """Every package that it hurts, alone or beside another."""
        siblings = (
            target for conflict in self.conflicts for target in conflict.reproduction.between
        )
        return list(dict.fromkeys([*(package.target for package in self.packages), *siblings]))

    @property
    def dependants(self) -> int:
        """Count the packages that a pin exposes, less the pinned one itself."""
        return sum(len(pin.chain) > 1 for pin in self.pins())

    @property
    def is_accepted(self) -> bool:
        return self.is_found and all(finding.accepted for finding in self.findings())

    def findings(self) -> Iterator[Finding]:
        for package in self.packages:
            yield from self.findings_in(package)
        yield from self.conflicts

    def findings_in(self, package: PackageResult) -> list[Finding]:
        return [f for f in package.findings if f.stands and cause_id(f) == self.id]

    def pins(self) -> Iterator[ForecastCause]:
        """Yield the pin as each package meets it."""
        for package in self.packages:
            pins = package.forecast.causes if package.forecast else ()
            yield from [pin for pin in pins if pin_id(pin) == self.id][:1]

    def through(self, culprit: PackageResult) -> "Cause":
        """The part of its reach that one culprit has a share in."""

        def is_blamed(finding: Finding) -> bool:
            blamed = (*finding.culprits, library_not_fitted(finding))
            is_named = finding.blame.cause_attribute == culprit.target
            return is_named or not set(blamed).isdisjoint(culprit.outputs)

        packages = [p for p in self.packages if any(map(is_blamed, self.findings_in(p)))]
        return replace(self, packages=packages, conflicts=list(filter(is_blamed, self.conflicts)))


def cause_id(finding: Finding) -> str:
    if other := library_not_fitted(finding):
        words = f"change in {package_name_of(other)}"
        return slug(words, words)
    return _own_id(finding)


def pin_id(pin: ForecastCause) -> str:
    """It stays the same wherever the line moves."""
    words = f"forecast {stem_of(pin.name)} {pin.links.partition('.')[0]}"
    return slug(words, f"{words} {pin.library}")


def name_of_pin(pin: ForecastCause) -> str:
    return attribute_of(pin.attribute or stem_of(pin.name))


def library_not_fitted(finding: Finding) -> str | None:
    """Give the package of which the failing code expects another release: its path, or its name."""
    if finding.failure.clues.fault in (Fault.UNMET_REQUIREMENT, Fault.DUPLICATE):
        return re.sub(r"[_.]", "-", (finding.failure.clues.lacks or "").lower())
    other = finding.failure.clues.other_package or ""
    return other if finding.failure.kind is Kind.IMPORT_ERROR and other.startswith("/") else None


def _own_id(finding: Finding) -> str:
    library = (finding.failure.soname or "").rpartition("/")[2]
    if _is_about_provider(finding):
        parts = [library, _dated(finding) or name_of(finding.failure.provider or "")]
    else:
        parts = [
            finding.failure.kind,
            library,
            former_name_of(finding.blame.cause or finding.failure.victim or ""),
        ]
    words = re.sub(r"\.so[.\d]*", "", " ".join(parts)).replace("++", "xx")
    return slug(words, "\0".join(parts))


def _dated(finding: Finding) -> str | None:
    """Ids were first made from the release that last added a version, and must stay as they were."""
    found = re.match(r"(?:x?gcc|gfortran)-(\d+)\.(\d+)\.", name_of(finding.failure.provider or ""))
    if (
        found
        and finding.failure.soname == CXX_RUNTIME
        and finding.failure.gets_release == f"GCC {found[1]}"
    ):
        return "GCC " + ".".join(map(str, gcc_series((int(found[1]), int(found[2])))))
    return finding.failure.gets_release


def slug(words: str, identity: str) -> str:
    """Readable, safe as a file name, and still distinct when the words are not."""
    digest = hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:6]
    return "-".join([*re.findall(r"[a-z0-9]+", words.lower()[:60]), digest])


def _is_about_provider(finding: Finding) -> bool:
    return bool(finding.failure.provider) and finding.failure.kind in (
        Kind.MISSING_VERSION,
        Kind.MISSING_SYMBOL,
    )
