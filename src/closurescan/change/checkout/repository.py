"""The user's git repository. Its settings and remotes apply, and nothing is written to it."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from closurescan.errors import ClosurescanError, UsageError
from closurescan.nix import subprocesses

_GIT_TIMEOUT = 3600
# In a hook or a rebase, these would point git at a repository other than the one that we name.
_REDIRECTING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")
# Each of these would write to the user's repository, run a program, or leave files out.
_SWITCHED_OFF = (
    *("core.fsmonitor", "core.sparseCheckout", "core.splitIndex", "core.untrackedCache"),
    *("core.safecrlf", "index.sparse", "maintenance.auto", "submodule.recurse"),
)
_SUBMODULE_MODE = "160000"


class Revision(NamedTuple):
    """All the files of a commit or of the working tree, with those of its submodules."""

    name: str
    commit: str
    tree: str
    absent: Mapping[str, str]  # submodules that could not be had, with their commits


def run_git(
    folder: str, *arguments: str, env: Mapping[str, str] = {}, pass_fds: Sequence[int] = ()
) -> subprocesses.Completed:
    inherited = {k: v for k, v in subprocesses.clean_environment().items() if k not in _REDIRECTING}
    argv = ["git", "-C", folder, "-c", f"core.hooksPath={os.devnull}", "-c", "gc.auto=0"]
    for name in _SWITCHED_OFF:
        argv += ["-c", f"{name}=false"]
    argv += arguments
    variables = {**inherited, **env, "LC_ALL": "C"}
    return subprocesses.run(argv, timeout=_GIT_TIMEOUT, env=variables, pass_fds=pass_fds)


def git(
    folder: str, *arguments: str, env: Mapping[str, str] = {}, pass_fds: Sequence[int] = ()
) -> str:
    done = run_git(folder, *arguments, env=env, pass_fds=pass_fds)
    if done.status:
        raise ClosurescanError(f"git {arguments[0]}: {' '.join(done.stderr.split())[:1000]}")
    return done.stdout.removesuffix("\n")


def top_of(checkout: str) -> str:
    done = run_git(checkout, "rev-parse", "--show-toplevel")
    if done.status:
        raise UsageError(f"{checkout} is not a git checkout")
    return done.stdout.removesuffix("\n")


def git_path(top: str, name: str) -> str:
    """Find one of git's own files. A linked work tree shares most of them with the main one."""
    return os.path.realpath(os.path.join(top, git(top, "rev-parse", "--git-path", name)))


class Repository:
    """Asks git about the user's checkout, and changes nothing in it."""

    def __init__(self, top: str, objects: str) -> None:
        """The folder `objects` takes whatever git fetches or makes, and borrows all the rest."""
        self.top = top
        self.objects = objects
        self.env = {"GIT_OBJECT_DIRECTORY": objects}
        with open(f"{objects}/info/alternates", "ab") as borrowed:
            borrowed.write(os.fsencode(git_path(top, "objects")) + b"\n")

    def git(self, *arguments: str) -> str:
        return git(self.top, *arguments, env=self.env)

    def answer(self, *arguments: str) -> str | None:
        """Run a command for which failing is an answer."""
        done = run_git(self.top, *arguments, env=self.env)
        return None if done.status else done.stdout.strip()

    def commit_of(self, name: str) -> str:
        if commit := self.answer("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}"):
            return commit
        raise UsageError(f"{self.top} has no revision {name}")

    def contains(self, commit: str, ancestor: str) -> bool:
        return self.answer("merge-base", "--is-ancestor", ancestor, commit) is not None

    def merge_base(self, one: str, other: str) -> str:
        if commit := self.answer("merge-base", one, other):
            return commit
        raise UsageError(
            f"{one[:12]} and {other[:12]} have no commit in common here: deepen a shallow clone"
            " with `git fetch --unshallow`"
        )

    def fetch(self, remote: str, *commits: str) -> None:
        quiet = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
        self.git("fetch", *quiet, "--refmap=", "--end-of-options", remote, *commits)

    def changed_files(self, old: Revision, new: Revision) -> list[str]:
        names = self.git("diff-tree", "-r", "-z", "--name-only", old.tree, new.tree)
        return names.split("\0")[:-1]

    def revision(self, name: str, commit: str) -> Revision:
        tree = self.git("rev-parse", f"{commit}^{{tree}}")
        return self._with_submodules(Revision(name, commit, tree, {}), adding=None)

    def working_tree(self, *, with_untracked: bool) -> Revision:
        """Take the working tree as it would be committed, without the files that git ignores."""
        return self._snapshot("--all" if with_untracked else "--update")

    def _snapshot(self, adding: str) -> Revision:
        """Write the working tree to a tree object. `adding` tells `git add` which files to take."""
        with self._own_index() as env:
            # The user's index knows which files have not changed, which spares reading them.
            with suppress(FileNotFoundError):
                shutil.copy2(git_path(self.top, "index"), env["GIT_INDEX_FILE"])
            git(self.top, "add", adding, env=env)
            tree = git(self.top, "write-tree", "--missing-ok", env=env)
        revision = Revision("the working tree", self.commit_of("HEAD"), tree, {})
        return self._with_submodules(revision, adding)

    def _with_submodules(self, revision: Revision, adding: str | None) -> Revision:
        """Put each submodule's files in its place: its working tree with `adding`, else its commit."""
        if not self.git("ls-tree", revision.tree, ".gitmodules"):
            return revision
        absent: dict[str, str] = {}
        with self._own_index() as env:
            git(self.top, "read-tree", revision.tree, env=env)
            for entry in self.git("ls-tree", "-r", "-z", revision.tree).split("\0"):
                if not entry.startswith(_SUBMODULE_MODE):
                    continue
                _, _, commit, path = entry.split(maxsplit=3)
                if inner := self._submodule(path, commit, adding):
                    git(self.top, "update-index", "--force-remove", "--", path, env=env)
                    git(self.top, "read-tree", f"--prefix={path}/", inner.tree, env=env)
                    absent |= {f"{path}/{name}": c for name, c in inner.absent.items()}
                else:
                    absent[path] = commit
            tree = git(self.top, "write-tree", "--missing-ok", env=env)
        return revision._replace(tree=tree, absent=absent)

    def _submodule(self, path: str, commit: str, adding: str | None) -> Revision | None:
        """Get a submodule's files from the user's clone, never from an address that a change names."""
        top = f"{self.top}/{path}"
        if not os.path.exists(f"{top}/.git") or os.path.realpath(top) != top:
            return None
        submodule = Repository(top, self.objects)
        if adding:
            return submodule._snapshot(adding)
        with suppress(ClosurescanError):
            if submodule.answer("cat-file", "-e", commit) is None:
                submodule.fetch("origin", commit)
            return submodule.revision(path, commit)
        return None

    @contextmanager
    def _own_index(self) -> Iterator[dict[str, str]]:
        with tempfile.TemporaryDirectory(prefix="closurescan-") as folder:
            yield self.env | {"GIT_INDEX_FILE": str(Path(folder, "index"))}
