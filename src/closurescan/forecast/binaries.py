"""What the outputs that are built already, in this machine's store, add to their derivations."""

import os
from collections.abc import Iterator
from functools import cache

from closurescan.closure.elf.facts import ElfFacts, read_facts
from closurescan.closure.elf.source import FileSource
from closurescan.forecast.graph import Node


class Binaries:
    """Each answer is None where the binaries are not at hand."""

    def __init__(self) -> None:
        self._read = cache(_libraries_of)

    def needs(self, node: Node, soname: str) -> bool | None:
        found = self._read(node.outputs)
        return found and soname in found[0]

    def links_against(self, user: Node, used: Node) -> bool | None:
        """An output with no binaries, such as an environment, passes on whatever it holds."""
        needed, _ = self._read(user.outputs) or (None, None)
        _, offered = self._read(used.outputs) or (None, None)
        if needed is None or offered is None or not (needed or user.is_module):
            return None
        return not needed.isdisjoint(offered)


def _libraries_of(outputs: tuple[str, ...]) -> tuple[frozenset[str], frozenset[str]] | None:
    """Return the libraries that its files need, and those that they are."""
    if not outputs or not os.path.exists(min(outputs, key=len)):
        return None
    try:
        files = [pair for output in outputs for pair in _elf_files(output)]
    except OSError:
        return None
    needed = frozenset(os.path.basename(name) for _, facts in files for name in facts.needed)
    return needed, frozenset(facts.soname or name for name, facts in files)


def _elf_files(output: str) -> Iterator[tuple[str, ElfFacts]]:
    for folder, _, names in os.walk(output):
        for name in names:
            path = f"{folder}/{name}"
            if os.path.isfile(path) and (".so" in name or os.access(path, os.X_OK)):
                with open(path, "rb") as file:
                    facts = read_facts(FileSource(file.fileno(), os.path.getsize(path)))
                if isinstance(facts, ElfFacts):
                    yield name, facts
