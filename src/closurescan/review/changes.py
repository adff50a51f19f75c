"""Which attributes a change has touched, or may have touched without our seeing it."""

import os
import re
from collections.abc import Collection

from closurescan.checkout.repository import Revision
from closurescan.model.paths import StorePath, lies_in
from closurescan.model.results import Reason, ReasonKind
from closurescan.nix.reasons import ABSENT, is_breakage, is_our_limit, lacks_a_file
from closurescan.review.evaluation import Outcomes
from closurescan.scanner.targets import Resolved
from closurescan.sweep.members import Outcome

_NO_PACKAGE = (ReasonKind.REMOVED, ReasonKind.NOT_A_PACKAGE)
_PATH = re.compile(r"(?<=')/[^']+(?=')|/[^\s:'\"`\u2019]+")


class Changes:
    """A failure to evaluate that both revisions share may hide a change, or may be none."""

    def __init__(self, top: str, head: Revision, files: Collection[str]) -> None:
        self._files = {f"{top}/{file}" for file in files}
        self._absent = [f"{top}/{submodule}" for submodule in head.absent]
        self._top = top

    def between(self, before: Outcomes, after: Outcomes) -> tuple[Outcomes, Outcomes]:
        """Cut the two down to what has to be judged."""
        old, new = Outcomes(), Outcomes()
        for name in before | after:
            then, now = before.get(name, ABSENT), after.get(name, ABSENT)
            if isinstance(then, Resolved) or isinstance(now, Resolved):
                if is_same(then, now):
                    continue
            elif self._may_hide_a_change(then, now):
                # Whatever Nix calls it, it must count as unchecked and not as skipped.
                is_unknown = now.kind is ReasonKind.NOT_ALLOWED
                now = now if is_unknown else now._replace(kind=ReasonKind.EVALUATION_FAILED)
            else:
                continue
            old |= {name: then} if then != ABSENT else {}
            new |= {name: now} if now != ABSENT else {}
        return old, new

    def _may_hide_a_change(self, then: Reason, now: Reason) -> bool:
        if not fails(now):
            return False
        paths = _PATH.findall(now.text)
        return (
            _without_places(then) != _without_places(now)
            or is_our_limit(now.text)
            or not self._files.isdisjoint(paths)
            or (lacks_a_file(now.text) and any(map(self._may_be_there, paths)))
        )

    def _may_be_there(self, path: str) -> bool:
        """Whether only our copy may lack it: git ignores it, or it is in a flake or a submodule."""
        if not lies_in(path, [self._top]):
            return StorePath.containing(path) is not None or os.path.lexists(path)
        return os.path.lexists(path) or lies_in(path, self._absent)


def fails(outcome: Outcome) -> bool:
    """Whether it would be a package, and nobody has marked it as broken."""
    if isinstance(outcome, Resolved) or outcome.kind in _NO_PACKAGE:
        return False
    return outcome.kind is not ReasonKind.REFUSED or is_breakage(*outcome)


def is_same(one: Outcome | None, other: Outcome | None) -> bool:
    if isinstance(one, Resolved) and isinstance(other, Resolved):
        first, second = one.package, other.package
        return (first.drv_path, first.outputs) == (second.drv_path, second.outputs)
    return one == other


def _without_places(reason: Reason) -> str:
    """A flake's source has another store path at each revision."""
    return re.sub(r"\b[0-9a-z]{32}-", "", reason.text)
