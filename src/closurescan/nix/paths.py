"""Asks Nix about store paths, and has it fetch or build them."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, NamedTuple
from urllib.parse import parse_qs

from closurescan.model.paths import PathInfo, StorePath, sha256_hex
from closurescan.model.progress import Progress
from closurescan.model.text import clipped, without_colour
from closurescan.nix.command import QUERY_TIMEOUT, Nix, NixError, batches, error_message


def local_closure(nix: Nix, roots: Sequence[str]) -> dict[str, PathInfo]:
    """The closure of those roots that are in the store. No substituter is asked."""
    infos: dict[str, PathInfo] = {}
    for batch in batches(roots):
        try:
            infos |= _path_infos(nix, batch)
        except NixError:  # One invalid path fails the query; usually there is none.
            infos |= _path_infos(nix, sorted(set(batch) - _invalid(nix, *batch)))
    return infos


def _invalid(nix: Nix, *paths: str) -> set[str]:
    return set(nix.run("nix-store", "--check-validity", "--print-invalid", *paths).split())


def _path_infos(nix: Nix, paths: Sequence[str]) -> dict[str, PathInfo]:
    if not paths:
        return {}
    offline = ("--offline", "--option", "substituters", "")
    arguments = ("path-info", "--json", "--recursive", *offline, *paths)
    try:
        shown = nix.json(*arguments)
    except NixError as error:
        # Older versions refuse this flag, and newer ones are to insist on it.
        if "--json-format" not in str(error):
            raise
        shown = nix.json(*arguments, "--json-format", "1")
    return parse_path_infos(shown, os.path.dirname(paths[0]))


def parse_path_infos(shown: Any, store_dir: str) -> dict[str, PathInfo]:
    if isinstance(shown, list):
        entries = {entry["path"]: entry for entry in shown if entry.get("valid", True)}
    else:
        entries = shown.get("info", shown)
    in_store = partial(os.path.join, store_dir)
    infos = {}
    for name, entry in entries.items():
        if entry:
            path = in_store(name)
            infos[path] = PathInfo(
                path=path,
                nar_hash=sha256_hex(entry["narHash"]),
                nar_size=entry["narSize"],
                references=tuple(sorted(map(in_store, entry["references"]))),
                deriver=in_store(entry["deriver"]) if entry.get("deriver") else None,
            )
    return infos


def deriver_of(nix: Nix, path: str) -> str | None:
    """The derivation that built a store path, if both are in the store."""
    in_store = StorePath.containing(path)
    if in_store is None:
        return None
    info = local_closure(nix, [str(in_store)]).get(str(in_store))
    if info is None or info.deriver is None or _invalid(nix, info.deriver):
        return None
    return info.deriver


def referrers(nix: Nix, paths: Sequence[str]) -> list[str]:
    """The outputs in the store that refer to any of these."""
    if not paths:
        return []
    found = nix.run("nix-store", "--query", "--referrers", *paths).split()
    return [path for path in found if not path.endswith(".drv")]


class Realised(NamedTuple):
    """What came of fetching or building."""

    started: set[str]  # the derivations whose builders were run
    complaint: str | None  # Nix's, if anything has failed


def realise(nix: Nix, paths: Sequence[str], progress: Progress) -> Realised:
    """Fetch store paths, or build derivations."""
    started: set[str] = set()

    def relay(line: str) -> bool:
        if line.startswith(("copying path", "building '")):
            words = without_colour(line).partition(" from '")[0]
            progress.stage(words, is_slow=True)
            started.update(re.findall(r"building '([^']+)'", words))
        return False

    complaint = None
    urls = " ".join(nix.options.cache_urls)
    named_caches = ("--option", "substituters", urls) if urls else ()
    for batch in batches(paths):
        command = ("nix-store", "--realise", "--keep-going", *named_caches, *batch)
        done = nix.execute(*command, timeout=nix.options.build_timeout, consume=relay)
        if done.status:
            complaint = clipped(error_message(done.stderr, done.status), 500)
    return Realised(started, complaint)


@contextmanager
def build_log(
    nix: Nix, drv_path: str, substituters: Sequence[str] | None = None
) -> Iterator[IO[bytes] | None]:
    """Open a copy of the log from this machine, or else from a substituter, if there is one."""
    if nix.options.from_cache:
        substituters = nix.options.cache_urls
    only = () if substituters is None else ("--option", "substituters", " ".join(substituters))
    for command in (("nix-store", "--read-log", drv_path), ("nix", "log", *only, drv_path)):
        with tempfile.TemporaryFile() as log:
            if nix.execute(*command, timeout=QUERY_TIMEOUT, stdout=log).status == 0:
                log.seek(0)
                yield log
                return
    yield None


def real_store_dir(store_uri: str | None, store_dir: str) -> str:
    """Where the files of a store are on this machine: a store may be rooted elsewhere."""
    location, _, query = (store_uri or os.environ.get("NIX_REMOTE", "")).partition("?")
    parameters = {name: values[-1] for name, values in parse_qs(query).items()}
    location = location.removeprefix("local://")
    if "real" in parameters:
        return parameters["real"]
    if "root" in parameters:
        return os.path.abspath(parameters["root"]) + "/nix/store"
    if location.startswith(("/", ".")):
        return os.path.abspath(location) + "/nix/store"
    return store_dir
