"""Evaluates an expression that tries many attributes, any of which may end the evaluator."""

import json
from typing import Any

from closurescan.errors import TimeLimitError
from closurescan.model.text import without_colour
from closurescan.nix.command import Nix, NixError
from closurescan.nix.installable import Installable, nix_source, nix_value
from closurescan.nix.sets import ATTRIBUTE_TIMEOUT

_TRYING = "trace: closurescan-try "


class Attempts:
    def __init__(self, nix: Nix) -> None:
        self._nix = nix
        self._fatal: list[object] = []  # attribute paths that have ended an evaluator

    def apply(self, file: str, given: str, root: Installable) -> dict[str, Any]:
        """Apply one of our Nix files to `root`, and start again without each attribute that is fatal."""
        tried: list[object] = []

        def note_attempt(line: str) -> bool:
            _, is_attempt, attribute = without_colour(line).partition(_TRYING)
            if is_attempt:
                tried[:] = [json.loads(attribute)]
            return bool(is_attempt)

        while True:
            tried.clear()
            function = f"({nix_source(file)}) {{ {given} skip = {nix_value(self._fatal)}; }}"
            arguments = ("eval", "--json", "--apply", function, *root.arguments(self._nix.options))
            timeout = self._nix.evaluation_timeout(ATTRIBUTE_TIMEOUT)
            try:
                return dict(self._nix.json(*arguments, timeout=timeout, consume=note_attempt))
            except (NixError, TimeLimitError):
                if not tried or tried[0] in self._fatal:
                    raise
                self._fatal += tried
