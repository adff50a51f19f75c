"""The targets of a command, given as words or, as to nix-build, as a file and -A."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from closurescan.cli import output
from closurescan.cli.command import Function, declare, parameters_of, repeatable
from closurescan.errors import UsageError
from closurescan.nix.command import Nix
from closurescan.nix.installable import SEARCH_PATH_NIXPKGS, Installable
from closurescan.nix.options import NixOptions
from closurescan.nix.revisions import origin_of


def takes_targets(metavar: str, *, in_checkout: bool = False) -> Callable[[Function], Function]:
    """Pass the function `targets` if the metavar ends in an ellipsis, and else one `target`.

    `in_checkout` is for a command that takes its packages from the checkout around it.
    """

    def decorate(function: Function) -> Function:
        def with_targets(
            *,
            words: Annotated[
                list[str],
                Argument(metavar=metavar.strip("[]."), default_factory=list, show_default=False),
            ],
            attributes: Annotated[
                list[str], repeatable("-A", "--attr", metavar="ATTR", help="As in nix-build.")
            ],
            nix: NixOptions,
            **others: Any,
        ) -> Any:
            if attributes:
                words, nix = attributes, replace(nix, file=_file_among(words, nix))
            if not in_checkout and not nix.file and any(map(_is_bare_attribute, words)):
                _say_which_nixpkgs(nix)
            if metavar.endswith("..."):
                return function(targets=words, nix=nix, **others)
            if len(words) != 1:
                raise UsageError(f"name one {metavar}; there are {len(words)}")
            return function(target=words[0], nix=nix, **others)

        others = [
            each for each in parameters_of(function) if each.name not in ("target", "targets")
        ]
        declare(with_targets, [*parameters_of(with_targets)[:2], *others], function.__doc__)
        return with_targets

    return decorate


def _file_among(words: list[str], nix: NixOptions) -> str:
    files = list(words)
    if nix.file:
        files.append(nix.file)
    if len(files) > 1:
        raise UsageError(
            f"-A looks attributes up in one file, and these are more: {' '.join(files)}"
        )
    if files:
        return files[0]
    if not os.path.exists("default.nix"):
        raise UsageError("-A needs a file, and there is no default.nix here; try '<nixpkgs>' -A")
    return "."


def _is_bare_attribute(word: str) -> bool:
    is_file = os.path.isfile(word) or os.path.islink(word)
    return word != "-" and not is_file and not word.startswith(".") and not set(word) & set("/#:")


def _say_which_nixpkgs(nix: NixOptions) -> None:
    """Whoever stands in a checkout of nixpkgs is likely to think that it is the one in use."""
    here = Path.cwd()
    checkout = next(filter(_is_nixpkgs, (here, *here.parents)), None)
    if checkout is None:
        return
    used = origin_of(Nix(nix), Installable((), file=SEARCH_PATH_NIXPKGS)).root
    if used is None or Path(used).resolve() != checkout:
        which = f"<nixpkgs> at {used}" if used else "the flake nixpkgs"
        output.say(f"using {which}; for this checkout, add -f {os.path.relpath(checkout)}")


def _is_nixpkgs(folder: Path) -> bool:
    marks = (folder / "pkgs", folder / ".version")
    return os.path.exists(folder / "default.nix") and any(map(os.path.exists, marks))
