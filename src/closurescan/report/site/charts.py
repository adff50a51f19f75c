"""The geometry and the words of the site's pictures. The templates draw them."""

from collections.abc import Callable
from typing import NamedTuple

from closurescan.closure.runtimes.releases import major_release
from closurescan.history.timeline import Timeline
from closurescan.model.findings import Blame, CauseKind, DescribedFailure, Verdict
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
    """A bar shows how many packages had one verdict on one night."""

    style: str  # a verdict, or `blank` for a night that has none
    x: float
    y: float
    width: float
    height: float
    label: str


class Trend(NamedTuple):
    """The trend stacks the failing packages of each night."""

    bars: list[Bar]
    highest: int
    first: RunInfo
    last: RunInfo

    @property
    def legend(self) -> dict[str, str]:
        drawn = {bar.style for bar in self.bars}
        return {style: text for style, text in _LEGEND.items() if style in drawn}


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
        for verdict, count in stack.items():
            if not count:
                continue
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
    """A box stands for a package or a library in the picture of a failure."""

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


def picture(failure: DescribedFailure, blame: Blame) -> Picture | None:
    """Draw a failure, unless no library is at fault."""
    if failure.kind in PYTHONS_OWN or not failure.soname:
        return None
    first, fails = None, f"{wording.victim_words(failure)} fails"
    if failure.provider and (blame.loaded_by or blame.cause):
        first = _box("first", f"1. {_culprit(blame)}", short(blame.loaded_by or ""))
        fails = f"2. {fails}"
    if failure.provider:
        title = wording.with_aside(failure.soname, major_release(failure.gets_release))
        library = _box("library", title, name_of(failure.provider))
    else:
        library = _box("library", failure.soname, failure.kind.replace("-", " "))
    need = failure.symbol if failure.kind is Kind.MISSING_SYMBOL else failure.version
    return Picture(
        first=first,
        loads=wording.with_aside("loads first", failure.via),
        library=library,
        needs=_fitted(f"needs {need or 'it'}", 26),
        victim=_box("victim", fails, short(failure.required_by or "")),
    )


def _culprit(blame: Blame) -> str | None:
    if blame.cause_kind in (CauseKind.PACKAGE, CauseKind.FILE):
        return wording.package_words(blame.cause)
    return wording.blame_words(blame)


def _box(style: str, title: str, detail: str) -> Box:
    return Box(style, _fitted(title, _BOX_CHARACTERS - 6), _fitted(detail, _BOX_CHARACTERS))


def _fitted(text: str, length: int) -> str:
    """Both ends of a path say more than its middle."""
    if len(text) <= length:
        return text
    return f"{text[: length // 3]}…{text[length // 3 + 1 - length :]}"
