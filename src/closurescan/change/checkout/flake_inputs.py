"""Where a flake under review may take its inputs from. Nix fetches them before any check applies."""

import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, unquote

from closurescan.errors import UnreadableError
from closurescan.nix.command import Nix
from closurescan.nix.options import flags

_LOCAL = re.compile(r"(?:path:|(?:git\+)?file://)(/[^?]*)")


class FlakeInputs:
    def __init__(self) -> None:
        self._trusted: set[str] = set()

    @property
    def prefixes(self) -> list[str]:
        """List them as `allowed-uris` takes them, which is by whole folders."""
        return sorted(set(map(_prefix_of, self._trusted)))

    @property
    def folders(self) -> list[str]:
        return sorted(unquote(found[1]) for found in map(_LOCAL.match, self._trusted) if found)

    def trust(self, nix: Nix, flake: str) -> None:
        self._trusted.update(_addresses(nix, flake))

    def check(self, nix: Nix, flake: str, allowed_uris: str) -> None:
        for address in set(_addresses(nix, flake)) - self._trusted:
            is_plain = not _LOCAL.match(address) and "?host=" not in address
            is_beside = is_plain and _prefix_of(address) in self.prefixes  # as a newer tarball is
            if not is_beside and not address.startswith(tuple(allowed_uris.split())):
                raise UnreadableError(
                    f"its flake has a new input, {address}; if you trust that, add"
                    f" --option allowed-uris {_prefix_of(address)}"
                )


def _addresses(nix: Nix, flake: str) -> Iterator[str]:
    overrides = flags("--override-input", nix.options.override_input)
    shown = nix.json("flake", "metadata", "--json", "--no-write-lock-file", *overrides, flake)
    inputs = (node["locked"] for node in shown["locks"]["nodes"].values() if "locked" in node)
    # Nix itself keeps a relative path inside its flake.
    return (_address_of(each) for each in inputs if os.path.isabs(each.get("path", "/")))


def _address_of(locked: dict[str, Any]) -> str:
    if "owner" in locked:
        host = f"?host={locked['host']}" if "host" in locked else ""
        return f"{locked['type']}:{locked['owner']}/{locked['repo']}/{host}"
    if "path" in locked:
        return f"path:{quote(locked['path'])}"
    return f"git+{locked['url']}" if locked["type"] == "git" else str(locked["url"])


def _prefix_of(address: str) -> str:
    return address.partition("?")[0].rpartition("/")[0] + "/"
