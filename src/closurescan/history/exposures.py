"""Forecasts grouped by what has to be fixed."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from closurescan.history.causes import slug
from closurescan.model.forecasts import ForecastCause, Outlook, release_number
from closurescan.model.paths import stem_of
from closurescan.model.results import Forecast, PackageResult


@dataclass
class Exposure:
    """One cause, and every package that it exposes."""

    cause: ForecastCause
    packages: list[PackageResult] = field(default_factory=list)
    dependants: int = 0  # those of the packages that are not the cause itself
    likely: int = 0  # those of the packages that are likely to have it in their process

    @property
    def id(self) -> str:
        """The same from night to night, wherever the line moves, and fit for a URL."""
        cause = self.cause
        words = f"forecast {stem_of(cause.name)} {cause.links.partition('.')[0]}"
        return slug(words, f"{words} {cause.library}")

    def summary(self) -> dict[str, object]:
        described = {name: value for name, value in vars(self.cause).items() if name != "chain"}
        targets = [package.target for package in self.packages]
        return described | {"dependants": self.dependants, "packages": targets}

    def add(self, package: PackageResult, cause: ForecastCause) -> None:
        shared_by = tuple(sorted({*self.cause.shared_by, *cause.shared_by}))
        self.cause = replace(min(self.cause, cause, key=_likelihood), shared_by=shared_by)
        if not self.packages or self.packages[-1] is not package:
            self.packages.append(package)
            self.dependants += len(cause.chain) > 1
            self.likely += cause.meets is None or cause.meets.is_likely


def exposures_among(packages: Iterable[PackageResult]) -> list[Exposure]:
    """Those that are likely to be met by the most packages come first. An alias counts once."""
    exposures: dict[object, Exposure] = {}
    for package in packages:
        for cause in package.forecast.causes if package.forecast and not package.alias_of else ():
            # One line pins every variant of a package.
            key = (cause.pin, stem_of(cause.name)) if cause.pin else cause.derivation
            exposures.setdefault((key, cause.links), Exposure(cause)).add(package, cause)
    return sorted(
        exposures.values(), key=lambda e: (-e.likely, -e.dependants, e.cause.name, e.cause.links)
    )


def exposures_by_id(packages: Iterable[PackageResult]) -> dict[str, Exposure]:
    """Variants of one package that have no pin in common are one matter for its maintainer."""
    found: dict[str, Exposure] = {}
    for exposure in exposures_among(packages):
        first = found.setdefault(exposure.id, exposure)
        known = {package.target for package in first.packages}
        first.packages += [package for package in exposure.packages if package.target not in known]
    return found


def _likelihood(cause: ForecastCause) -> tuple[int, bool, int]:
    """Prefer a route that matters and that leads somewhere, and then the plainest variant."""
    return cause.rank, len(cause.chain) == 1, len(cause.attribute or "")


def count_outlooks(packages: Iterable[PackageResult]) -> dict[Outlook, int]:
    counts = Counter(package.forecast.outlook for package in packages if package.forecast)
    return {outlook: counts[outlook] for outlook in Outlook if counts[outlook]}


def new_causes(old: Forecast | None, new: Forecast | None) -> list[ForecastCause]:
    """Those that a package did not have, or whose pin has moved to an older release."""
    before = _by_member(old)

    def is_new(cause: ForecastCause, member: str) -> bool:
        earlier = before.get((stem_of(member), cause.library))
        return not earlier or (
            cause.is_older and all(_major(cause.links) < _major(each.links) for each in earlier)
        )

    causes = new.causes if new else ()
    return [cause for cause in causes if any(is_new(cause, name) for name in cause.members)]


def lagging_causes(old: Forecast | None, new: Forecast | None) -> list[ForecastCause]:
    """Those that a package had already, and from which the set has moved further away."""
    before = _by_member(old)
    return [
        cause
        for cause in (new.causes if new else ())
        if cause.is_older
        and any(
            _major(each.set_links) < _major(cause.set_links)
            for name in cause.members
            for each in before.get((stem_of(name), cause.library), ())
        )
    ]


def with_causes(package: PackageResult, causes: Iterable[ForecastCause]) -> PackageResult:
    forecast = package.forecast and replace(package.forecast, causes=tuple(causes))
    return replace(package, forecast=forecast)


def _by_member(forecast: Forecast | None) -> dict[tuple[str, str], list[ForecastCause]]:
    found: dict[tuple[str, str], list[ForecastCause]] = {}
    for cause in forecast.causes if forecast else ():
        for name in cause.members:
            found.setdefault((stem_of(name), cause.library), []).append(cause)
    return found


def _major(release: str) -> tuple[int, ...]:
    return release_number(release)[: 2 if release.startswith("glibc") else 1]
