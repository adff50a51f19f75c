"""A wheel as an archive, laid out as it would be in site-packages."""

import hashlib
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from closurescan import limits
from closurescan.errors import FormatError, UsageError
from closurescan.store.archives import ArchiveMount, Member
from closurescan.store.cache import FactsCache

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


def mount_wheel(path: str, cache: FactsCache) -> ArchiveMount:
    @contextmanager
    def archive() -> Iterator[Iterable[Member]]:
        try:
            with zipfile.ZipFile(path) as wheel:
                yield _members(wheel)
        except _ZIP_FAULTS as error:
            raise UsageError(f"{path} is a damaged wheel: {error}") from None

    try:
        with open(path, "rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    return ArchiveMount(lambda read: read(archive), cache, f"wheel-{digest}")


def _members(wheel: zipfile.ZipFile) -> Iterator[Member]:
    if sum(info.file_size for info in wheel.infolist()) > limits.WHEEL_BYTES:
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
