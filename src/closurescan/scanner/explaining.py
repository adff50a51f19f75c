"""From a log to findings, and on to their causes where the files that it names are here."""

import bz2
import gzip
import lzma
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO

from closurescan.diagnosis.explain import from_text_alone, with_files
from closurescan.diagnosis.logs import LogErrors, read_errors
from closurescan.errors import ClosurescanError, UnreadableError, UsageError
from closurescan.loader.linkage import Linkage
from closurescan.loader.machine import Machine
from closurescan.model.paths import PathInfo, owner_of
from closurescan.model.progress import Progress
from closurescan.model.results import Finding
from closurescan.nix.command import Nix, NixMissingError
from closurescan.nix.paths import copy_build_log, local_closure, referrers
from closurescan.scanner.closures import relocations, store_paths
from closurescan.scanner.targets import resolve
from closurescan.store.store import Store, StoreConfig

_CHUNK_BYTES = 4 << 20
_MOST_SUSPECTS = 500
_OPENERS = {b"BZh": bz2.open, b"\x1f\x8b\x08": gzip.open, b"\xfd7z": lzma.open}


def explain(log: str, nix: Nix, progress: Progress) -> list[Finding]:
    errors = _errors_in(log, nix)
    files = (path for f in errors.findings for path in (f.provider, f.required_by) if path)
    config = StoreConfig(relocations(nix.options.store, store_paths(files)))
    return traced(errors, Store(config, progress.warn), nix)


def _errors_in(log: str, nix: Nix) -> LogErrors:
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


def _errors_in_file(path: str) -> LogErrors:
    try:
        with open(path, "rb") as file:
            opener = _OPENERS.get(file.peek(3)[:3])
            return read_errors(chunks_of(opener(file) if opener else file))  # type: ignore[operator]
    except (OSError, EOFError, lzma.LZMAError) as error:
        raise UsageError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
        ) from None


def chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    while chunk := file.read(_CHUNK_BYTES):
        yield chunk


def traced(
    errors: LogErrors,
    store: Store,
    nix: Nix,
    known: Iterable[PathInfo] = (),
    *,
    ask_for_users: bool = True,
) -> list[Finding]:
    findings = list(map(from_text_alone, errors.findings))
    files = [path for f in findings for path in (f.provider, f.required_by) if path]
    infos = {info.path: info for info in known}
    suspects = list(dict.fromkeys(store_paths([*files, *errors.mentioned])))[:_MOST_SUSPECTS]
    here = [path for path in suspects if os.path.lexists(store.config.locate(path))]
    if here and nix.available:
        with suppress(ClosurescanError):  # The text alone still tells what failed.
            providers = set(store_paths(f.provider or "" for f in findings)).intersection(here)
            users = referrers(nix, sorted(providers))[:_MOST_SUSPECTS] if ask_for_users else []
            infos |= local_closure(nix, [*here, *users])
    view = store.view(infos.values())
    try:
        others = [*here, *(owner_of(file) for file in files if file.startswith("/"))]
        linkage = Linkage(Machine(view), others)
        return [with_files(finding, view, linkage, errors.mentioned) for finding in findings]
    except UnreadableError:
        return findings
    finally:
        store.cache.flush()
