"""One thing that has to be fixed, be it shown by a run, a forecast or a failed evaluation."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TypeVar

from closurescan.closure.runtimes.releases import CXX_RUNTIME, gcc_series, major_release
from closurescan.model.findings import DescribedFailure, Finding
from closurescan.model.forecasts import Basis, ForecastCause, Release
from closurescan.model.loading import Fault, Kind
from closurescan.model.packages import Maintainer
from closurescan.model.paths import former_name_of, name_of, package_name_of, stem_of
from closurescan.model.results import PackageResult
from closurescan.model.runs import attribute_of
from closurescan.model.text import listed

T = TypeVar("T")


@dataclass(frozen=True)
class Culprit:
    """A culprit is something that brings a cause in. It has a target if its attribute is known."""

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
    """A cause is one thing to fix, with the packages that it hurts and those who can mend it."""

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
        if self.example:
            return _title_of(self.example)
        return f"the evaluation of {listed([attribute_of(t) for t in self.targets], 1)}"

    @property
    def ids(self) -> list[str]:
        """Its id, and those under which parts of it may have been claimed, muted or told."""
        return list(dict.fromkeys([self.id, *map(_own_id, self.findings())]))

    def entry_in(self, stored: Mapping[str, T]) -> T | None:
        return next((stored[each] for each in self.ids if each in stored), None)

    @property
    def maintainers(self) -> list[Maintainer]:
        everybody = chain.from_iterable(culprit.maintainers for culprit in self.culprits)
        return list(dict.fromkeys(everybody))

    @property
    def targets(self) -> list[str]:
        """Every package that it hurts, alone or beside another."""
        targets = [package.target for package in self.packages]
        for conflict in self.conflicts:
            targets += conflict.reproduction.between
        return list(dict.fromkeys(targets))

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
        return [finding for finding in package.standing_findings if cause_id(finding) == self.id]

    def pins(self) -> Iterator[ForecastCause]:
        """Yield the pin as each package meets it."""
        for package in self.packages:
            if package.forecast is None:
                continue
            for pin in package.forecast.causes:
                if pin_id(pin) == self.id:
                    yield pin
                    break

    def through(self, culprit: PackageResult) -> "Cause":
        """Cut it down to the failures that one culprit has a share in."""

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
    """Give an id that stays the same wherever the line moves."""
    words = f"forecast {stem_of(pin.name)} {pin.links.partition('.')[0]}"
    return slug(words, f"{words} {pin.library}")


def name_of_pin(pin: ForecastCause) -> str:
    return attribute_of(pin.attribute or stem_of(pin.name))


def library_not_fitted(finding: Finding) -> str | None:
    """Give the package of which the failing code expects another release: its path, or its name."""
    clues = finding.failure.clues
    if clues.fault in (Fault.UNMET_REQUIREMENT, Fault.DUPLICATE):
        return re.sub(r"[_.]", "-", (clues.lacks or "").lower())
    if finding.failure.kind is Kind.IMPORT_ERROR and (clues.other_package or "").startswith("/"):
        return clues.other_package
    return None


def slug(words: str, identity: str) -> str:
    """Make an id that is readable, safe as a file name, and distinct even if the words are not."""
    digest = hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:6]
    return "-".join([*re.findall(r"[a-z0-9]+", words.lower()[:60]), digest])


def _title_of(finding: Finding) -> str:
    failure = finding.failure
    if _is_about_provider(failure):
        origin = major_release(failure.gets_release) or name_of(failure.provider or "")
        return f"{failure.library_file.partition('.so')[0]} from {origin}"
    if other := library_not_fitted(finding):
        return f"a change in {package_name_of(other)}"
    if failure.kind is Kind.BUILD_ERROR:
        return f"the build of {package_name_of(failure.victim or '')}"
    title = failure.kind.replace("-", " ")
    if failure.library_file:
        title += f" {failure.library_file}"
    if where := package_name_of(finding.blame.cause or failure.victim or ""):
        title += f" in {where}"
    return title


def _own_id(finding: Finding) -> str:
    failure = finding.failure
    if _is_about_provider(failure):
        parts = [failure.library_file, _provider_in_id(failure)]
    else:
        where = former_name_of(finding.blame.cause or failure.victim or "")
        parts = [failure.kind, failure.library_file, where]
    words = re.sub(r"\.so[.\d]*", "", " ".join(parts)).replace("++", "xx")
    return slug(words, "\0".join(parts))


def _provider_in_id(failure: DescribedFailure) -> str:
    """Stored ids name a libstdc++ by the last release of GCC that added a version to it."""
    name = name_of(failure.provider or "")
    found = re.match(r"(?:x?gcc|gfortran)-(\d+)\.(\d+)\.", name)
    if found and failure.soname == CXX_RUNTIME:
        gcc = Release("GCC", (int(found[1]), int(found[2])))
        if Release.parse(failure.gets_release) == gcc.major:
            return "GCC " + ".".join(map(str, gcc_series(gcc.number)))
    return failure.gets_release or name


def _is_about_provider(failure: DescribedFailure) -> bool:
    return bool(failure.provider) and failure.kind in (Kind.MISSING_VERSION, Kind.MISSING_SYMBOL)
