"""Where one derivation's attributes name the outputs of others."""

import hashlib
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from closurescan.model.paths import NIX32_DIGITS, nix32
from closurescan.nix.derivations import Derivation

# A store path's base name, or the placeholder for an output that is named by its content.
_REFERENCE = re.compile(rf"/([{NIX32_DIGITS}]{{32}})(?:-[\w+.?=-]+|[{NIX32_DIGITS}]{{20}})")
_ASSIGNMENT = re.compile(r"""(?:-D)?([A-Za-z_]\w*)(?::\w+)?\+?=["']?[\w./-]*\Z""")
_LINKER_FOLDER_FLAG = re.compile(r"-L[\w./+@-]*\Z")
_CONTEXT_CHARACTERS = 300


class Mention(NamedTuple):
    """One place at which a derivation names an output of another."""

    derivation: str
    output: str
    attribute: str
    place: re.Match[str]

    @property
    def variable(self) -> str | None:
        """`CC` in `export CC=PATH/bin/gcc`, and likewise in a CMake flag."""
        found = _ASSIGNMENT.search(self._before)
        return found[1] if found else None

    @property
    def is_linker_folder(self) -> bool:
        return _LINKER_FOLDER_FLAG.search(self._before) is not None

    @property
    def _before(self) -> str:
        start = self.place.start()
        return self.place.string[max(start - _CONTEXT_CHARACTERS, 0) : start]


class Outputs:
    """The outputs of the derivations read so far, by the hash in their paths."""

    def __init__(self) -> None:
        self._by_hash: dict[str, tuple[str, str]] = {}

    def add(self, derivation: Derivation) -> None:
        for name in derivation.output_names:
            path = derivation.outputs.get(name) or _placeholder(derivation, name)
            self._by_hash[os.path.basename(path)[:32]] = derivation.path, name

    def mentioned_by(self, derivation: Derivation) -> list[Mention]:
        """In the order of the text, within each attribute."""
        return [
            Mention(*output, attribute, place)
            for attribute, value in derivation.attributes.items()
            if value
            for text in ((value,) if isinstance(value, str) else _texts_in(value))
            if "/" in text
            for place in _REFERENCE.finditer(text)
            if (output := self._by_hash.get(place[1]))
        ]


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)


def _placeholder(derivation: Derivation, output: str) -> str:
    """What Nix writes in place of an output whose path is known only once it is built."""
    name = derivation.name if output == "out" else f"{derivation.name}-{output}"
    identity = f"nix-upstream-output:{os.path.basename(derivation.path)[:32]}:{name}"
    return nix32(hashlib.sha256(identity.encode()).digest())
