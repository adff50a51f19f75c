"""The two sides of a review, each as a tree of files."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from closurescan.errors import UsageError
from closurescan.sweep.checkouts import Relocation, clone_of, commit_of, git, run_git, top_of


@dataclass(frozen=True)
class Proposal:
    """As the user names it. With no head, the working tree is reviewed."""

    checkout: str
    base: str | None
    head: str | None = None
    pull_request: int | None = None


class Side(NamedTuple):
    name: str
    commit: str | None
    moved: Relocation


@contextmanager
def sides_of(change: Proposal, warn: Callable[[str], None]) -> Iterator[tuple[Side, Side]]:
    top = top_of(change.checkout)
    base_name, is_range, rest = (change.base or "").partition("..")
    if is_range and change.head:
        raise UsageError("give BASE..HEAD or BASE HEAD, not both")
    head_name = (rest.removeprefix(".") or "HEAD") if is_range else change.head
    base = commit_of(top, base_name or "HEAD") if change.base else None
    head = commit_of(top, head_name) if head_name else None
    if base and head and rest.startswith("."):
        base = git(top, "merge-base", base, head)
    has_set = any(os.path.exists(f"{change.checkout}/{n}.nix") for n in ("default", "flake"))
    checkout = change.checkout if has_set else top
    with ExitStack() as clones:
        base_tree = clones.enter_context(clone_of(top))
        head_tree = clones.enter_context(clone_of(top)) if head or change.pull_request else top
        if change.pull_request:
            head_name = f"#{change.pull_request}"
            head, base = _fetch(top, head_tree, change.pull_request, base)
            git(base_tree, "fetch", "--quiet", head_tree, "HEAD")
        for tree, commit in ((base_tree, base), (head_tree, head)):
            if commit:
                git(tree, "checkout", "--quiet", "--detach", commit)
        yield (
            Side(base_name or (base or "")[:12], base, Relocation(checkout, top, base_tree)),
            Side(head_name or "the working tree", head, Relocation(checkout, top, head_tree)),
        )
    is_behind = (
        base and run_git(top, "merge-base", "--is-ancestor", base, head or "HEAD").status == 1
    )
    if is_behind and not change.pull_request:
        warn(
            f"the change lacks commits of {base_name}, and is blamed for what they mend;"
            f" {base_name}...{head_name or 'HEAD'} starts from where the two part"
        )


def _fetch(top: str, clone: str, number: int, base: str | None) -> tuple[str, str]:
    """Fetch a pull request into our clone. Returns its head, and the commit that it starts from."""
    remotes = git(top, "remote").split()
    remote = next((name for name in ("upstream", "origin", *remotes) if name in remotes), None)
    if remote is None:
        raise UsageError(f"{top} has no remote to fetch a pull request from")
    url = git(top, "remote", "get-url", remote)
    url = os.path.join(top, url) if os.path.exists(os.path.join(top, url)) else url

    def fetched(reference: str) -> str | None:
        done = run_git(clone, "fetch", "--quiet", "--end-of-options", url, reference)
        return None if done.status else git(clone, "rev-parse", "FETCH_HEAD")

    head = fetched(f"refs/pull/{number}/head")
    if head is None:
        raise UsageError(f"cannot fetch pull request {number} from {remote}")
    # GitHub's trial merge tells the branch that it is for, which need not be the default one.
    merge = None if base else fetched(f"refs/pull/{number}/merge")
    target = base or (f"{merge}^1" if merge else fetched("HEAD"))
    git(clone, "checkout", "--quiet", "--detach", head)
    return head, git(clone, "merge-base", target or "", head)
