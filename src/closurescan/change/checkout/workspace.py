"""The copies of a checkout. They stay in the cache, so that the next use writes only what differs."""

import fcntl
import hashlib
import itertools
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from closurescan.change.checkout.repository import Repository, Revision, git, git_path
from closurescan.closure.store.cache import cache_folder
from closurescan.model.progress import Progress

_KEPT_SECONDS = 30 * 24 * 3600
_ORIGIN = "origin"  # a link to the repository, which only a workspace that is to stay has


class Workspace:
    """The folder in which the copies of one checkout are kept."""

    def __init__(self, top: str, folder: Path, lock: int, progress: Progress) -> None:
        self.folder = folder
        self.scratch = folder / "scratch"
        self._lock = lock
        self._progress = progress
        shutil.rmtree(self.scratch, ignore_errors=True)
        for name in ("scratch", "objects/info"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")  # The cache may lie inside the checkout.
        (folder / "objects/info/alternates").write_text("")
        self.repository = Repository(top, str(folder / "objects"))

    def check_out(self, side: str, revision: Revision) -> str:
        """Make the copy that is called `side` hold a revision. Returns where it is."""
        self._progress.stage(f"checking out {revision.name}")
        top = self.repository.top
        # A derivation that takes the whole tree as its source depends on the folder's name.
        tree = self.folder / side / os.path.basename(top)
        holds = f"{revision.commit} {revision.tree}"
        is_whole = _mark_of(tree).exists()
        if not is_whole:
            self._mend(tree)
        elif _mark_of(tree).read_text() == holds:
            return str(tree)
        with _unfinished(tree, holds):
            # The user's settings tell git how to fetch what a partial clone lacks.
            env = self.repository.env | {
                "GIT_WORK_TREE": str(tree),
                "GIT_INDEX_FILE": f"{tree}/.git/index",
            }
            # If we are killed git goes on, and must keep the next process out until it is done.
            git(top, "read-tree", "--reset", "-u", revision.tree, env=env, pass_fds=[self._lock])
            if not is_whole:
                git(str(tree), "clean", "-ffdxq")
            # Flakes and `fetchGit ./.` ask git about their source.
            (tree / ".git/HEAD").write_text("ref: refs/heads/copy\n")
            (tree / ".git/refs/heads/copy").write_text(f"{revision.commit}\n")
            (tree / ".git/shallow").unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                shutil.copy(git_path(top, "shallow"), tree / ".git")
        return str(tree)

    def _mend(self, tree: Path) -> None:
        """Make a new copy, or take over one that was left half written."""
        tree.mkdir(parents=True, exist_ok=True)
        for lock in tree.glob(".git/*.lock"):
            lock.unlink()
        hashes = self.repository.git("rev-parse", "--show-object-format")
        git(str(tree), "init", "--quiet", "--template=", f"--object-format={hashes}")
        (tree / ".git/objects/info/alternates").write_bytes(os.fsencode(self.repository.objects))


@contextmanager
def edited(tree: str, file: str, content: bytes) -> Iterator[None]:
    """Give a file of a copy other content for a while. It must not be reached by a symlink."""
    path = Path(tree, file)
    original = path.read_bytes()
    with _unfinished(Path(tree), _mark_of(Path(tree)).read_text()):
        path.write_bytes(content)
        yield
        path.write_bytes(original)


@contextmanager
def workspace_for(top: str, progress: Progress) -> Iterator[Workspace]:
    """Claim a workspace. Temporary files go there meanwhile, so that its next user can remove them."""
    with ExitStack() as stack:
        try:
            folder, lock = stack.enter_context(_claimed(top, Path(cache_folder(), "checkouts")))
        except OSError as error:
            progress.warn(f"cannot keep checkouts in {cache_folder()} ({error.strerror})")
            temporary = stack.enter_context(tempfile.TemporaryDirectory(prefix="closurescan-"))
            folder, lock = stack.enter_context(_claimed(top, Path(temporary)))
        workspace = Workspace(top, folder, lock, progress)
        stack.callback(setattr, tempfile, "tempdir", tempfile.tempdir)
        tempfile.tempdir = str(workspace.scratch)
        yield workspace


@contextmanager
def _claimed(top: str, parent: Path) -> Iterator[tuple[Path, int]]:
    """Take the checkout's own workspace, or a spare one while another process has that."""
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _remove_unwanted(parent)
    origin, name = git_path(top, "objects"), os.path.basename(top)
    digest = hashlib.sha256(os.fsencode(f"{origin}\0{name}")).hexdigest()[:12]
    for number in itertools.count():
        folder = parent.resolve() / f"{digest}-{number}"
        folder.mkdir(exist_ok=True)
        with _locked(folder) as lock:
            if lock is None:
                continue
            os.utime(folder)
            is_spare = number > 0
            if not is_spare:
                with suppress(FileExistsError):
                    (folder / _ORIGIN).symlink_to(origin)
            try:
                yield folder, lock
            finally:
                shutil.rmtree(folder if is_spare else folder / "scratch", ignore_errors=True)
            return


def _remove_unwanted(parent: Path) -> None:
    """Remove the spares, and the workspaces of checkouts that are gone or have long been idle."""
    for folder in parent.iterdir():
        with _locked(folder) as lock:
            if lock is not None:
                is_idle = time.time() - folder.stat().st_mtime > _KEPT_SECONDS
                is_wanted = (folder / _ORIGIN).exists() and not is_idle
                shutil.rmtree(folder / "scratch" if is_wanted else folder, ignore_errors=True)


@contextmanager
def _locked(folder: Path) -> Iterator[int | None]:
    """Yield None if another process has the folder, or has removed it meanwhile."""
    with ExitStack() as stack:
        lock = None
        with suppress(BlockingIOError, FileNotFoundError):
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.samestat(os.fstat(descriptor), folder.stat()):
                lock = descriptor
        yield lock


@contextmanager
def _unfinished(tree: Path, holds: str) -> Iterator[None]:
    """Take away the mark that a copy is whole. It stays away if the work is interrupted."""
    _mark_of(tree).unlink(missing_ok=True)
    yield
    _mark_of(tree).write_text(holds)


def _mark_of(tree: Path) -> Path:
    return tree / ".git/whole"
