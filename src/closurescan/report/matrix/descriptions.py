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
from closurescan.report.causes import failing_orders, pin_title, route_words
from closurescan.report.matrix.messages import Paragraph, Part, code, joined, link, pill
from closurescan.report.matrix.settings import USER, MatrixSettings
from closurescan.scanner.diagnosis.fixes import fix_for_pin

# What a room has been told of a package, where that is no verdict.
CONFLICT, EXPOSED, UNEVALUATED = "conflict", "exposed", "unevaluated"


def states_of(cause: Cause) -> dict[str, str]:
    """Say how each attribute is hurt. Findings that have been accepted hurt nobody."""
    if cause.complaint is not None:
        return dict.fromkeys(map(attribute_of, cause.targets), UNEVALUATED)
    if not cause.is_found:
        return dict.fromkeys(map(attribute_of, cause.targets), EXPOSED)
    states = {}
    for conflict in cause.conflicts:
        pair = conflict.reproduction.between
        if pair and not conflict.accepted:
            states[attribute_of(pair[-1])] = CONFLICT
    for package in cause.packages:
        if not all(finding.accepted for finding in cause.findings_in(package)):
            states[attribute_of(package.target)] = package.verdict.value
    return states


def culprit_names(cause: Cause) -> list[str]:
    return [culprit.target or culprit.name for culprit in cause.culprits]


def culprit_list(cause: Cause, most: int) -> list[Part]:
    return joined([code(attribute_of(name)) for name in culprit_names(cause)], most)


def described(cause: Cause, addresses: Addresses) -> Iterator[Paragraph]:
    if cause.pin:
        yield from _of_pin(cause.pin)
    elif cause.example:
        yield from _of_failure(cause.example)
    else:
        yield ["Nix says: ", in_one_line(cause.complaint or "")]
    if url := addresses.on_site(cause_page(cause.id)):
        yield ["Report: ", *link(url)]
    states = states_of(cause)
    for state in (Verdict.BROKEN, Verdict.AT_RISK, EXPOSED, UNEVALUATED):
        if names := [code(name) for name in states if states[name] == state]:
            yield [f"{state.capitalize()}: ", *joined(names)]
    if orders := [code(order) for order in failing_orders(cause)]:
        yield ["Sibling conflicts: ", *joined(orders, 6, "; ")]


def _of_failure(example: Finding) -> Iterator[Paragraph]:
    yield [wording.example_words(example)]
    reproduction = example.reproduction
    if reproduction.reproducer:
        yield ["Reproduce: ", code(reproduction.command or reproduction.reproducer)]
    if example.fix:
        yield ["Fix: ", example.fix]


def _of_pin(pin: ForecastCause) -> Iterator[Paragraph]:
    yield [f"{pin_title(pin)}. Nothing is built, so it may yet work."]
    if pin.pin:
        yield ["Pin: ", code(short_position(pin.pin))]
    elif pin.position:
        yield ["Defined at: ", code(short_position(pin.position))]
    if route := route_words(pin):
        yield ["Route: ", route]
    yield ["Fix: ", fix_for_pin(pin)]


@dataclass(frozen=True)
class Pings:
    """Decides whom a cause pings, from the limits and from people's wishes."""

    settings: MatrixSettings
    quiet_causes: Collection[str] = ()  # claimed or muted
    opted_out: Collection[str] = ()

    def for_cause(self, cause: Cause) -> tuple[list[str], Paragraph]:
        """Return the users to ping, and the paragraph that says who has to fix it."""
        unwilling = {name.lower().lstrip("@") for name in (*self.opted_out, *self.settings.opt_out)}
        is_quiet = any(each in self.quiet_causes for each in cause.ids)
        pings: list[str] = []
        named: list[Part] = []
        for person in cause.maintainers:
            user = person.matrix or ""
            names = {name.lower().lstrip("@") for name in (user, person.github) if name}
            if user in pings:
                continue
            may_ping = not is_quiet and len(pings) < self.settings.max_pings
            if may_ping and USER.fullmatch(user) and not names & unwilling:
                pings.append(user)
            elif person.github:
                named.append(f"{person.github} (GitHub)")
            else:
                named.append(person.handle.lstrip("@"))
        culprits = culprit_list(cause, 8) or ["unknown"]
        people = joined([*map(pill, pings), *named], len(pings) + 10) or ["it has no maintainer"]
        return pings, ["To fix: ", *culprits, ". Maintainers: ", *people, "."]
