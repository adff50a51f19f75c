"""Finds the line that gives a derivation its other toolchain, by asking Nix.

The files that the evaluation reads are searched for the names of toolchains. Each name that it
really uses is then made to throw, in a copy, and the derivations that stop evaluating depend on it.
"""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from closurescan.errors import UnreadableError
from closurescan.forecast.sites import CLUES, Site, sites_in
from closurescan.model.paths import StorePath
from closurescan.model.text import without_colour
from closurescan.nix.command import Nix, NixError
from closurescan.nix.edited import FILE_TRACE, EditedTree
from closurescan.nix.evaluate import apply_to
from closurescan.nix.installable import Installable, nix_source, nix_value
from closurescan.nix.syntax import Change, NixFile

_SITE_TRACE = "trace: closurescan-site "
_AT_ONCE = 2


class Probe(NamedTuple):
    """One attribute of a derivation, which brings it a runtime."""

    place: tuple[str, ...]
    attribute: str | None  # None for the value at `place` itself
    major: str | None = None  # of the GCC whose runtime that is
    file: str | None = None  # in which the derivation is defined
    names_runtime: bool = False  # by its path, and not through a compiler wrapper
    is_llvm: bool = False
    propagator: str | None = None  # the name of the input that passes a compiler on to it

    def may_be_pinned_at(self, site: Site) -> bool:
        if site.is_compiler_of_any:
            return site.file.path == self.file and self.names_runtime
        if site.major:
            return site.major == self.major
        return self.is_llvm or not site.name


def find_pins(
    nix: Nix, source: Installable, probes: Sequence[Probe], stdenv: tuple[str, ...] | None
) -> dict[Probe, Site]:
    """Find the line that pins each probe. `stdenv` is the attribute of the set's own, never a pin."""
    of_set = [Probe(stdenv, None)] if stdenv else []
    with tempfile.TemporaryDirectory(prefix="closurescan-") as folder:
        tree = EditedTree(source, nix.options, folder)
        trial = _Trial(nix, tree)
        _, imported = trial.evaluate(probes, [], FILE_TRACE)
        sites: list[Site] = []
        for file in _parsed(filter(tree.may_read, imported)):
            for site in dict.fromkeys(sites_in(file)):
                if any(probe.may_be_pinned_at(site) for probe in probes):
                    sites.append(site)
        if not sites:
            return {}
        used = trial.used(sites, probes, but=of_set)
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            answers = pool.map(lambda site: trial.stopped_by(site, probes), used)
            stopped = dict(zip(used, answers, strict=True))

    def preference(probe: Probe, site: Site) -> tuple[int, ...]:
        # The pin of a dependency or of a dependant stops this derivation too, and others with it.
        return (
            site.file.path != probe.file,
            site.major is None,
            len(stopped[site]),
            site.is_compiler_of_any,
        )

    pins = {}
    for probe in probes:
        if needed := [site for site in used if probe in stopped[site]]:
            pins[probe] = min(needed, key=partial(preference, probe))
    return pins


class _Trial:
    """Evaluates probes in a copy of the tree with some files changed."""

    def __init__(self, nix: Nix, tree: EditedTree) -> None:
        self._nix = nix
        self._tree = tree

    def used(self, sites: list[Site], probes: Sequence[Probe], but: list[Probe]) -> list[Site]:
        """List the sites that Nix evaluates for `probes`, and not for those in `but`."""
        changes: dict[NixFile, list[Change]] = {}
        for number, site in enumerate(sites):
            start, end = site.node.start_byte, site.node.end_byte
            opening = f'(builtins.trace "closurescan-site {number}" ('
            changes.setdefault(site.file, []).extend(
                [Change(start, start, opening), Change(end, end, "))")]
            )
        files = [file.changed(each) for file, each in changes.items()]
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            asked = pool.map(lambda each: self.evaluate(each, files, _SITE_TRACE)[1], (probes, but))
            wanted, unwanted = asked
        return [sites[int(number)] for number in wanted if number not in unwanted]

    def stopped_by(self, site: Site, probes: Sequence[Probe]) -> list[Probe]:
        """List the probes that no longer evaluate once the site throws."""
        asked = [probe for probe in probes if probe.may_be_pinned_at(site)]
        without = site.file.changed([Change.replacing(site.node, '(builtins.throw "")')])
        try:
            evaluates, _ = self.evaluate(asked, [without])
        except NixError:
            return []
        return [probe for probe, does in zip(asked, evaluates, strict=True) if not does]

    def evaluate(
        self, probes: Sequence[Probe], files: list[NixFile], mark: str | None = None
    ) -> tuple[list[bool], list[str]]:
        """Return whether each probe evaluates, and what was traced after `mark`."""
        traced: dict[str, None] = {}

        def note(line: str) -> bool:
            _, is_marked, text = without_colour(line).partition(mark or "\n")
            if is_marked:
                traced[text] = None
            return bool(is_marked)

        root = self._tree.with_files(files, traces_files=mark == FILE_TRACE)
        asked = Path(f"{root.file}.probes")  # They may not fit into one argument.
        requests = [
            {"place": p.place, "attribute": p.attribute, "propagator": p.propagator} for p in probes
        ]
        asked.write_text(f"({nix_source('probe.nix')}) {nix_value(requests)}", encoding="utf-8")
        function = f"import {nix_value(str(asked))}"
        return apply_to(self._nix, root, function, note), list(traced)


def _parsed(imported: Iterable[str]) -> Iterator[NixFile]:
    paths = (f"{path}/default.nix" if os.path.isdir(path) else path for path in imported)
    for path in dict.fromkeys(paths):
        try:
            content = Path(path).read_bytes()
        except OSError as error:
            if StorePath.containing(path):
                raise UnreadableError(f"cannot read {path}: {error.strerror}") from None
            continue  # Nix has some files built in.
        if CLUES.search(content):
            yield NixFile(path, content)
