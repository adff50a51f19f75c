"""The nightly job's TOML file: its keys, and what they ask for."""

import os
import re
from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Meta, field, structs

from closurescan.history.public import Publisher
from closurescan.model.packages import ScanOptions
from closurescan.model.toml_files import Table, Text, checked, form, read_toml, wrong
from closurescan.nix.installable import file_expression, nix_value
from closurescan.nix.options import NixOptions
from closurescan.report.addresses import Addresses
from closurescan.report.matrix.settings import SERVER, MatrixSettings, Room, Route

Texts = tuple[Text, ...]
WebAddress = Annotated[str, form(r"https?://\S+", "an http or https URL")]
CacheAddress = Annotated[str, form(r"(?:https?|file)://\S+", "an http, https or file URL")]
PublicKey = Annotated[str, form(r"[^\s:]+:[\w+/]{43}=", "a public key, NAME:BASE64")]
Server = Annotated[str, form(SERVER.pattern, "an http or https URL, or a server's name")]
NixConfig = Text | dict[str, Any]  # a Nix expression, or its value as a table


class Caches(Table):
    """This table names the binary caches that are read."""

    urls: tuple[CacheAddress, ...] = ()
    trusted_keys: tuple[PublicKey, ...] = ()
    netrc_file: Text | None = None


class Nixpkgs(Table):
    """This table says where the package set comes from, and how it is configured."""

    source: Text | None = None
    flake: Text | None = None
    config: NixConfig | None = None
    overlays: Texts | None = None
    systems: Texts = ()
    source_url: WebAddress | None = None


class Configuration(Table):
    """A named configuration takes what it leaves out from the rest of the file."""

    config: NixConfig | None = None
    overlays: Texts | None = None
    caches: Caches | None = None


class Matrix(Table):
    """This table says where the night's news is posted."""

    homeserver: Server
    room: Room
    user: Text | None = None
    routes: tuple[Route, ...] = ()
    token_file: Text | None = None
    max_pings: Annotated[int, Meta(ge=0)] = MatrixSettings.max_pings
    opt_out: Texts = ()
    mute_power_level: Annotated[int, Meta(ge=0)] = MatrixSettings.mute_power_level
    replies_per_minute: Annotated[int, Meta(ge=1)] = MatrixSettings.replies_per_minute


class NightlyFile(Table):
    """The top level of a nightly file."""

    sets: Texts = ()
    output: Text | None = None
    site_url: WebAddress | None = None
    history: Text | None = None
    keep: Annotated[int, Meta(ge=2)] = 90
    suppressions: Text | None = None
    plugins: Texts = ()
    scheduler: Text | None = None
    jobs: Annotated[int, Meta(ge=1)] | None = None
    run: bool = True
    quick: bool = False
    publish_errors: bool = False
    nixpkgs: Nixpkgs = field(default_factory=Nixpkgs)
    caches: Caches = field(default_factory=Caches)
    matrix: Matrix | None = None
    # msgspec's errors leave out the keys of a dict, so each of these is checked under its name.
    configurations: dict[str, Any] | None = None


@dataclass(frozen=True)
class Config:
    """A nightly file, checked and with its paths resolved."""

    sets: tuple[str, ...]
    output: str
    configurations: dict[str | None, NixOptions]  # by name; a file that names none has one
    options: ScanOptions
    addresses: Addresses
    publisher: Publisher
    matrix: MatrixSettings | None
    history: str | None
    keep: int
    suppressions: str | None
    scheduler: str | None
    jobs: int | None


def load_config(file: str) -> Config:
    top = checked(NightlyFile, _stripped(read_toml(file)), file)
    if not top.sets:
        raise wrong(file, "sets", 'is missing: write sets = ["python3Packages"]')
    if not top.output:
        raise wrong(file, "output", "is missing")
    sets = top.sets
    if flake := top.nixpkgs.flake:
        if relative := re.fullmatch(r"(path:)?(\..*)", flake):
            flake = (relative[1] or "") + os.path.normpath(_beside(file, relative[2]))
        sets = tuple(f"{flake}#{name}" for name in sets)
    return Config(
        sets=sets,
        output=_beside(file, top.output),
        configurations=_configurations(file, top),
        options=ScanOptions(
            plugins=tuple(_beside(file, path) for path in top.plugins), run=top.run, quick=top.quick
        ),
        addresses=Addresses(top.site_url, top.nixpkgs.source_url),
        publisher=Publisher(top.publish_errors),
        matrix=_matrix_settings(file, top.matrix) if top.matrix else None,
        history=_optional_path(file, top.history),
        keep=top.keep,
        suppressions=_optional_path(file, top.suppressions),
        scheduler=top.scheduler,
        jobs=top.jobs,
    )


def _stripped(value: Any, key: str = "") -> Any:
    """Drop the spaces that pasting leaves around text. A table for Nix is passed on as it is."""
    if isinstance(value, dict) and key != "config":
        return {name: _stripped(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [_stripped(each) for each in value]
    if isinstance(value, str):
        return value.strip()
    return value


def _beside(file: str, path: str) -> str:
    return os.path.join(os.path.dirname(os.path.abspath(file)), os.path.expanduser(path))


def _optional_path(file: str, path: str | None) -> str | None:
    return _beside(file, path) if path else None


def _configurations(file: str, top: NightlyFile) -> dict[str | None, NixOptions]:
    shared = Configuration(top.nixpkgs.config, top.nixpkgs.overlays)
    if top.nixpkgs.flake and top.nixpkgs.source:
        raise wrong(file, "nixpkgs.source", "cannot go with 'nixpkgs.flake'")
    unnamed = _nix_options(file, top, shared, "nixpkgs")
    named: dict[str | None, NixOptions] = {}
    for name, table in (top.configurations or {}).items():
        key = f"configurations.{name}"
        if not re.fullmatch(r"[A-Za-z0-9][\w-]*", name, re.ASCII):
            rule = "must be named in letters, digits and hyphens: it is a folder of the site"
            raise wrong(file, key, rule)
        own = structs.asdict(checked(Configuration, table, file, key))
        merged = structs.replace(shared, **{k: v for k, v in own.items() if v is not None})
        named[name] = _nix_options(file, top, merged, key)
    return named or {None: unnamed}


def _nix_options(file: str, top: NightlyFile, own: Configuration, key: str) -> NixOptions:
    for name in ("config", "overlays"):
        if top.nixpkgs.flake and getattr(own, name) is not None:
            raise wrong(file, f"{key}.{name}", "cannot go with 'nixpkgs.flake'")
    try:
        config = nix_value(own.config) if isinstance(own.config, dict) else own.config
    except TypeError:
        raise wrong(file, f"{key}.config", "cannot hold dates") from None
    arguments = {"config": config}
    if own.overlays:
        overlays = [f"(import ({file_expression(_beside(file, path))}))" for path in own.overlays]
        arguments["overlays"] = f"[ {' '.join(overlays)} ]"
    caches = own.caches or top.caches
    settings = {
        "extra-trusted-public-keys": " ".join(caches.trusted_keys),
        "netrc-file": _optional_path(file, caches.netrc_file),
    }
    source = top.nixpkgs.source
    if source and not re.match(r"<|\w+:", source):  # It is neither <nixpkgs> nor a URL.
        source = os.path.normpath(_beside(file, source))
    return NixOptions(
        file=source,
        arg=tuple((name, value) for name, value in arguments.items() if value),
        option=tuple((name, value) for name, value in settings.items() if value),
        system=",".join(top.nixpkgs.systems) or None,
        from_cache=caches.urls,
    )


def _matrix_settings(file: str, matrix: Matrix) -> MatrixSettings:
    return MatrixSettings(
        homeserver=matrix.homeserver,
        user=matrix.user,
        rooms=(matrix.room,),
        routes=matrix.routes,
        token_file=_optional_path(file, matrix.token_file),
        max_pings=matrix.max_pings,
        opt_out=matrix.opt_out,
        mute_power_level=matrix.mute_power_level,
        replies_per_minute=matrix.replies_per_minute,
    )
