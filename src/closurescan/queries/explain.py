"""From a log to findings, and on to their causes where the files that it names are here."""

import bz2
import gzip
import lzma
import os
import sys
import tempfile

from closurescan.diagnosis.fix_wording import with_fix
from closurescan.diagnosis.logs import ReadLog, read_errors
from closurescan.errors import UnreadableError, UsageError
from closurescan.model.progress import Progress
from closurescan.model.results import Finding
from closurescan.nix.command import Nix, NixMissingError
from closurescan.nix.paths import copy_build_log
from closurescan.scanner.closures import relocations, store_paths
from closurescan.scanner.failed_builds import chunks_of, traced
from closurescan.scanner.targets import resolve
from closurescan.store.store import Store, StoreConfig

_OPENERS = {b"BZh": bz2.open, b"\x1f\x8b\x08": gzip.open, b"\xfd7z": lzma.open}


def explain(source: str, nix: Nix, progress: Progress) -> list[Finding]:
    log = _errors_in(source, nix)
    config = StoreConfig(relocations(nix.options.store, store_paths(log.files)))
    return list(map(with_fix, traced(log, Store(config, progress.warn), nix)))


def _errors_in(log: str, nix: Nix) -> ReadLog:
    """`log` is a file, `-`, or anything that names a derivation."""
    if log == "-":
        return read_errors(chunks_of(sys.stdin.buffer))
    if not log.endswith(".drv") and (os.path.exists(log) or ("/" in log and "#" not in log)):
        return _errors_in_file(log)
    try:
        package = resolve(nix, log).package
    except (UsageError, NixMissingError) as error:
        raise UsageError(f"{log} is not a file, and {error}") from None
    with tempfile.TemporaryFile() as file:
        if not package.drv_path or not copy_build_log(nix, package.drv_path, file):
            raise UnreadableError(f"there is no build log for {log}")
        file.seek(0)
        errors = read_errors(chunks_of(file))
    errors.mentioned += [*package.inputs, *package.test_inputs]
    return errors


def _errors_in_file(path: str) -> ReadLog:
    try:
        with open(path, "rb") as file:
            opener = _OPENERS.get(file.peek(3)[:3])
            return read_errors(chunks_of(opener(file) if opener else file))  # type: ignore[operator]
    except (OSError, EOFError, lzma.LZMAError) as error:
        raise UsageError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
        ) from None
