"""Evaluates the reviewed attributes at one revision."""

import re
from collections.abc import Sequence
from functools import partial

from closurescan.checkout.copies import Copy
from closurescan.errors import UnreadableError, UsageError
from closurescan.model.paths import StorePath
from closurescan.model.progress import Progress
from closurescan.model.results import Reason
from closurescan.model.runs import attribute_of
from closurescan.nix.command import Nix, NixError
from closurescan.nix.evaluate import evaluate
from closurescan.nix.installable import Installable
from closurescan.nix.reasons import ABSENT, evaluation_failed, not_a_package
from closurescan.scanner.targets import Resolved
from closurescan.sweep.members import Outcome, evaluate_members, select, select_exactly

Outcomes = dict[str, Outcome]  # by attribute
_A_SET = not_a_package("a set")
_NO_DERIVATION = evaluation_failed("its drvPath is no derivation in the store")


class Evaluator:
    def __init__(self, copy: Copy, nix: Nix, jobs: int | None, progress: Progress) -> None:
        self._copy, self._nix, self._jobs, self._progress = copy, nix, jobs, progress

    def outcomes(self, *, expands_sets: bool) -> Outcomes:
        try:
            outcomes = self._named(expands_sets=expands_sets)
            if not any(isinstance(outcome, Resolved) for outcome in outcomes.values()):
                self._require_root()
        except (NixError, UsageError) as error:
            kind = UsageError if isinstance(error, UsageError) else UnreadableError
            complaint = self._copy.moved.back(str(error))
            raise kind(f"{self._copy.revision.name} does not evaluate: {complaint}") from None
        return {name: self._checked(outcome) for name, outcome in outcomes.items()}

    def require(self, attribute: str) -> None:
        """Raise the error that tells what may have been meant."""
        select(
            self._nix, [t for t in self._copy.targets if attribute_of(t) == attribute], Progress()
        )

    def _named(self, *, expands_sets: bool) -> Outcomes:
        targets = self._copy.targets
        patterns = [target for target in targets if expands_sets and _is_pattern(target)]
        outcomes = self._exactly([target for target in targets if target not in patterns])
        sets = [t for t in targets if expands_sets and outcomes.get(attribute_of(t)) == _A_SET]
        for target in sets:
            del outcomes[attribute_of(target)]
        selected = select(self._nix, [*sets, *patterns], self._progress)
        return outcomes | evaluate_members(
            self._nix, selected, self._jobs, self._progress, attribute_of
        )

    def _exactly(self, targets: Sequence[str]) -> Outcomes:
        """A flake's attribute is looked for where `nix build` looks for it."""
        outcomes = dict.fromkeys(map(attribute_of, targets), ABSENT) | Outcomes()
        is_flake = any("#" in target for target in targets)
        holders = ("packages", "legacyPackages") if is_flake else ()
        for prefix in (*(f"{holder}.{self._nix.system}." for holder in holders), ""):
            missing = (t for t in targets if outcomes[attribute_of(t)] == ABSENT)
            spelled = (t.replace("#", f"#{prefix}", 1) for t in missing if "#" in t or not prefix)
            wanted = select_exactly(self._nix, [t for t in spelled if not re.search(r"#[^.]*$", t)])
            target_of = partial(_attribute_below, prefix)
            outcomes |= evaluate_members(self._nix, wanted, self._jobs, self._progress, target_of)
        return outcomes

    def _require_root(self) -> None:
        for target in self._copy.targets[:1]:
            root = Installable.parse(target, self._nix.options).at()
            if root.flake is None:
                evaluate(self._nix, root, "root: builtins.seq root null")

    def _checked(self, outcome: Outcome) -> Outcome:
        if isinstance(outcome, Reason):
            return outcome._replace(text=self._copy.moved.back(outcome.text))
        # Otherwise a change could have us read a file of its choice as a package.
        path = outcome.package.drv_path or ""
        return outcome if StorePath.containing(path) and path.endswith(".drv") else _NO_DERIVATION


def _attribute_below(prefix: str, target: str) -> str:
    return attribute_of(target).removeprefix(prefix)


def _is_pattern(target: str) -> bool:
    """Whether only a selection can tell which attributes it means."""
    attribute = attribute_of(target)
    is_output = "#" in target and re.fullmatch(
        r"packages|legacyPackages|checks|devShells", attribute
    )
    return not attribute or bool(is_output or re.search(r"[*?\[/]|\A\.|\.nix\Z", attribute))
