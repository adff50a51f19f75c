"""What a scanner may know of another revision of its packages."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from closurescan.model.results import Forecast

if TYPE_CHECKING:
    from closurescan.forecast.graph import DerivationGraph


@dataclass(frozen=True)
class Baseline:
    """What is known of an earlier revision or night."""

    outputs: Collection[str] = ()  # on which to rehearse what is not built
    derivations: "DerivationGraph | None" = None  # that have been read already
    # Finding a pin takes several evaluations, which only a target's news is worth.
    is_news: Callable[[str, Forecast], bool] = lambda _target, _forecast: True
    worked: Mapping[str, str] = field(default_factory=dict)  # as in a result, by attribute
