"""What the log of a failed build tells about a package that has no output."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO

from closurescan.diagnosis.explain import from_text_alone, with_files
from closurescan.diagnosis.logs import LogErrors
from closurescan.errors import ClosurescanError, UnreadableError
from closurescan.loader.linkage import Linkage
from closurescan.loader.machine import Machine
from closurescan.model.paths import PathInfo, owner_of
from closurescan.model.results import Finding
from closurescan.nix.command import Nix
from closurescan.nix.paths import local_closure, referrers
from closurescan.scanner.closures import store_paths
from closurescan.store.store import Store

_CHUNK_BYTES = 4 << 20
_MOST_SUSPECTS = 500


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
