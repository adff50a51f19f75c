"""A cause in the paragraphs of a message, with the maintainers whom it pings or only names."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from closurescan.history.causes import Cause
from closurescan.history.grouping import in_one_line
from closurescan.model.findings import Finding, Verdict
from closurescan.model.forecasts import ForecastCause
from closurescan.model.paths import short_position
from closurescan.model.runs import attribute_of
from closurescan.report import wording
from closurescan.report.addresses import Addresses, cause_page
from closurescan.report.forecasts import route_words
from closurescan.report.matrix.messages import Paragraph, Part, code, joined, link, pill
from closurescan.report.matrix.settings import USER, MatrixSettings
from closurescan.report.problems import runtime_words
from closurescan.scanner.diagnosis.fixes import fix_for_pin

# What a room has been told of a package, where that is no verdict.
CONFLICT, EXPOSED, UNEVALUATED = "conflict", "exposed", "unevaluated"


def states_of(cause: Cause) -> dict[str, str]:
    """Say how each attribute is hurt. Findings that have been accepted hurt nobody."""
    if not cause.is_found:
        state = EXPOSED if cause.complaint is None else UNEVALUATED
        return dict.fromkeys(map(attribute_of, cause.targets), state)
    states = {}
    for conflict in cause.conflicts:
        if conflict.reproduction.between and not conflict.accepted:
            states[attribute_of(conflict.reproduction.between[-1])] = CONFLICT
    for package in cause.packages:
        if not all(finding.accepted for finding in cause.findings_in(package)):
            states[attribute_of(package.target)] = package.verdict.value
    return states


def culprit_names(cause: Cause) -> list[str]:
    return [culprit.target or culprit.name for culprit in cause.culprits]


def described(cause: Cause, addresses: Addresses) -> Iterator[Paragraph]:
    if cause.pin:
        yield from _of_pin(cause.pin)
    elif cause.example:
        yield from _of_failure(cause.example)
    else:
        yield ["Nix says: ", in_one_line(cause.complaint or "")]
    if url := addresses.on_site(cause_page(cause.id)):
        yield ["Report: ", link(url)]
    states = states_of(cause)
    for state in (Verdict.BROKEN, Verdict.AT_RISK, EXPOSED, UNEVALUATED):
        if names := [code(name) for name in states if states[name] == state]:
            yield [f"{state.capitalize()}: ", *joined(names)]
    if orders := [
        code(f"import {', '.join(c.reproduction.imports or ())}") for c in cause.conflicts
    ]:
        yield ["Sibling conflicts: ", *joined(orders, 6, "; ")]


def _of_failure(example: Finding) -> Iterator[Paragraph]:
    yield [wording.example_words(example)]
    if example.reproduction.reproducer:
        yield ["Reproduce: ", code(example.reproduction.command or example.reproduction.reproducer)]
    if example.fix:
        yield ["Fix: ", example.fix]


def _of_pin(pin: ForecastCause) -> Iterator[Paragraph]:
    yield [f"It will link {runtime_words(pin)}. Nothing is built, so it may yet work."]
    if position := pin.line_to_change:
        yield ["Pin: " if pin.pin else "Defined at: ", code(short_position(position))]
    if route := route_words(pin):
        yield ["Route: ", route]
    yield ["Fix: ", fix_for_pin(pin)]


@dataclass(frozen=True)
class Pings:
    """The limits and the wishes that bear on pings."""

    settings: MatrixSettings
    quiet_causes: Collection[str] = ()  # claimed or muted
    opted_out: Collection[str] = ()

    def for_cause(self, cause: Cause) -> tuple[list[str], Paragraph]:
        """Return the users to ping, and the paragraph that says who has to fix it."""
        unwilling = {name.lower().lstrip("@") for name in (*self.opted_out, *self.settings.opt_out)}
        is_quiet = any(each in self.quiet_causes for each in cause.ids)
        allowed = 0 if is_quiet else self.settings.max_pings
        pings: list[str] = []
        named: list[Part] = []
        for person in cause.maintainers:
            user = person.matrix or ""
            names = {name.lower().lstrip("@") for name in (user, person.github) if name}
            if user in pings:
                continue
            if USER.fullmatch(user) and not names & unwilling and len(pings) < allowed:
                pings.append(user)
            elif person.github:
                named.append(f"{person.github} (GitHub)")
            else:
                named.append(person.handle.lstrip("@"))
        culprits = joined([code(attribute_of(name)) for name in culprit_names(cause)], 8)
        people = joined([*map(pill, pings), *named], len(pings) + 10) or ["it has no maintainer"]
        return pings, ["To fix: ", *(culprits or ["unknown"]), ". Maintainers: ", *people, "."]
