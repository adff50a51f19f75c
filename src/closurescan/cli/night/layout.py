"""The keys of the nightly job's TOML file, and what each may hold."""

from typing import Annotated, Any

from msgspec import Meta, field

from closurescan.model.settings.tables import Table, Text, form
from closurescan.report.matrix.settings import ROOM, SERVER, MatrixSettings

Texts = tuple[Text, ...]
WebAddress = Annotated[str, form(r"https?://\S+", "an http or https URL")]
CacheAddress = Annotated[str, form(r"(?:https?|file)://\S+", "an http, https or file URL")]
PublicKey = Annotated[str, form(r"[^\s:]+:[\w+/]{43}=", "a public key, NAME:BASE64")]
Server = Annotated[str, form(SERVER.pattern, "an http or https URL, or a server's name")]
Room = Annotated[str, form(ROOM.pattern, "a room's #alias:server or !id")]
NixConfig = Text | dict[str, Any]  # a Nix expression, or its value as a table


class Caches(Table):
    urls: tuple[CacheAddress, ...] = ()
    trusted_keys: tuple[PublicKey, ...] = ()
    netrc_file: Text | None = None


class Nixpkgs(Table):
    source: Text | None = None
    flake: Text | None = None
    config: NixConfig | None = None
    overlays: Texts | None = None
    systems: Texts = ()
    source_url: WebAddress | None = None


class Configuration(Table):
    """What it leaves out is as in the rest of the file."""

    config: NixConfig | None = None
    overlays: Texts | None = None
    caches: Caches | None = None


class MatrixRoute(Table):
    pattern: Text
    room: Room


class Matrix(Table):
    homeserver: Server
    room: Room
    user: Text | None = None
    routes: tuple[MatrixRoute, ...] = ()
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
