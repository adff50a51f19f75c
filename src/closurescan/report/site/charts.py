"""The geometry and the words of the site's pictures. The templates draw them."""

from typing import NamedTuple

from closurescan.history.timeline import Timeline
from closurescan.model.loading import Kind
from closurescan.model.paths import name_of, short
from closurescan.model.results import CauseKind, Finding, Verdict
from closurescan.model.runs import RunInfo
from closurescan.report import wording
from closurescan.runtimes.releases import major_release

_NIGHTS_SHOWN = 60
_PLOT_LEFT, _PLOT_WIDTH, _PLOT_BOTTOM, _PLOT_HEIGHT = 36, 380, 110, 100
_BOX_CHARACTERS = 44


class Bar(NamedTuple):
    verdict: Verdict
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


def trend(timeline: Timeline) -> Trend:
    nights = timeline.nights[-_NIGHTS_SHOWN:]
    # A failure that could not be checked again has not gone.
    stacks = [
        {verdict: night.counts.get(verdict, 0) for verdict in (Verdict.BROKEN, Verdict.AT_RISK)}
        | {Verdict.UNKNOWN: timeline.unchecked_failures[night.id]}
        for night in nights
    ]
    highest = max(1, *(sum(stack.values()) for stack in stacks))
    step = _PLOT_WIDTH / max(len(nights), 7)
    bars = []
    for number, (night, stack) in enumerate(zip(nights[::-1], stacks[::-1], strict=True), 1):
        x, top = _PLOT_LEFT + _PLOT_WIDTH - number * step, float(_PLOT_BOTTOM)
        heights = {v: count / highest * _PLOT_HEIGHT for v, count in stack.items() if count}
        # A night that checked nothing must not look like one on which all was mended.
        quiet = (
            {Verdict.OK: 3.0}
            if night.counts.get(Verdict.OK)
            else {Verdict.UNKNOWN: float(_PLOT_HEIGHT)}
        )
        for verdict, height in (heights or quiet).items():
            top -= height
            label = f"{night.name}: {night.counts.get(verdict, 0):,} {verdict}"
            if verdict is Verdict.UNKNOWN and heights:
                label = f"{night.name}: {stack[verdict]:,} not checked, and failing before"
            bars.append(
                Bar(
                    verdict,
                    round(x, 1),
                    round(top, 1),
                    round(step * 0.8, 1),
                    round(height, 1),
                    label,
                )
            )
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


def picture(finding: Finding) -> Picture:
    first = None
    if finding.provider and (finding.loaded_by or finding.cause):
        is_file = finding.cause_kind in (CauseKind.PACKAGE, CauseKind.FILE)
        who = wording.package_words(finding.cause) if is_file else wording.cause_words(finding)
        first = _box("first", f"1. {who}", short(finding.loaded_by or ""))
    library = finding.soname or "the library"
    if finding.provider:
        release = f" ({major_release(finding.gets_release)})" if finding.gets_release else ""
        middle = _box("library", library + release, name_of(finding.provider))
    else:
        middle = _box("library", library, str(finding.kind).replace("-", " "))
    name = wording.package_words(finding.victim or finding.required_by)
    victim = _box("victim", f"{'2. ' * bool(first)}{name} fails", short(finding.required_by or ""))
    wanted = finding.symbol if finding.kind is Kind.MISSING_SYMBOL else finding.version
    loads = f"loads first ({finding.via})" if finding.via else "loads first"
    return Picture(first, loads, middle, _fitted(f"needs {wanted or 'it'}", 26), victim)


def _box(style: str, title: str, detail: str) -> Box:
    return Box(style, _fitted(title, _BOX_CHARACTERS - 6), _fitted(detail, _BOX_CHARACTERS))


def _fitted(text: str, length: int) -> str:
    """Both ends of a path say more than its middle."""
    return (
        text if len(text) <= length else f"{text[: length // 3]}…{text[length // 3 + 1 - length :]}"
    )
