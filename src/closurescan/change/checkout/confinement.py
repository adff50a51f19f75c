"""Keeps the Nix code of a revision away from the user's files, variables and network.

Nix's restricted mode refuses such reads with a clear message, but it has holes: `fetchurl` follows
a symlink out of the checkout, for one. So the evaluator also runs where those files do not exist.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote, unquote

from closurescan.change.checkout.nix_sandbox import NixSandbox
from closurescan.change.checkout.relocation import Relocation
from closurescan.change.checkout.workspace import Workspace
from closurescan.errors import UnreadableError
from closurescan.nix.command import Nix, NixError
from closurescan.nix.installable import evaluation_flags, nix_value
from closurescan.nix.options import Confinement, NixOptions, flags
from closurescan.nix.syntax import paths_in

_RESTRICTIONS = (
    ("restrict-eval", "true"),
    ("nix-path", ""),
    ("accept-flake-config", "false"),
    ("allow-unsafe-native-code-during-evaluation", "false"),
)
_FETCHING_FEATURES = {"flakes", "fetch-tree"}  # Restricted mode does not check all that they fetch.
# nixpkgs reads these variables, and can no longer, so they reach it as its `config`.
_PERMISSIONS = {
    "NIXPKGS_ALLOW_UNFREE": "allowUnfree = true;",
    "NIXPKGS_ALLOW_INSECURE": "allowInsecurePredicate = _: true;",
    "NIXPKGS_ALLOW_BROKEN": "allowBroken = true;",
    "NIXPKGS_ALLOW_UNSUPPORTED_SYSTEM": "allowUnsupportedSystem = true;",
}
_LOCAL = re.compile(r"(?:path:|(?:git\+)?file://)(/[^?]*)")


class Confiner:
    """Restricts what the Nix code of a revision may read."""

    def __init__(self, nix: NixOptions, workspace: Workspace, *, needs_sandbox: bool) -> None:
        self._nix = Nix(nix)
        self._workspace = workspace
        self._sandbox = NixSandbox(
            self._nix, workspace.folder / "nix-cache", is_required=needs_sandbox
        )
        self._inputs = FlakeInputs()

    def confined(self, moved: Relocation, flakes: Sequence[str], *, is_trusted: bool) -> NixOptions:
        """Return the options under which Nix evaluates a copy, in which the `flakes` lie.

        Later revisions of a flake may fetch their inputs from where a trusted one does.
        """
        if is_trusted:
            for flake in flakes:
                self._inputs.trust(self._nix, flake)
        options, tree = moved.options(self._nix.options), moved.tree
        # NIX_PATH often leads to the checkout itself, with its ignored files and git's settings.
        search_path = list(map(moved.search_entry, self._search_path(options)))
        readable = [
            *(tree, str(self._workspace.scratch), self._sandbox.store_dir),
            *(entry.partition("=")[2] for entry in search_path),
            *_named_files(options),
            *self._inputs.folders,
        ]
        readable = list(dict.fromkeys(_with_real_paths(readable)))
        words = self._flags(search_path, readable, tree, for_flakes=bool(flakes))
        # Git reads the copy's history from these.
        objects = self._workspace.repository.objects
        with open(f"{objects}/info/alternates", errors="surrogateescape") as borrowed:
            seen = [*readable, objects, *borrowed.read().splitlines()]
        confinement = Confinement(tuple(readable), words, *self._sandbox.around(seen))
        local = tuple(each for each in options.include if os.path.exists(each.rpartition("=")[2]))
        options = replace(options, include=local, confinement=confinement)
        for flake in flakes:
            self._inputs.check(Nix(options), flake, self._sandbox.settings.get("allowed-uris", ""))
        granted = [text for name, text in _PERMISSIONS.items() if os.environ.get(name) == "1"]
        if granted and not flakes:
            return with_config(options, " ".join(granted))
        return options

    def _flags(
        self, search_path: list[str], readable: list[str], tree: str, *, for_flakes: bool
    ) -> tuple[str, ...]:
        words = []
        # Nix has no setting for what may be read: it goes by the search path.
        for entry in (*search_path, *(f"closurescan-may-read={path}" for path in readable)):
            words += ["-I", entry]
        features = self._sandbox.settings["experimental-features"].split()
        is_asked_for = any("flakes" in value for _, value in self._nix.options.option)
        if not (for_flakes or is_asked_for):
            features = [name for name in features if name not in _FETCHING_FEATURES]
        allowed = [f"git+file://{quote(os.path.dirname(tree))}/", *self._inputs.prefixes]
        settings = (
            *_RESTRICTIONS,
            ("experimental-features", " ".join(features)),
            ("extra-allowed-uris", " ".join(allowed)),
        )
        return (*words, *flags("--option", settings))

    def _search_path(self, options: NixOptions) -> list[str]:
        """List the search path as files. Restricted mode drops its defaults, and fails on dead URLs."""
        evaluate = ("eval", "--json", "--impure", *evaluation_flags(options), "--expr")
        entries: list[tuple[str, str]] = []
        for entry in self._nix.json(*evaluate, "builtins.nixPath"):
            prefix, path = entry["prefix"], entry["path"]
            if re.match(r"\w+:", path) and not (prefix and prefix in dict(entries)):
                with suppress(NixError):
                    lookup = f'builtins.findFile [ {nix_value(entry | {"prefix": "it"})} ] "it"'
                    path = self._nix.json(*evaluate, f"toString ({lookup})")
            if os.path.exists(path):
                entries.append((prefix, os.path.abspath(path)))
        return [f"{prefix}={path}" for prefix, path in entries]


def with_config(options: NixOptions, defaults: str) -> NixOptions:
    """Add Nix bindings to the argument `config`. What the user has set there wins."""
    given = dict(options.arg).get("config", "{ }")
    merged = f"(c: if builtins.isAttrs c then {{ {defaults} }} // c else c) ({given}\n)"
    others = (pair for pair in options.arg if pair[0] != "config")
    return replace(options, arg=(*others, ("config", merged)))


def _named_files(options: NixOptions) -> Iterator[str]:
    if options.file:
        yield options.file
    for _, text in options.arg:
        yield from paths_in(text)
    yield from (text for _, text in options.argstr if text.startswith("/"))
    for _, reference in options.override_input:
        yield re.sub(r"\A(?:path:|git\+file:(?://)?)", "", reference).partition("?")[0]


def _with_real_paths(paths: Sequence[str]) -> Iterator[str]:
    for path in filter(os.path.exists, paths):
        if os.path.realpath(path) != "/":
            yield from (os.path.abspath(path), os.path.realpath(path))


class FlakeInputs:
    """Remembers where trusted flakes fetch from, and refuses a flake that fetches elsewhere."""

    def __init__(self) -> None:
        self._trusted: set[str] = set()

    @property
    def prefixes(self) -> list[str]:
        """List the trusted addresses as `allowed-uris` takes them, which is by whole folders."""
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
    if locked["type"] == "git":
        return f"git+{locked['url']}"
    return str(locked["url"])


def _prefix_of(address: str) -> str:
    return address.partition("?")[0].rpartition("/")[0] + "/"
