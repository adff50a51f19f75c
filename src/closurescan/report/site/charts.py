"""The geometry and the words of the site's pictures. The templates draw them."""

from collections.abc import Callable
from typing import NamedTuple

from closurescan.closure.runtimes.releases import major_release
from closurescan.history.timeline import Timeline
from closurescan.model.findings import (
    CauseKind,
    Finding,
    Verdict,
)
from closurescan.model.loading import PYTHONS_OWN, Kind
from closurescan.model.paths import name_of, short
from closurescan.model.runs import RunInfo
from closurescan.report import wording

_NIGHTS_SHOWN = 60
_PLOT_LEFT, _PLOT_WIDTH, _PLOT_BOTTOM, _PLOT_HEIGHT = 36, 380, 110, 100
_BOX_CHARACTERS = 44
_LEGEND: dict[str, str] = {
    Verdict.BROKEN: "broken",
    Verdict.AT_RISK: "at risk",
    Verdict.UNKNOWN: "not checked, and failing before",
    Verdict.OK: "no failure",
    "blank": "no binaries checked",
}


class Bar(NamedTuple):
    style: str  # a verdict, or `blank` for a night that has none
    x: float
    y: float
    width: float
    height: float
    label: str


class Trend(NamedTuple):
    bars: list[Bar]
    highest: int
    first: RunInfo
    last: RunInfo

    @property
    def legend(self) -> dict[str, str]:
        return {
            style: text
            for style, text in _LEGEND.items()
            if any(b.style == style for b in self.bars)
        }


def trend(timeline: Timeline, moment: Callable[[RunInfo], str]) -> Trend:
    nights = timeline.nights[-_NIGHTS_SHOWN:]
    # A failure that could not be checked again has not gone.
    stacks = [
        {verdict: night.counts.get(verdict, 0) for verdict in (Verdict.BROKEN, Verdict.AT_RISK)}
        | {Verdict.UNKNOWN: timeline.unchecked_failures[night.id]}
        for night in nights
    ]
    highest = max(sum(stack.values()) for stack in stacks)
    step = _PLOT_WIDTH / max(len(nights), 7)
    bars = []
    for number, (night, stack) in enumerate(zip(nights[::-1], stacks[::-1], strict=True), 1):
        x, width = round(_PLOT_LEFT + _PLOT_WIDTH - number * step, 1), round(step * 0.8, 1)
        top = float(_PLOT_BOTTOM)
        for verdict, count in (pair for pair in stack.items() if pair[1]):
            height = count / highest * _PLOT_HEIGHT
            top -= height
            label = f"{moment(night)}: {count:,} {_LEGEND[verdict]}"
            bars.append(Bar(verdict, x, round(top, 1), width, round(height, 1), label))
        # These marks lie under the axis, so that nobody reads them as a count.
        if not any(stack.values()):
            style = Verdict.OK if night.counts.get(Verdict.OK) else "blank"
            bars.append(Bar(style, x, top + 1, width, 3, f"{moment(night)}: {_LEGEND[style]}"))
    return Trend(bars, highest, nights[0], nights[-1])


class Box(NamedTuple):
    style: str
    title: str
    detail: str


class Picture(NamedTuple):
    """Top to bottom: who comes first, the library that the process then has, and who fails."""

    first: Box | None
    loads: str
    library: Box
    needs: str
    victim: Box


def picture(finding: Finding) -> Picture | None:
    """None where no library is at fault."""
    if finding.failure.kind in PYTHONS_OWN or not finding.failure.soname:
        return None
    first = None
    if finding.failure.provider and (finding.blame.loaded_by or finding.blame.cause):
        is_file = finding.blame.cause_kind in (CauseKind.PACKAGE, CauseKind.FILE)
        who = (
            wording.package_words(finding.blame.cause) if is_file else wording.cause_words(finding)
        )
        first = _box("first", f"1. {who}", short(finding.blame.loaded_by or ""))
    library = finding.failure.soname
    if finding.failure.provider:
        release = (
            f" ({major_release(finding.failure.gets_release)})"
            if finding.failure.gets_release
            else ""
        )
        middle = _box("library", library + release, name_of(finding.failure.provider))
    else:
        middle = _box("library", library, str(finding.failure.kind).replace("-", " "))
    name = wording.package_words(finding.failure.victim or finding.failure.required_by)
    victim = _box(
        "victim", f"{'2. ' * bool(first)}{name} fails", short(finding.failure.required_by or "")
    )
    wanted = (
        finding.failure.symbol
        if finding.failure.kind is Kind.MISSING_SYMBOL
        else finding.failure.version
    )
    loads = f"loads first ({finding.failure.via})" if finding.failure.via else "loads first"
    return Picture(first, loads, middle, _fitted(f"needs {wanted or 'it'}", 26), victim)


def _box(style: str, title: str, detail: str) -> Box:
    return Box(style, _fitted(title, _BOX_CHARACTERS - 6), _fitted(detail, _BOX_CHARACTERS))


def _fitted(text: str, length: int) -> str:
    """Both ends of a path say more than its middle."""
    return (
        text if len(text) <= length else f"{text[: length // 3]}…{text[length // 3 + 1 - length :]}"
    )
