"""Compares the pins in two forecasts of one package."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from closurescan.model.forecasts import ForecastCause
from closurescan.model.paths import stem_of
from closurescan.model.results import Forecast


def new_pins(old: Forecast | None, new: Forecast | None) -> list[ForecastCause]:
    """List the pins that a package did not have, or that have moved to an older release."""
    found = []
    for pin, earlier in _with_earlier(old, new):
        for of_member in earlier:
            has_moved = all(pin.release.is_behind(each.release) for each in of_member)
            if not of_member or (pin.is_older and has_moved):
                found.append(pin)
                break
    return found


def lagging_pins(old: Forecast | None, new: Forecast | None) -> list[ForecastCause]:
    """List the pins that a package had already, and from which the set has moved further away."""
    found = []
    for pin, earlier in _with_earlier(old, new):
        set_releases = (each.set_release for each in chain(*earlier))
        if pin.is_older and any(each.is_behind(pin.set_release) for each in set_releases):
            found.append(pin)
    return found


def _with_earlier(
    old: Forecast | None, new: Forecast | None
) -> Iterator[tuple[ForecastCause, list[list[ForecastCause]]]]:
    """Yield each new pin with the old pins of each of its members."""
    if new is None:
        return
    before = defaultdict(list)
    if old:
        for pin in old.causes:
            for member in pin.members:
                before[stem_of(member), pin.library].append(pin)
    for pin in new.causes:
        yield pin, [before[stem_of(member), pin.library] for member in pin.members]
