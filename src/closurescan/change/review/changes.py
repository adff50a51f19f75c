"""Which attributes a change has touched, or may have touched without our seeing it."""

import os
import re
from collections.abc import Collection

from closurescan.change.checkout.repository import Revision
from closurescan.change.review.evaluation import NO_PACKAGE, Outcomes
from closurescan.model.paths import StorePath, lies_in
from closurescan.model.results import Reason, ReasonKind
from closurescan.nix.reasons import ABSENT, is_breakage, is_our_limit, lacks_a_file
from closurescan.scanner.sweep.members import Outcome
from closurescan.scanner.targets import Resolved

_PATH = re.compile(r"(?<=')/[^']+(?=')|/[^\s:'\"`\u2019]+")


class Changes:
    """A failure to evaluate that both revisions share may hide a change, or may be none."""

    def __init__(
        self, top: str, head: Revision, files: Collection[str], named: Collection[str]
    ) -> None:
        """Those that the user has `named` one by one must not pass unseen."""
        self._named = set(named)
        self._files = {f"{top}/{file}" for file in files}
        self._absent = [f"{top}/{submodule}" for submodule in head.absent]
        self._top = top

    def between(self, before: Outcomes, after: Outcomes) -> tuple[Outcomes, Outcomes]:
        """Cut the two down to what has to be judged."""
        old, new = Outcomes(), Outcomes()
        known = {_identity(each) for each in before.values() if isinstance(each, Resolved)}
        for name in before | after:
            then, now = before.get(name, ABSENT), after.get(name, ABSENT)
            if isinstance(then, Resolved) or isinstance(now, Resolved):
                is_renamed = (
                    then == ABSENT and isinstance(now, Resolved) and _identity(now) in known
                )
                if is_renamed or is_same(then, now):
                    continue
            elif fails(now) and (name in self._named or self._may_hide_a_change(then, now)):
                # Whatever Nix calls it, it must count as unchecked and not as skipped.
                is_skipped = now.kind is ReasonKind.REFUSED
                now = now._replace(kind=ReasonKind.EVALUATION_FAILED) if is_skipped else now
            else:
                continue
            old |= {name: then} if then != ABSENT else {}
            new |= {name: now} if now != ABSENT else {}
        return old, new

    def _may_hide_a_change(self, then: Reason, now: Reason) -> bool:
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
    if isinstance(outcome, Resolved) or outcome.kind in NO_PACKAGE:
        return False
    return outcome.kind is not ReasonKind.REFUSED or is_breakage(outcome.kind, outcome.text)


def is_same(one: Outcome | None, other: Outcome | None) -> bool:
    if isinstance(one, Resolved) and isinstance(other, Resolved):
        return _identity(one) == _identity(other)
    return one == other


def _identity(resolved: Resolved) -> object:
    return resolved.package.drv_path, resolved.package.outputs


def _without_places(reason: Reason) -> str:
    """A flake's source has another store path at each revision."""
    return re.sub(r"\b[0-9a-z]{32}-", "", reason.text)
