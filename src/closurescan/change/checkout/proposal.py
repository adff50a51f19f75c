"""Which two revisions a review compares."""

from dataclasses import dataclass

from closurescan.change.checkout.repository import Repository, Revision
from closurescan.errors import ClosurescanError, UnreadableError, UsageError
from closurescan.model.progress import Progress

_BRANCHES = "refs/heads/"


@dataclass(frozen=True)
class Proposal:
    """A change, as the user names it. With no head, the working tree is reviewed."""

    checkout: str
    base: str | None
    head: str | None = None
    pull_request: int | None = None


def revisions_of(
    change: Proposal, repository: Repository, progress: Progress, *, with_untracked: bool
) -> tuple[Revision, Revision]:
    if change.pull_request:
        progress.stage(f"fetching pull request {change.pull_request}")
        base, head = _PullRequest(repository, change.pull_request).revisions(change.base)
    else:
        progress.stage("finding the change")
        base, head = _named(change, repository, with_untracked=with_untracked)
    for path in {*base.absent, *head.absent}:
        if base.absent.get(path) != head.absent.get(path):
            raise UnreadableError(
                f"the change moves the submodule {path}, whose files are not at hand:"
                " run `git submodule update --init` in the checkout"
            )
    return base, head


def _named(
    change: Proposal, repository: Repository, *, with_untracked: bool
) -> tuple[Revision, Revision]:
    base_name, is_range, rest = (change.base or "").partition("..")
    if is_range and change.head:
        raise UsageError("give BASE..HEAD or BASE HEAD, not both")
    head_name = change.head
    if is_range:
        head_name = rest.removeprefix(".") or "HEAD"
    base_name = base_name or "HEAD"
    base, tip = repository.commit_of(base_name), repository.commit_of(head_name or "HEAD")
    # `review NEWER OLDER` asks what going back would do. From the merge base, it would see nothing.
    goes_back = change.head is not None and repository.contains(base, tip)
    is_exact = goes_back or (is_range and not rest.startswith("."))
    start = base if is_exact else repository.merge_base(base, tip)
    old = repository.revision(_named_after(base_name, base, start), start)
    if head_name:
        return old, repository.revision(head_name, tip)
    return old, repository.working_tree(with_untracked=with_untracked)


def _named_after(branch: str, tip: str, commit: str) -> str:
    return branch if commit == tip else f"{branch} at {commit[:12]}"


class _PullRequest:
    """Fetches a pull request and finds its base by git alone, so a mirror will do and needs no token."""

    def __init__(self, repository: Repository, number: int) -> None:
        remotes = repository.git("remote").split()
        if not remotes:
            raise UsageError(f"{repository.top} has no remote to fetch a pull request from")
        self._remote = next(name for name in ("upstream", "origin", *remotes) if name in remotes)
        self._repository = repository
        self._number = number

    def revisions(self, given_base: str | None) -> tuple[Revision, Revision]:
        repository, prefix = self._repository, f"refs/pull/{self._number}"
        tips = self._fetched(f"{prefix}/head", f"{prefix}/merge")
        head, trial_merge = tips.get(f"{prefix}/head"), tips.get(f"{prefix}/merge")
        if head is None:
            raise UsageError(f"cannot fetch pull request {self._number}: {self._remote} lacks it")
        if given_base:
            branches = {given_base: repository.commit_of(given_base)}
        elif trial_merge:
            branches = {"its target": repository.commit_of(f"{trial_merge}^1")}
        else:  # GitHub has no trial merge for one that is merged, closed or in conflict.
            branches = self._branches()
        branch, start = self._start(head, branches)
        return (
            repository.revision(_named_after(branch, branches[branch], start), start),
            repository.revision(f"#{self._number}", head),
        )

    def _branches(self) -> dict[str, str]:
        """Fetch the tips of all branches. The default branch comes first."""
        tips = self._fetched("HEAD", f"{_BRANCHES}*")
        names = sorted(tips, key=lambda name: (tips[name] != tips.get("HEAD"), name == "HEAD"))
        return {name.removeprefix(_BRANCHES): tips[name] for name in names}

    def _start(self, head: str, branches: dict[str, str]) -> tuple[str, str]:
        """Find the branch that `head` left last, and the commit at which it did. The default is first."""
        repository = self._repository
        forks = {name: repository.answer("merge-base", tip, head) for name, tip in branches.items()}
        holding = [name for name, fork in forks.items() if fork == head]
        for name in holding:
            if before := self._before_merging(head, branches[name]):
                return name, repository.merge_base(before, head)
        default = next(iter(branches))
        if default in holding:
            raise UsageError(
                f"pull request {self._number} is in {default} without a merge commit, so git"
                f" cannot tell where it starts: name that, as in `review BASE --pr {self._number}`"
            )
        parted = {name: fork for name, fork in forks.items() if fork and fork != head}
        if not parted:
            return default, repository.merge_base(branches[default], head)
        return min(
            parted.items(),
            key=lambda pair: int(repository.git("rev-list", "--count", f"{pair[1]}..{head}")),
        )

    def _before_merging(self, head: str, tip: str) -> str | None:
        """Find what a branch was just before `head` was merged into it."""
        oldest_first = ("--merges", "--parents", "--ancestry-path", "--topo-order", "--reverse")
        lines = self._repository.git("rev-list", *oldest_first, f"{head}..{tip}").splitlines()
        for _, first_parent, *merged in map(str.split, lines):
            if head in merged:
                return first_parent
        return None

    def _fetched(self, *patterns: str) -> dict[str, str]:
        try:
            lines = self._repository.git("ls-remote", "--", self._remote, *patterns).splitlines()
            tips = {name: commit for commit, name in map(str.split, lines)}
            if tips:
                self._repository.fetch(self._remote, *set(tips.values()))
        except ClosurescanError as error:
            raise UsageError(f"cannot fetch pull request {self._number}: {error}") from None
        return {name: tip for name, tip in tips.items() if not name.startswith("refs/remotes/")}
