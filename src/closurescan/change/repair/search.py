"""Keeps, of the changes that are tried, those that take a cause out of a package's forecast."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from closurescan.model.changes import Unfixed
from closurescan.model.forecasts import ForecastCause, Outlook
from closurescan.nix.command import Nix
from closurescan.nix.installable import Installable
from closurescan.scanner.forecasting import Forecaster
from closurescan.scanner.targets import Resolved, try_to_evaluate

T = TypeVar("T")


@dataclass
class Search(Generic[T]):
    """Keeps each edit that evaluation shows to cure a cause."""

    nix: Nix
    forecaster: Forecaster
    target_with: Callable[[list[T]], Installable]
    causes: Sequence[ForecastCause]

    def __post_init__(self) -> None:
        self.kept: list[T] = []
        self._left = _keys(self.causes)

    def evaluated(self, *more: T) -> Resolved | None:
        """Evaluate the target with the changes that were kept and with these. None if that fails."""
        return try_to_evaluate(self.nix, self.target_with([*self.kept, *more]))

    def unfixed(self, why_not: Callable[[ForecastCause], str]) -> list[Unfixed]:
        return [
            Unfixed(cause.attribute or cause.name, why_not(cause), cause.line_to_change)
            for cause in self.causes
            if not self._has_cured(cause)
        ]

    def _has_cured(self, cause: ForecastCause) -> bool:
        return self._left.isdisjoint(_keys([cause]))

    def cure(self, cause: ForecastCause, candidates: Iterable[T]) -> None:
        """Keep the first that removes the cause, and brings no other."""
        if self._has_cured(cause):
            return
        for candidate in candidates:
            if tried := self.evaluated(candidate):
                after = self.forecaster.outlooks([tried])[tried.package.target]
                left = _keys(after.causes)
                if left <= self._left - _keys([cause]) and after.outlook is not Outlook.UNKNOWN:
                    self.kept.append(candidate)
                    self._left = left
                    return


def _keys(causes: Iterable[ForecastCause]) -> set[tuple[str, str]]:
    """Identify causes by name and release, since a change moves the paths of derivations."""
    keys: set[tuple[str, str]] = set()
    for cause in causes:
        keys.update((name, cause.links) for name in cause.members)
    return keys
