"""Which caches to read, whom to trust, and what earlier runs have believed of them."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from closurescan.closure.store.cache import FactsCache
from closurescan.closure.store.mounts import INDEX
from closurescan.errors import UsageError
from closurescan.model.codec import decode, encode
from closurescan.model.paths import PathInfo
from closurescan.model.text import without_credentials
from closurescan.nix.configuration import read_settings

_SCHEMES = ("http://", "https://", "file://")


@dataclass(frozen=True)
class CacheSettings:
    """Which binary caches are read, and which keys are trusted."""

    urls: tuple[str, ...] = ()
    trusted_keys: tuple[str, ...] = ()
    require_signatures: bool = True
    netrc_file: str | None = None
    certificates: str | None = None
    connections: int = 16
    attempts: int = 5
    timeout: int = 30  # seconds of silence
    is_of_another_machine: bool = False  # Then this one's own netrc files are tried too.

    def for_other_machines(self) -> "CacheSettings":
        urls = tuple(map(without_credentials, self.urls))
        return replace(self, urls=urls, is_of_another_machine=True)

    @property
    def netrc_files(self) -> list[str]:
        files = [self.netrc_file]
        if self.is_of_another_machine:
            home = os.environ.get("NETRC") or os.path.expanduser("~/.netrc")
            files += [read_settings(())["netrc-file"], home]
        return list(filter(None, files))

    @classmethod
    def from_nix(cls, settings: Mapping[str, Any], named: Sequence[str]) -> "CacheSettings":
        """`settings` are Nix's own. Caches that are `named` take the place of its substituters."""
        urls = list(named)
        for url in urls:
            if not is_readable(url):
                shown = without_credentials(url)
                raise UsageError(f"--from-cache {shown}: give an http, https or file URL")
        if not named and settings["substitute"]:
            urls = list(filter(is_readable, settings["substituters"]))
        return cls(
            urls=tuple(dict.fromkeys(urls)),
            trusted_keys=tuple(settings["trusted-public-keys"]),
            require_signatures=settings["require-sigs"],
            netrc_file=settings["netrc-file"],
            certificates=settings.get("ssl-cert-file") or os.environ.get("NIX_SSL_CERT_FILE"),
            connections=min(settings["http-connections"] or cls.connections, cls.connections),
            attempts=max(settings["download-attempts"], 1),
            timeout=min(settings["stalled-download-timeout"] or cls.timeout, cls.timeout),
        )


def is_readable(url: str) -> bool:
    """Only Nix itself can reach other kinds of substituter, such as ssh:// and s3://."""
    return url.startswith(_SCHEMES)


class RememberedInfos:
    """Keeps what binary caches have said of store paths."""

    def __init__(self, facts: FactsCache, settings: CacheSettings) -> None:
        self._facts = facts
        # What was trusted under some keys and caches is asked for again under others.
        trust = (
            list(map(without_credentials, settings.urls)),
            settings.trusted_keys,
            settings.require_signatures,
        )
        self._trust = hashlib.sha256(ascii(trust).encode()).hexdigest()

    def get(self, path: str) -> PathInfo | None:
        """Recall a path whose facts are here too, so that it matters not if its archive has moved."""
        stored = self._facts.get(path, "described", self._trust)
        if stored is None:
            return None
        info = decode(PathInfo, json.loads(stored))
        if info.source is None or not self._facts.has(info.nar_hash, INDEX):
            return None
        return info

    def put(self, info: PathInfo) -> None:
        if info.source:
            self._facts.put(info.path, "described", self._trust, json.dumps(encode(info)).encode())
