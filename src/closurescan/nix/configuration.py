"""The settings that concern binary caches: as Nix shows them, or else from nix.conf."""

import os
import re
from collections.abc import Iterator
from typing import Any

from closurescan.errors import UsageError
from closurescan.nix.options import NixOptions, Pairs

_DEFAULTS: dict[str, Any] = {
    "substituters": ["https://cache.nixos.org"],
    "trusted-public-keys": ["cache.nixos.org-1:6NCHdD59X431o0gWypbMrAURkbJ16ZPMQFGspcDShjY="],
    "substitute": True,
    "require-sigs": True,
    "http-connections": 25,
    "download-attempts": 5,
    "stalled-download-timeout": 300,
    "ssl-cert-file": "",
}
_OTHER_NAMES = {
    "binary-caches": "substituters",
    "binary-cache-public-keys": "trusted-public-keys",
    "filetransfer-retry-attempts": "download-attempts",
}
_DEEPEST_INCLUDE = 16


def _system_folder() -> str:
    return os.environ.get("NIX_CONF_DIR", "/etc/nix")


def _defaults() -> dict[str, Any]:
    return _DEFAULTS | {"netrc-file": f"{_system_folder()}/netrc"}


def shown_settings(shown: dict[str, Any]) -> dict[str, Any]:
    """Read Nix's JSON. A renamed setting is found by its alias, and an absent one has its default."""
    settings = _defaults()
    for current, entry in shown.items():
        if entry.get("value") is not None:
            settings |= dict.fromkeys((current, *entry.get("aliases", ())), entry["value"])
    return settings


def read_settings(overrides: Pairs) -> dict[str, Any]:
    settings = _defaults()
    for spelling, text in (*_configured(), *overrides):
        name = spelling.removeprefix("extra-")
        name = _OTHER_NAMES.get(name, name)
        match settings.get(name):
            case list(known) if spelling.startswith("extra-"):
                settings[name] = known + text.split()
            case list():
                settings[name] = text.split()
            case bool():
                settings[name] = text in ("true", "yes", "1")
            case int() if not text.isdecimal():
                raise UsageError(f"Nix's setting {name} must be a number")
            case int():
                settings[name] = int(text)
            case str():
                settings[name] = text
    return settings


def _configured() -> Iterator[tuple[str, str]]:
    """Give each name and value in the order in which Nix applies them."""
    home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    users = os.environ.get("NIX_USER_CONF_FILES", f"{home}/nix/nix.conf").split(":")
    for file in (f"{_system_folder()}/nix.conf", *reversed(users)):
        yield from _in_file(file, 0)
    yield from _in_text(os.environ.get("NIX_CONFIG", ""), ".", 0)


def _in_file(path: str, depth: int) -> Iterator[tuple[str, str]]:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read()
    except OSError:
        return
    yield from _in_text(text, os.path.dirname(path), depth)


def _in_text(text: str, folder: str, depth: int) -> Iterator[tuple[str, str]]:
    for line in text.splitlines():
        code = line.partition("#")[0].strip()
        if (include := re.fullmatch(r"!?include\s+(\S+)", code)) and depth < _DEEPEST_INCLUDE:
            yield from _in_file(os.path.join(folder, include[1]), depth + 1)
        elif "=" in code:
            name, _, value = code.partition("=")
            yield name.strip(), value.strip()


def has_user_settings(options: NixOptions) -> bool:
    """Tell whether nixpkgs will read a config or overlays of the user's own, without being asked."""
    given = {name for name, _ in options.arg}
    files = []
    if "config" not in given:
        named = os.environ.get("NIXPKGS_CONFIG", "")
        files += [named, "~/.config/nixpkgs/config.nix", "~/.nixpkgs/config.nix"]
    if "overlays" not in given:
        if "nixpkgs-overlays" in os.environ.get("NIX_PATH", ""):
            return True
        files += ["~/.config/nixpkgs/overlays.nix", "~/.config/nixpkgs/overlays"]
    return any(os.path.exists(os.path.expanduser(file)) for file in files)
