"""Forecasts grouped by what has to be fixed."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from closurescan.model.forecasts import ForecastCause, Outlook
from closurescan.model.results import PackageResult


@dataclass
class Exposure:
    """One cause, and every package that it exposes."""

    cause: ForecastCause
    packages: list[PackageResult] = field(default_factory=list)
    dependants: int = 0  # those of the packages that are not the cause itself

    def summary(self) -> dict[str, object]:
        described = {name: value for name, value in vars(self.cause).items() if name != "chain"}
        targets = [package.target for package in self.packages]
        return described | {"dependants": self.dependants, "packages": targets}


def exposures_among(packages: Iterable[PackageResult]) -> list[Exposure]:
    """Those with the most dependants come first. An alias does not count twice."""
    exposures: dict[tuple[str, str], Exposure] = {}
    for package in packages:
        for cause in package.forecast.causes if package.forecast and not package.alias_of else ():
            exposure = exposures.setdefault((cause.derivation, cause.links), Exposure(cause))
            exposure.packages.append(package)
            exposure.dependants += len(cause.chain) > 1
    return sorted(exposures.values(), key=lambda e: (-e.dependants, e.cause.name, e.cause.links))


def count_outlooks(packages: Iterable[PackageResult]) -> dict[Outlook, int]:
    counts = Counter(package.forecast.outlook for package in packages if package.forecast)
    return {outlook: counts[outlook] for outlook in Outlook if counts[outlook]}
