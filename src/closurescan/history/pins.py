"""Compares the pins in two forecasts of one package."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from closurescan.model.forecasts import ForecastCause, Outlook, release_number
from closurescan.model.paths import stem_of
from closurescan.model.results import Forecast, PackageResult


def count_outlooks(packages: Iterable[PackageResult]) -> dict[Outlook, int]:
    counts = Counter(package.forecast.outlook for package in packages if package.forecast)
    return {outlook: counts[outlook] for outlook in Outlook if counts[outlook]}


def new_pins(old: Forecast | None, new: Forecast | None) -> list[ForecastCause]:
    """Those that a package did not have, or whose pin has moved to an older release."""
    before = _by_member(old)

    def is_new(cause: ForecastCause, member: str) -> bool:
        earlier = before.get((stem_of(member), cause.library))
        return not earlier or (
            cause.is_older and all(_major(cause.links) < _major(each.links) for each in earlier)
        )

    causes = new.causes if new else ()
    return [cause for cause in causes if any(is_new(cause, name) for name in cause.members)]


def lagging_pins(old: Forecast | None, new: Forecast | None) -> list[ForecastCause]:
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


def with_pins(package: PackageResult, causes: Iterable[ForecastCause]) -> PackageResult:
    forecast = package.forecast and replace(package.forecast, causes=tuple(causes))
    return replace(package, forecast=forecast)


def _by_member(forecast: Forecast | None) -> dict[tuple[str, str], list[ForecastCause]]:
    found: dict[tuple[str, str], list[ForecastCause]] = {}
    for cause in forecast.causes if forecast else ():
        for name in cause.members:
            found.setdefault((stem_of(name), cause.library), []).append(cause)
    return found


def _major(release: str) -> tuple[int, ...]:
    return release_number(release)[: 2 if release.startswith(("glibc", "Python")) else 1]
