"""The nightly job's TOML file."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, TypeVar

from closurescan.errors import UsageError
from closurescan.matrix.settings import ROOM, SERVER, MatrixSettings, Route
from closurescan.model.packages import ScanOptions
from closurescan.nix.installable import file_expression, nix_value
from closurescan.nix.options import NixOptions
from closurescan.report.addresses import Addresses
from closurescan.settings.files import read_toml, reject_unknown_keys

T = TypeVar("T")
_WEB = (re.compile(r"https?://\S+"), "an http or https URL")
_SERVER = (SERVER, "an http or https URL, or a server's name")
_CACHE = (re.compile(r"(?:https?|file)://\S+"), "an http, https or file URL")
_ROOM = (ROOM, "a room's #alias:server or !id")
_CACHE_KEYS = "urls trusted_keys netrc_file"
_TYPE_NAMES = {
    str: "text in quotes",
    int: "a whole number",
    list: "a list",
    dict: "a table",
    bool: "true or false",
}

Form = tuple[re.Pattern[str], str]


@dataclass(frozen=True)
class Config:
    sets: tuple[str, ...]
    output: str
    configurations: dict[str | None, NixOptions]  # by name; a file that names none has one
    options: ScanOptions
    addresses: Addresses
    matrix: MatrixSettings | None
    history: str | None
    keep: int
    suppressions: str | None
    scheduler: str | None
    jobs: int | None


class _Table:
    """Hands out checked values, so that every complaint names its key."""

    def __init__(
        self, file: str, values: dict[str, Any], keys: str | Collection[str], prefix: str = ""
    ) -> None:
        known = keys.split() if isinstance(keys, str) else keys
        reject_unknown_keys(values, known, f"{file}, in [{prefix[:-1]}]" if prefix else file)
        self.values = values
        self._file = file
        self._prefix = prefix

    def wrong(self, key: str, complaint: str) -> UsageError:
        return UsageError(f"{self._file}: '{self._prefix}{key}' {complaint}")

    def get(self, key: str, kind: type[T]) -> T | None:
        value = self.values.get(key)
        if value is not None and type(value) is not kind:
            raise self.wrong(key, f"must be {_TYPE_NAMES[kind]}")
        return value

    def text(self, key: str, form: Form | None = None) -> str | None:
        value = self.get(key, str)
        return None if value is None else self._checked(key, value, form)

    def required(self, key: str, form: Form | None = None) -> str:
        if (value := self.text(key, form)) is None:
            raise self.wrong(key, "is missing")
        return value

    def texts(self, key: str, form: Form | None = None) -> tuple[str, ...]:
        return tuple(self._checked(key, item, form) for item in self.get(key, list) or ())

    def number(self, key: str, default: int, least: int = 1) -> int:
        value = self.get(key, int)
        if value is not None and value < least:
            raise self.wrong(key, f"must be at least {least}")
        return default if value is None else value

    def path(self, key: str) -> str | None:
        value = self.text(key)
        return value and self.beside_file(value)

    def beside_file(self, path: str) -> str:
        return os.path.join(os.path.dirname(os.path.abspath(self._file)), os.path.expanduser(path))

    def table(self, key: str, keys: str | Collection[str], values: object = None) -> "_Table":
        values = (self.get(key, dict) or {}) if values is None else values
        if not isinstance(values, dict):
            raise self.wrong(key, "must be a list of tables")
        return _Table(self._file, values, keys, f"{self._prefix}{key}.")

    def _checked(self, key: str, value: object, form: Form | None) -> str:
        if not isinstance(value, str) or not value.strip() or "\0" in value:
            raise self.wrong(key, "must hold text in quotes, and not empty text")
        if form and not form[0].fullmatch(value.strip()):
            raise self.wrong(key, f"must be {form[1]}")
        return value.strip()


def load_config(file: str) -> Config:
    top = _Table(
        file,
        read_toml(file),
        "sets output site_url history keep suppressions plugins scheduler jobs nixpkgs caches matrix"
        " configurations run",
    )
    nixpkgs = top.table("nixpkgs", "source flake config overlays systems source_url")
    if not (sets := top.texts("sets")):
        raise top.wrong("sets", 'is missing: write sets = ["python3Packages"]')
    if flake := nixpkgs.text("flake"):
        for key in nixpkgs.values.keys() & {"source", "config", "overlays"}:
            raise nixpkgs.wrong(key, "cannot go with 'nixpkgs.flake'")
        flake = os.path.normpath(top.beside_file(flake)) if flake.startswith(".") else flake
        sets = tuple(f"{flake}#{name}" for name in sets)
    return Config(
        sets=sets,
        output=top.beside_file(top.required("output")),
        configurations=_configurations(top, nixpkgs),
        options=ScanOptions(
            plugins=tuple(map(top.beside_file, top.texts("plugins"))),
            run=top.get("run", bool) is not False,
        ),
        addresses=Addresses(top.text("site_url", _WEB), nixpkgs.text("source_url", _WEB)),
        matrix=_matrix_settings(top) if "matrix" in top.values else None,
        history=top.path("history"),
        keep=top.number("keep", 90, least=2),
        suppressions=top.path("suppressions"),
        scheduler=top.text("scheduler"),
        jobs=top.number("jobs", 0) or None,
    )


def _configurations(top: _Table, nixpkgs: _Table) -> dict[str | None, NixOptions]:
    """Each named configuration has the file's settings, but for those that it gives itself."""
    caches, named = top.table("caches", _CACHE_KEYS), top.get("configurations", dict) or {}
    tables = top.table("configurations", named)
    found: dict[str | None, NixOptions] = {}
    for name in named:
        if not re.fullmatch(r"[A-Za-z0-9][\w-]*", name, re.ASCII):
            raise tables.wrong(
                name, "must be named in letters, digits and hyphens: it is a folder of the site"
            )
        own = tables.table(name, "config overlays caches")
        for key in own.values.keys() - {"caches"} if "flake" in nixpkgs.values else ():
            raise own.wrong(key, "cannot go with 'nixpkgs.flake'")
        own.values = {
            key: nixpkgs.values[key] for key in nixpkgs.values.keys() & {"config", "overlays"}
        } | own.values
        found[name] = _nix_options(
            nixpkgs, own, own.table("caches", _CACHE_KEYS) if "caches" in own.values else caches
        )
    return found or {None: _nix_options(nixpkgs, nixpkgs, caches)}


def _nix_options(nixpkgs: _Table, own: _Table, caches: _Table) -> NixOptions:
    source = nixpkgs.text("source")
    is_path = source is not None and not re.match(r"<|\w+:", source)
    config = own.values.get("config")
    files = (file_expression(own.beside_file(file)) for file in own.texts("overlays"))
    overlays = " ".join(f"(import ({file}))" for file in files)
    try:
        expression = nix_value(config) if isinstance(config, dict) else own.text("config")
    except TypeError:
        raise own.wrong("config", "cannot hold dates") from None
    keys = caches.texts(
        "trusted_keys", (re.compile(r"[^\s:]+:[\w+/]{43}="), "a public key, NAME:BASE64")
    )
    settings = {
        "extra-trusted-public-keys": " ".join(keys),
        "netrc-file": caches.path("netrc_file"),
    }
    return NixOptions(
        file=os.path.normpath(nixpkgs.beside_file(source)) if source and is_path else source,
        arg=tuple(
            (name, text)
            for name, text in (("config", expression), ("overlays", overlays and f"[ {overlays} ]"))
            if text
        ),
        option=tuple((name, value) for name, value in settings.items() if value),
        system=",".join(nixpkgs.texts("systems")) or None,
        from_cache=caches.texts("urls", _CACHE),
    )


def _matrix_settings(top: _Table) -> MatrixSettings:
    keys = "homeserver user room routes token_file max_pings opt_out mute_power_level replies_per_minute"
    matrix = top.table("matrix", keys)
    routes = (
        matrix.table("routes", "pattern room", each) for each in matrix.get("routes", list) or ()
    )
    defaults = MatrixSettings()
    return MatrixSettings(
        homeserver=matrix.required("homeserver", _SERVER),
        user=matrix.text("user"),
        rooms=(matrix.required("room", _ROOM),),
        routes=tuple(
            Route(route.required("pattern"), route.required("room", _ROOM)) for route in routes
        ),
        token_file=matrix.path("token_file"),
        max_pings=matrix.number("max_pings", defaults.max_pings, least=0),
        opt_out=matrix.texts("opt_out"),
        mute_power_level=matrix.number("mute_power_level", defaults.mute_power_level, least=0),
        replies_per_minute=matrix.number("replies_per_minute", defaults.replies_per_minute),
    )
