"""Writing a file so that readers see the old one or the new one, and never part of one."""

import os
from contextlib import suppress
from pathlib import Path

from closurescan.errors import ClosurescanError


def write_whole(path: str, text: str | bytes) -> None:
    data = text.encode() if isinstance(text, str) else text
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # such as /dev/stdout
            Path(path).write_bytes(data)
        else:
            _replace(os.path.realpath(path), data)
    except OSError as error:
        raise ClosurescanError(f"cannot write {path}: {error.strerror}") from None


def _replace(path: str, data: bytes) -> None:
    temporary = f"{path}.{os.getpid()}.tmp"
    try:
        Path(temporary).write_bytes(data)
        os.replace(temporary, path)
    finally:
        with suppress(OSError):
            os.unlink(temporary)
