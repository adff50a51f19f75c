"""Writing a file so that readers see the old one or the new one, and never part of one."""

import os
from contextlib import suppress

from closurescan.errors import ClosurescanError


def write_whole(path: str, text: str | bytes) -> None:
    is_special = os.path.exists(path) and not os.path.isfile(path)  # such as /dev/stdout
    final = path if is_special else os.path.realpath(path)
    temporary = final if is_special else f"{final}.{os.getpid()}.tmp"
    try:
        with open(temporary, "wb") as file:
            file.write(text.encode() if isinstance(text, str) else text)
        if not is_special:
            os.replace(temporary, final)
    except OSError as error:
        raise ClosurescanError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            if not is_special:
                os.unlink(temporary)
