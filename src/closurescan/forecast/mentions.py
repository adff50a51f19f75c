"""Where one derivation's attributes name the outputs of others."""

import hashlib
import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from closurescan.model.paths import NIX32_DIGITS, nix32
from closurescan.nix.derivations import Derivation

# A store path's base name, or the placeholder for an output that is named by its content.
_REFERENCE = re.compile(rf"/([{NIX32_DIGITS}]{{32}})(?:-[\w+.?=-]+|[{NIX32_DIGITS}]{{20}})")
_ASSIGNMENT = re.compile(r"""(?:-D)?([A-Za-z_]\w*)(?::\w+)?\+?=["']?[\w./-]*\Z""")
_LINKER_FOLDER_FLAG = re.compile(r"-L[\w./+@-]*\Z")
_CONTEXT_CHARACTERS = 300
# These name what must stay out of the outputs, or may be in them. They bring nothing in.
_REFERENCE_CHECKS = frozenset(
    {
        *("allowedReferences", "allowedRequisites", "outputChecks"),
        *("disallowedReferences", "disallowedRequisites"),
    }
)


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
        """List them in the order of the text, within each attribute."""
        mentions = []
        for attribute, value in derivation.attributes.items():
            if not value or attribute in _REFERENCE_CHECKS:
                continue
            for place in _references_in(value):
                if output := self._by_hash.get(place[1]):
                    mentions.append(Mention(*output, attribute, place))
        return mentions


def _references_in(value: object) -> Iterable[re.Match[str]]:
    """Search a string, or every string in a structured attribute."""
    if isinstance(value, str):
        return _REFERENCE.finditer(value) if "/" in value else ()
    if isinstance(value, dict):
        value = list(value.values())
    places: list[re.Match[str]] = []
    if isinstance(value, list):
        for item in value:
            places += _references_in(item)
    return places


def _placeholder(derivation: Derivation, output: str) -> str:
    """What Nix writes in place of an output whose path is known only once it is built."""
    name = derivation.name if output == "out" else f"{derivation.name}-{output}"
    identity = f"nix-upstream-output:{os.path.basename(derivation.path)[:32]}:{name}"
    return nix32(hashlib.sha256(identity.encode()).digest())
