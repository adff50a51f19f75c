"""A folder of unpacked archives, with a size limit, that any number of processes can share.

Each entry is named KEY.SIZE, and its files are in `tree`. `census` says how many there should be,
since a cleaner may delete some. A process that uses entries lists them in a lease, which it keeps
locked. So a lease ends with its process, however that ends.
"""

import fcntl
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from closurescan import limits
from closurescan.closure.store.archives import Archive, Member, Supplier
from closurescan.closure.store.mounts import check_size
from closurescan.errors import FormatError, NoRoomError

_WAIT_SECONDS = 0.1
_NIX_FILE_TIME = 1  # Bytecode in the store records this time of its source.


class Parcel(NamedTuple):
    """An archive that has to be unpacked before its code can run."""

    key: str  # a hash of the content
    size: int
    supplier: Supplier[None]

    @property
    def name(self) -> str:
        return f"{self.key}.{self.size}"


class Scratch:
    """Keeps unpacked archives on disk, within a limit, for several processes."""

    def __init__(self, folder: str, limit: int) -> None:
        self.limit = limit
        self._folder = Path(folder)
        self._entries = self._folder / "entries"
        self._leases = self._folder / "leases"
        self._whole: set[str] = set()  # the entries that this process has counted

    def touch(self, parcel: Parcel) -> bool:
        """Mark a parcel as wanted soon, so that others go before it. False if it is not here."""
        with suppress(OSError):
            os.utime(self._entries / parcel.name)
        return self._has(parcel)

    def _has(self, parcel: Parcel) -> bool:
        return os.path.lexists(self._entries / parcel.name / "tree")

    def refusal_of(self, parcels: Iterable[Parcel]) -> str | None:
        """Say why these can never be here together."""
        size = sum({parcel.name: parcel.size for parcel in parcels}.values())
        if size <= self.limit:
            return None
        return (
            f"its archives unpack to {size // limits.MIB:,} MiB, and CLOSURESCAN_SCRATCH_MIB allows"
            f" {self.limit // limits.MIB:,}"
        )

    @contextmanager
    def reserved(self, parcels: Collection[Parcel]) -> Iterator[None]:
        """Keep room for all of them, and wait while other processes need that room."""
        sizes = {parcel.name: parcel.size for parcel in parcels}
        if refusal := self.refusal_of(parcels):
            raise NoRoomError(refusal)
        if not sizes:
            yield
            return
        with self._explained():
            for folder in (self._entries, self._leases):
                folder.mkdir(parents=True, exist_ok=True)
            while (lease := self._try_to_lease(sizes)) is None:
                time.sleep(_WAIT_SECONDS)
        with lease:
            yield

    def unpacked(self, parcel: Parcel) -> str:
        """Return where a reserved parcel is. Only an archive that proved genuine gets that name."""
        entry = self._entries / parcel.name
        if parcel.name not in self._whole or not self._has(parcel):
            with self._explained(), _locked(entry / "lock"):
                if not _is_whole(entry):
                    parcel.supplier(lambda archive: self._unpack(archive, entry))
            self._whole.add(parcel.name)
        return str(entry / "tree")

    def finds_damage(self, parcels: Iterable[Parcel]) -> bool:
        """Count their files again. What is damaged is unpacked anew when it is next asked for."""
        counted = self._whole.intersection(parcel.name for parcel in parcels)
        damaged = {name for name in counted if not _is_whole(self._entries / name)}
        self._whole -= damaged
        return bool(damaged)

    def _try_to_lease(self, sizes: Mapping[str, int]) -> IO[str] | None:
        with _locked(self._folder / "lock"):
            is_new = not all((self._entries / name).is_dir() for name in sizes)
            if is_new and not self._make_room(sizes):
                return None
            for entry in (self._entries / name for name in sizes):
                entry.mkdir(exist_ok=True)
                os.utime(entry)
            lease = tempfile.NamedTemporaryFile("w", dir=self._leases)  # noqa: SIM115
            fcntl.flock(lease, fcntl.LOCK_EX)
            lease.write("\n".join(sizes))
            lease.flush()
            return lease

    def _make_room(self, wanted: Mapping[str, int]) -> bool:
        """Remove what nobody uses, the longest unused first."""
        present = {entry.name: _size_in(entry.name) for entry in self._entries.iterdir()}
        excess = sum({**present, **wanted}.values()) - self.limit
        if excess <= 0:
            return True
        idle = present.keys() - wanted.keys() - set(self._leased())
        if sum(map(present.__getitem__, idle)) < excess:
            return False
        for entry in sorted((self._entries / name for name in idle), key=os.path.getmtime):
            if excess > 0:
                _remove_tree(entry)
                _remove(entry)
                excess -= present[entry.name]
        return True

    def _leased(self) -> Iterator[str]:
        for file in self._leases.iterdir():
            with suppress(FileNotFoundError), file.open() as lease:
                try:
                    fcntl.flock(lease, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    file.unlink()
                except BlockingIOError:
                    yield from lease.read().split()

    def _unpack(self, archive: Archive, entry: Path) -> None:
        partial = entry / "partial"
        try:
            _remove_tree(entry)
            with archive() as members:
                for count, member in enumerate(members):
                    check_size("the archive", member.path.count("/"), count)
                    with self._explained():
                        _write(member, f"{partial}/{member.path}".removesuffix("/"))
            (entry / "census").write_text(_census_of(partial))
            partial.rename(entry / "tree")
        finally:
            _remove(partial)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise NoRoomError(
                f"it cannot be unpacked in {self._folder}: {error.strerror}"
            ) from None


def _write(member: Member, path: str) -> None:
    """No name exists twice in a NAR, and a wheel has no symlinks, so none leads out of the tree."""
    if member.target is not None:
        if not member.target or "\0" in member.target:
            raise FormatError("the archive has a symlink that no system could hold")
        os.symlink(member.target, path)
    elif member.content is None:
        os.mkdir(path)
    else:
        os.makedirs(os.path.dirname(path), exist_ok=True)  # A wheel lists no folders.
        mode = 0o555 if member.executable else 0o444
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            while chunk := member.content.read(limits.MIB):
                file.write(chunk)
        os.utime(path, (time.time(), _NIX_FILE_TIME))


def _is_whole(entry: Path) -> bool:
    with suppress(OSError, UnicodeError):
        return (entry / "census").read_text() == _census_of(entry / "tree")
    return False


def _census_of(tree: Path) -> str:
    """Count the names in a tree, and the bytes of its files."""
    names = size = 0
    pending = [str(tree)]
    while pending:
        path = pending.pop()
        status = os.lstat(path)
        names += 1
        if stat.S_ISDIR(status.st_mode):
            pending += [f"{path}/{name}" for name in os.listdir(path)]
        else:
            size += status.st_size
    return f"{names} {size}"


def _remove_tree(entry: Path) -> None:
    """Rename it first, since half a tree must never pass for a whole one."""
    partial = entry / "partial"
    _remove(partial)
    with suppress(FileNotFoundError):
        (entry / "tree").rename(partial)
        _remove(partial)


def _remove(path: Path) -> None:
    if path.is_symlink() or path.is_file():
        path.unlink()
    elif path.exists():
        shutil.rmtree(path)


def _size_in(name: str) -> int:
    digits = name.rpartition(".")[2]
    return int(digits) if digits.isdecimal() else 0


@contextmanager
def _locked(file: Path) -> Iterator[None]:
    with file.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
