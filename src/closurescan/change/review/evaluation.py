"""Evaluates the reviewed attributes at each revision, and tells which of them a change touches."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from closurescan.change.checkout.copies import Copy
from closurescan.errors import UnreadableError, UsageError
from closurescan.history.sweeper import Sweep
from closurescan.model.paths import StorePath, lies_in
from closurescan.model.progress import Progress
from closurescan.model.results import Reason, ReasonKind
from closurescan.model.runs import attribute_of
from closurescan.nix.command import Nix, NixError
from closurescan.nix.evaluate import FLAKE_SETS, PER_SYSTEM_OUTPUTS, evaluate
from closurescan.nix.installable import Installable
from closurescan.nix.reasons import (
    ABSENT,
    evaluation_failed,
    is_breakage,
    is_our_limit,
    lacks_a_file,
    not_a_package,
)
from closurescan.scanner.sweep.members import (
    Outcome,
    evaluate_members,
    packages_among,
    select,
    select_exactly,
)
from closurescan.scanner.targets import Resolved

Outcomes = dict[str, Outcome]  # by attribute
_FIT_ONE_EVALUATOR = 50  # More are spread over the cores anyway.
_UNHEARD_OF = Reason(ReasonKind.EVALUATION_FAILED, "neither revision has this attribute")
_EMPTIED = Reason(ReasonKind.UNREADABLE, "nothing is left of the set under this name")
A_SET = not_a_package("a set")
_NO_DERIVATION = evaluation_failed("its drvPath is no derivation in the store")
_PATH = re.compile(r"(?<=')/[^']+(?=')|/[^\s:'\"`\u2019]+")


def evaluate_both(
    sides: tuple[Copy, Copy], request: Sweep, progress: Progress, *, is_listed: bool
) -> tuple[Outcomes, Outcomes]:
    """Evaluate both sides. With `is_listed`, a name that neither has is unchecked, and no error."""
    base, head = (
        _Evaluator(side, Nix(side.nix, may_build=request.options.build), request.jobs)
        for side in sides
    )
    if len(sides[0].targets) <= _FIT_ONE_EVALUATOR and request.jobs != 1:
        progress.stage("evaluating both revisions")
        with ThreadPoolExecutor(1) as pool:
            of_base = pool.submit(base.named, Progress())
            after = head.named(Progress())
            before = of_base.result()
    else:
        before, after = base.named(progress), head.named(progress)
    sets = [name for name, outcome in before.items() if outcome == A_SET]
    before, after = base.completed(before, progress), head.completed(after, progress)
    for name in map(attribute_of, sides[0].targets):
        if before.get(name) == after.get(name) == ABSENT:
            if not is_listed:
                head.require(name)
            after[name] = _UNHEARD_OF
        elif name in sets and _is_no_package(after.get(name)):
            after[name] = _EMPTIED
    return before, after


def _is_no_package(outcome: Outcome | None) -> bool:
    kinds = (ReasonKind.REMOVED, ReasonKind.NOT_A_PACKAGE)
    return isinstance(outcome, Reason) and outcome.kind in kinds


class _Evaluator:
    """Evaluates the reviewed attributes at one revision."""

    def __init__(self, copy: Copy, nix: Nix, jobs: int | None) -> None:
        self._copy, self._nix, self._jobs = copy, nix, jobs

    def named(self, progress: Progress) -> Outcomes:
        """Evaluate each target that is one attribute, even if that is a set."""
        with self._explained():
            return self._exactly([t for t in self._copy.targets if not _is_pattern(t)], progress)

    def completed(self, named: Outcomes, progress: Progress) -> Outcomes:
        """Put their members in the place of sets, and add what the patterns select."""
        outcomes = {name: outcome for name, outcome in named.items() if outcome != A_SET}
        with self._explained():
            for target in self._copy.targets:
                if attribute_of(target) in outcomes:
                    continue
                try:
                    selected = select(self._nix, [target], progress)
                except UsageError:  # It may select something at the other revision.
                    outcomes[attribute_of(target)] = ABSENT
                else:
                    outcomes |= evaluate_members(
                        self._nix, selected, self._jobs, progress, attribute_of
                    )
            if not packages_among(outcomes.values()):
                self._require_root()
        return {name: self._checked(outcome) for name, outcome in outcomes.items()}

    def require(self, attribute: str) -> None:
        """Raise the error that tells what may have been meant."""
        targets = [target for target in self._copy.targets if attribute_of(target) == attribute]
        try:
            select(self._nix, targets, Progress())
        except UsageError as error:
            complaint = self._copy.moved.back(str(error))
            raise UsageError(f"{complaint} (--set names what to review)") from None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (NixError, UsageError) as error:
            kind = UsageError if isinstance(error, UsageError) else UnreadableError
            complaint = self._copy.moved.back(str(error))
            raise kind(f"{self._copy.revision.name} does not evaluate: {complaint}") from None

    def _exactly(self, targets: Sequence[str], progress: Progress) -> Outcomes:
        """Evaluate single attributes. Those of a flake are looked for where `nix build` looks."""
        outcomes: Outcomes = dict.fromkeys(map(attribute_of, targets), ABSENT)

        def look_up(wanted: list[str], prefix: str) -> None:
            def target_of(found: str) -> str:
                return attribute_of(found).removeprefix(prefix)

            missing = [each for each in wanted if outcomes[attribute_of(each)] == ABSENT]
            selected = select_exactly(self._nix, [t.replace("#", f"#{prefix}", 1) for t in missing])
            outcomes.update(evaluate_members(self._nix, selected, self._jobs, progress, target_of))

        if in_flakes := [target for target in targets if "#" in target]:
            for output in FLAKE_SETS:
                look_up(in_flakes, f"{output}.{self._nix.system}.")
        # An output of a flake, such as `#checks`, is a member of no set.
        look_up([target for target in targets if not re.search(r"#[^.]*$", target)], "")
        return outcomes

    def _require_root(self) -> None:
        for target in self._copy.targets[:1]:
            root = Installable.parse(target, self._nix.options).at()
            if root.flake is None:
                evaluate(self._nix, root, "root: builtins.seq root null")

    def _checked(self, outcome: Outcome) -> Outcome:
        if isinstance(outcome, Reason):
            text, position = self._copy.moved.back((outcome.text, outcome.position))
            return outcome._replace(text=text, position=position)
        # Otherwise a change could have us read a file of its choice as a package.
        path = outcome.package.drv_path or ""
        if StorePath.containing(path) and path.endswith(".drv"):
            return outcome
        return _NO_DERIVATION


def _is_pattern(target: str) -> bool:
    """Whether only a selection can tell which attributes it means."""
    attribute = attribute_of(target)
    is_output = "#" in target and attribute in PER_SYSTEM_OUTPUTS
    return not attribute or is_output or bool(re.search(r"[*?\[/]|\A\.|\.nix\Z", attribute))


class Changes:
    """Tells which attributes a change touches, also among those that evaluate at neither revision."""

    def __init__(self, head: Copy, files: Collection[str], named: Collection[str]) -> None:
        """An attribute that the user has `named` is judged even if it evaluates at neither revision."""
        self._top = top = head.moved.top
        self._named = set(named)
        self._files = {f"{top}/{file}" for file in files}
        self._absent = [f"{top}/{submodule}" for submodule in head.revision.absent]

    def between(self, before: Outcomes, after: Outcomes) -> tuple[Outcomes, Outcomes]:
        """Return the outcomes that have to be judged, at the base and at the head."""
        old, new = Outcomes(), Outcomes()
        known = set(map(_identity, packages_among(before.values())))
        for name in before | after:
            then, now = before.get(name, ABSENT), after.get(name, ABSENT)
            if isinstance(then, Resolved) or isinstance(now, Resolved):
                is_known = isinstance(now, Resolved) and _identity(now) in known
                is_renamed = then == ABSENT and is_known
                if is_renamed or is_same(then, now):
                    continue
            elif not (fails(now) and (name in self._named or self._may_hide_a_change(then, now))):
                continue
            elif now.kind is ReasonKind.REFUSED:
                # Whatever Nix calls it, it must count as unchecked and not as skipped.
                now = now._replace(kind=ReasonKind.EVALUATION_FAILED)
            if then != ABSENT:
                old[name] = then
            if now != ABSENT:
                new[name] = now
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
    if isinstance(outcome, Resolved) or _is_no_package(outcome):
        return False
    return outcome.kind is not ReasonKind.REFUSED or is_breakage(outcome.kind, outcome.text)


def is_same(one: Outcome | None, other: Outcome | None) -> bool:
    if isinstance(one, Resolved) and isinstance(other, Resolved):
        return _identity(one) == _identity(other)
    return one == other


def _identity(resolved: Resolved) -> object:
    return resolved.package.drv_path, resolved.package.outputs


def _without_places(reason: Reason) -> str:
    """Drop the store hashes from its text, since a flake's source has another at each revision."""
    return re.sub(r"\b[0-9a-z]{32}-", "", reason.text)
