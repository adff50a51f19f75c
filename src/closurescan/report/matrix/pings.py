"""Decides which maintainers a message pings, and which it only names."""

from collections.abc import Collection
from dataclasses import dataclass

from closurescan.history.causes import Cause
from closurescan.model.runs import attribute_of
from closurescan.report.matrix.descriptions import culprit_names
from closurescan.report.matrix.messages import Paragraph, Part, code, joined, pill
from closurescan.report.matrix.settings import USER, MatrixSettings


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
