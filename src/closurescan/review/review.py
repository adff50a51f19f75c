"""Judges the packages whose derivations a change has touched, each on the best evidence at hand."""

import os
import uuid
from collections.abc import Collection

from closurescan.errors import UnreadableError, UsageError
from closurescan.history.diff import Diff
from closurescan.history.history import now
from closurescan.model.progress import Progress
from closurescan.model.results import ReasonKind
from closurescan.model.runs import Run, RunInfo, attribute_of
from closurescan.nix.command import Nix, NixError
from closurescan.review.revisions import Proposal, Side, sides_of
from closurescan.running.capacity import runs_at_once
from closurescan.scanner.scanner import Scanner
from closurescan.scanner.targets import Resolved
from closurescan.scanner.workers import ProcessWorkers
from closurescan.sweep.members import Members, Outcome, evaluate_members, select
from closurescan.sweep.sweeper import Sweep


def review(change: Proposal, request: Sweep, progress: Progress) -> Diff:
    """Compare two revisions. Nothing is recorded, so no history takes a review for a night."""
    request.nix.require_one_system()
    with sides_of(change, progress.warn) as (base, head):
        before = _evaluate(base, request, progress)
        if not any(isinstance(member, Resolved) for member in before.values()):
            name, reason = next(iter(before.items()))
            raise UnreadableError(
                f"no package evaluates at {base.name}; {name}: {getattr(reason, 'text', '')}"
            )
        after = _evaluate(head, request, progress)
        changed = [name for name in before | after if _differs(before.get(name), after.get(name))]
        if (
            not changed
            and (file := request.nix.file)
            and base.moved.options(request.nix).file == file
        ):
            progress.warn(f"{file} is outside the checkout: it must reach that as <nixpkgs>")
        old = {name: before[name] for name in changed if name in before}
        new = {name: after[name] for name in changed if name in after}
        packages = (member.package for member in old.values() if isinstance(member, Resolved))
        earlier = dict.fromkeys(path for p in packages for path in (*p.outputs, *p.inputs))
        runs = (
            _judge(base, Members(old), request, progress, ()),
            _judge(head, Members(new), request, progress, earlier),
        )
    return Diff(*runs, accepts_forecasts=True)


def _evaluate(side: Side, request: Sweep, progress: Progress) -> dict[str, Outcome]:
    """Evaluate the sets, by attribute."""
    moved = side.moved
    nix = Nix(moved.options(request.nix), may_build=request.options.build)
    root = moved.path(moved.checkout)
    is_flake = (
        not request.nix.file
        and not os.path.exists(f"{root}/default.nix")
        and os.path.exists(f"{root}/flake.nix")
    )
    sets = [
        moved.target(f".#{name}" if is_flake and "#" not in name else name) for name in request.sets
    ]
    try:
        selected = select(nix, sets, progress)
        return evaluate_members(nix, selected, request.jobs, progress, attribute_of)
    except (NixError, UsageError) as error:
        complaint = moved.back(str(error))
        raise type(error)(f"{side.name} does not evaluate: {complaint}") from None


def _differs(old: Outcome | None, new: Outcome | None) -> bool:
    if isinstance(old, Resolved) and isinstance(new, Resolved):
        return (old.package.drv_path, old.package.outputs) != (
            new.package.drv_path,
            new.package.outputs,
        )
    if isinstance(old, Resolved) or isinstance(new, Resolved):
        return True
    has_failed = [
        each is not None and each.kind is ReasonKind.EVALUATION_FAILED for each in (old, new)
    ]
    return has_failed == [False, True]


def _judge(
    side: Side, members: Members, request: Sweep, progress: Progress, earlier: Collection[str]
) -> Run:
    workers = ProcessWorkers(request.jobs or runs_at_once())
    with Scanner(
        side.moved.options(request.nix), request.options, progress, workers, earlier
    ) as scanner:
        packages, conflicts = members.scan(scanner)
    info = RunInfo(
        uid=str(uuid.uuid4()),
        started=now(),
        label=side.name,
        finished=now(),
        revision=side.commit,
        source_root=side.moved.top,
        sets=request.sets,
        configuration=request.configuration,
    )
    accepted = request.suppressions
    run = Run(info, tuple(map(accepted.apply, packages)), tuple(map(accepted.mark, conflicts)))
    return side.moved.back(run)
