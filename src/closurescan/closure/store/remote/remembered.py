"""Descriptions of store paths that earlier runs have had from the caches, and believed."""

import hashlib
import json

from closurescan.closure.store.cache import FactsCache
from closurescan.closure.store.mounts import INDEX
from closurescan.closure.store.remote.settings import CacheSettings
from closurescan.model.codec import decode, encode
from closurescan.model.paths import PathInfo
from closurescan.model.text import without_credentials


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
