"""Reshapes the command line where Typer cannot follow Nix's spelling."""

import difflib
import json
import os
from collections.abc import Collection, Sequence

from closurescan.errors import UsageError

PAIR_OPTIONS = ("--arg", "--argstr", "--option", "--override-input")
_ABOUT_THE_PROGRAM = ("-h", "--help", "--version", "--install-completion", "--show-completion")
_SWITCHES = (
    "--json",
    "--impure",
    "--symbols",
    "--build",
    "--verify",
    "--no-run",
    "--inherit-env",
    "--dry-run",
)


def lift_pairs(argv: Sequence[str]) -> list[str]:
    """`--arg NAME VALUE` becomes one word, since Typer has no repeatable two-value options."""
    words = list(argv)
    lifted: list[str] = []
    while words:
        word = words.pop(0)
        if word == "--":
            return [*lifted, word, *words]
        if word.partition("=")[0] in PAIR_OPTIONS:
            if "=" in word or len(words) < 2:
                raise UsageError(f"{word.partition('=')[0]} takes two values, a name and a value")
            word = f"{word}={json.dumps([words.pop(0), words.pop(0)])}"
        lifted.append(word)
    return lifted


def pairs(lifted: Sequence[str] | None) -> tuple[tuple[str, str], ...]:
    return tuple((name, value) for name, value in map(json.loads, lifted or ()))


def with_command(argv: Sequence[str], commands: Collection[str], default: str) -> list[str]:
    """The command first: as with Nix, flags may come before it. If there is none, the default."""
    if not argv or argv[0] in _ABOUT_THE_PROGRAM:
        return list(argv)
    takes_value = False
    for place, word in enumerate(argv):
        if not takes_value and not word.startswith("-"):
            if word in commands:
                return [word, *argv[:place], *argv[place + 1 :]]
            break
        takes_value = not takes_value and "=" not in word and word not in _SWITCHES
    return [default, *argv]


def mistyped_command(argv: Sequence[str], commands: Collection[str]) -> str | None:
    """Return the command that the first word resembles. The word may still name a package."""
    word = argv[0] if argv else ""
    if word in commands or not word.isalpha() or os.path.lexists(word):
        return None
    return next(iter(difflib.get_close_matches(word.lower(), commands, n=1, cutoff=0.75)), None)
