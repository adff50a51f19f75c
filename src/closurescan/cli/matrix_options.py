"""The options of the commands that talk to Matrix."""

from dataclasses import replace
from typing import Annotated, NamedTuple

from typer import Option

from closurescan.cli.command import repeatable
from closurescan.cli.night_config import load_config
from closurescan.cli.options import Db, PublishErrors, SiteUrl, web_address
from closurescan.errors import UsageError
from closurescan.history.history import History
from closurescan.history.public import Publisher
from closurescan.report.addresses import Addresses
from closurescan.report.matrix.settings import ROOM, MatrixContext, MatrixSettings, Route

TokenFile = Annotated[
    str | None, Option("--token-file", metavar="FILE", help="In place of CLOSURESCAN_MATRIX_TOKEN.")
]


class MatrixOptions(NamedTuple):
    """What the nightly file and the flags say of Matrix. A flag wins."""

    settings: MatrixSettings = MatrixSettings()
    addresses: Addresses = Addresses()
    publisher: Publisher = Publisher()
    db: str | None = None
    configurations: tuple[str, ...] = ()  # those that the nightly file names

    def context(self, history: History, settings: MatrixSettings) -> MatrixContext:
        """`settings` are these options' own, as a command has changed them."""
        return MatrixContext(history, settings, self.addresses, self.publisher)


def matrix_options(
    *,
    homeserver: Annotated[
        str | None, Option("--homeserver", metavar="URL", help="Its API, or its name.")
    ] = None,
    rooms: Annotated[
        list[str], repeatable("--room", metavar="ROOM", help="An #alias:server or !id.")
    ],
    routes: Annotated[
        list[str],
        repeatable("--route", metavar="PATTERN=ROOM", help="Send these packages' causes there."),
    ],
    user: Annotated[
        str | None, Option("--user", metavar="USER", help="Log in; the token is then a password.")
    ] = None,
    token_file: TokenFile = None,
    site_url: SiteUrl = None,
    publish_errors: PublishErrors = False,
    config_file: Annotated[
        str | None, Option("--config", metavar="FILE", help="Take defaults from nightly's file.")
    ] = None,
    db: Db = None,
) -> MatrixOptions:
    """Options for Matrix."""
    defaults = _from_file(config_file) if config_file else MatrixOptions()
    base = defaults.settings
    settings = replace(
        base,
        homeserver=homeserver or base.homeserver,
        rooms=tuple(rooms or base.rooms),
        routes=tuple(map(_route, routes)) or base.routes,
        user=user or base.user,
        token_file=token_file or base.token_file,
    )
    for room in settings.all_rooms:
        if not ROOM.fullmatch(room):
            raise UsageError(f"'{room}' is not a room: give its #alias:server or its !id")
    return MatrixOptions(
        settings,
        Addresses(web_address("--site-url", site_url) or defaults.addresses.site_url),
        Publisher(publish_errors or defaults.publisher.publishes_errors),
        db or defaults.db,
        defaults.configurations,
    )


MatrixFlags = Annotated[MatrixOptions, matrix_options]


def _from_file(file: str) -> MatrixOptions:
    config = load_config(file)
    names = tuple(name for name in config.configurations if name)
    settings = config.matrix or MatrixSettings()
    return MatrixOptions(settings, config.addresses, config.publisher, config.history, names)


def _route(text: str) -> Route:
    pattern, _, room = text.partition("=")
    if not pattern or not room:
        raise UsageError(f"--route takes PATTERN=ROOM, not '{text}'")
    return Route(pattern, room)
