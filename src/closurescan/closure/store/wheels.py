"""A wheel as an archive, laid out as it would be in site-packages."""

import hashlib
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from closurescan import limits
from closurescan.closure.store.archives import Archive, Member
from closurescan.errors import FormatError, UsageError

T = TypeVar("T")
_INSTALLED_AT_TOP = re.compile(r"^[^/]+\.data/(?:platlib|purelib)/")
_ZIP_FAULTS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    ValueError,
    RuntimeError,  # encryption, or an unknown compression
    FormatError,
)


class Wheel:
    """Reads a wheel as the folder that installing it would give."""

    def __init__(self, path: str) -> None:
        self._path = path
        try:
            with open(path, "rb") as file:
                self.key = f"wheel-{hashlib.file_digest(file, 'sha256').hexdigest()}"
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from None

    @property
    def size(self) -> int:
        with self._opened() as wheel:
            return _size_of(wheel)

    def read(self, reader: Callable[[Archive], T]) -> T:
        return reader(self._archive)

    @contextmanager
    def _archive(self) -> Iterator[Iterable[Member]]:
        with self._opened() as wheel:
            yield _members(wheel)

    @contextmanager
    def _opened(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self._path) as wheel:
                yield wheel
        except _ZIP_FAULTS as error:
            raise UsageError(f"{self._path} is a damaged wheel: {error}") from None


def _size_of(wheel: zipfile.ZipFile) -> int:
    return sum(info.file_size for info in wheel.infolist())


def _members(wheel: zipfile.ZipFile) -> Iterator[Member]:
    if _size_of(wheel) > limits.WHEEL_BYTES:
        raise FormatError(f"it unpacks to more than {limits.WHEEL_BYTES >> 30} GiB")
    for info in wheel.infolist():
        if info.filename.endswith("/"):
            continue
        name = _INSTALLED_AT_TOP.sub("", info.filename)
        if {"", ".", ".."} & set(name.split("/")):
            raise FormatError(f"it has a file named {name}")
        with wheel.open(info) as content:
            executable = bool(info.external_attr >> 16 & 0o100)
            yield Member(name, content=content, size=info.file_size, executable=executable)
