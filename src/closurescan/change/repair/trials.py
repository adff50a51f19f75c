"""The user's package set with an overlay on top, as a file of our own."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from closurescan.change.repair.candidates import Shape
from closurescan.change.repair.overlay import Attribute, Edit, Idiom, interpreter_of, overlay_text
from closurescan.nix.command import Nix, NixError
from closurescan.nix.evaluate import apply_to
from closurescan.nix.installable import Installable, nix_source, nix_string, nix_value
from closurescan.nix.literals import with_paths_moved


class Trials:
    def __init__(self, nix: Nix, source: Installable, folder: str) -> None:
        self._nix = nix
        self._source = source
        self._folder = folder
        self._count = 0

    def inside_set(self, attribute: Attribute) -> Attribute:
        """Drop the words by which a flake's package set is reached."""
        is_spelled_out = self._source.flake is not None and attribute[:1] == ("legacyPackages",)
        return attribute[2:] if is_spelled_out else attribute

    def with_edits(self, edits: Sequence[Edit]) -> Installable:
        """Return the target, in the set with these edits."""
        return self._with_overlay(overlay_text(edits))

    def takes_overlays(self) -> bool:
        """A file may accept any argument, and ignore it."""
        marked = self._with_overlay("final: prev: { closurescanWasHere = true; }").at()
        try:
            return bool(apply_to(self._nix, marked, "set: set ? closurescanWasHere"))
        except NixError:
            return False

    def _with_overlay(self, overlay: str) -> Installable:
        self._count += 1
        file = f"{self._folder}/{self._count}.nix"
        plain, with_overlay = self._expressions()
        text = (
            f"{{ ... }}:\nlet\n  overlay = {overlay};\n  set = {plain};\nin\n"
            "if set ? appendOverlays then set.appendOverlays [ overlay ]\n"
            f"else if set ? extend then set.extend overlay else {with_overlay}"
        )
        Path(file).write_bytes(os.fsencode(text))
        return Installable(self.inside_set(self._source.attribute), file=file)

    def shape_of(self, attribute: Attribute) -> Shape:
        scope = attribute[:-1]
        request = nix_value(
            {"scope": scope, "name": attribute[-1], "python": interpreter_of(scope)}
        )
        try:
            found = apply_to(
                self._nix, self.with_edits([]).at(), f"({nix_source('shape.nix')}) {request}"
            )
        except NixError:
            return Shape([], [])
        return Shape(
            found["arguments"], [idiom for idiom in Idiom if idiom.name in found["idioms"]]
        )

    def _expressions(self) -> tuple[str, str]:
        """Write the set as it is, and the set called with one more overlay after the user's own."""
        options, source = with_paths_moved(self._nix.options), self._source
        if source.flake is not None:
            system = nix_string(self._nix.system)
            plain = source.at("legacyPackages", self._nix.system).expression(options)
            tree = source.at("outPath").expression(options)
            return plain, f"import ({tree}) {{ system = {system}; overlays = [ overlay ]; }}"
        own = dict(options.arg).get("overlays", "[ ]")
        others = tuple(pair for pair in options.arg if pair[0] != "overlays")
        more = replace(options, arg=(*others, ("overlays", f"({own}\n) ++ [ overlay ]")))
        return source.at().expression(options), source.at().expression(more)
