"""What a thread is about: a cause of failures, or a pin that is forecast to bring some."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from closurescan.history.causes import Cause, causes_of
from closurescan.history.exposures import Exposure, exposures_by_id
from closurescan.matrix.messages import Paragraph, code, joined, link
from closurescan.model.packages import Maintainer
from closurescan.model.paths import short_position
from closurescan.model.results import Verdict
from closurescan.model.runs import Run, attribute_of
from closurescan.model.text import counted
from closurescan.report import wording
from closurescan.report.addresses import Addresses, cause_page
from closurescan.report.forecasts import fix_words, route_words
from closurescan.report.problems import name_of_cause, runtime_words
from closurescan.report.runs import reach

CONFLICT, EXPOSED = "conflict", "exposed"


@dataclass(frozen=True)
class Topic:
    id: str
    title: str
    reach: str
    culprits: Sequence[str]  # by target, or else by name
    maintainers: Sequence[Maintainer]
    targets: Sequence[str]
    hurt: dict[str, str]  # by attribute: a verdict, CONFLICT or EXPOSED
    described: Callable[[Addresses], Iterator[Paragraph]]
    cause: Cause | None = None  # None for a forecast


def topics_of(run: Run) -> list[Topic]:
    exposures = exposures_by_id(run.packages).values()
    return [*map(_of_cause, causes_of(run)), *map(_of_exposure, exposures)]


def _of_cause(cause: Cause) -> Topic:
    # Findings that have been accepted hurt nobody.
    conflicts = (c.between[-1] for c in cause.conflicts if c.between and not c.accepted)
    packages = (p for p in cause.packages if not all(f.accepted for f in cause.findings_in(p)))
    hurt = dict.fromkeys(map(attribute_of, conflicts), CONFLICT)
    hurt |= {attribute_of(package.target): package.verdict.value for package in packages}
    culprits = [culprit.target or culprit.name for culprit in cause.culprits]
    who = (culprits, cause.maintainers, cause.targets, hurt)
    return Topic(cause.id, cause.title, reach(cause), *who, partial(_failure, cause), cause)


def _of_exposure(exposure: Exposure) -> Topic:
    cause, targets = exposure.cause, [package.target for package in exposure.packages]
    return Topic(
        exposure.id,
        f"{name_of_cause(cause)} on {cause.links}",
        f"{counted(len(targets), 'package')} by forecast",
        [cause.attribute or cause.name],
        cause.maintainers,
        targets,
        dict.fromkeys(map(attribute_of, targets), EXPOSED),
        partial(_forecast, exposure),
    )


def _failure(cause: Cause, addresses: Addresses) -> Iterator[Paragraph]:
    example = cause.example
    yield [wording.headline(example)]
    if example.reproducer:
        yield ["Reproduce: ", code(example.command or example.reproducer)]
    if example.fix:
        yield ["Fix: ", example.fix]
    if url := addresses.on_site(cause_page(cause.id)):
        yield ["Report: ", link(url)]
    for verdict in (Verdict.BROKEN, Verdict.AT_RISK):
        if names := [code(attribute_of(p.target)) for p in cause.packages if p.verdict is verdict]:
            yield [f"{verdict.capitalize()}: ", *joined(names)]
    if orders := [code(f"import {', '.join(c.imports or ())}") for c in cause.conflicts]:
        yield ["Sibling conflicts: ", *joined(orders, 6, "; ")]


def _forecast(exposure: Exposure, addresses: Addresses) -> Iterator[Paragraph]:
    cause = exposure.cause
    yield [f"It will link {runtime_words(cause)}. Nothing is built, so it may yet work."]
    if position := cause.line_to_change:
        yield ["Pin: " if cause.pin else "Defined at: ", code(short_position(position))]
    if route := route_words(cause):
        yield ["Route: ", route]
    yield ["Fix: ", fix_words(cause)]
    if url := addresses.on_site(cause_page(exposure.id)):
        yield ["Report: ", link(url)]
    yield ["Exposed: ", *joined([code(attribute_of(p.target)) for p in exposure.packages])]
