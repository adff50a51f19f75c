"""The options of the commands that talk to Matrix."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import click
from click import option

from closurescan.cli.options import (
    db_option,
    publish_errors_option,
    repeated,
    site_url_option,
    web_address,
)
from closurescan.errors import UsageError
from closurescan.history.public import Publisher
from closurescan.matrix.settings import ROOM, MatrixSettings, Route
from closurescan.nightly.config import load_config
from closurescan.report.addresses import Addresses

token_file_option = option(
    "--token-file", metavar="FILE", help="In place of CLOSURESCAN_MATRIX_TOKEN."
)


class MatrixOptions(NamedTuple):
    settings: MatrixSettings
    addresses: Addresses
    publisher: Publisher
    db: str | None
    configurations: tuple[str, ...]  # those that the nightly file names


@click.command()
@option("--homeserver", metavar="URL", help="Its API, or its name.")
@repeated("--room", "rooms", metavar="ROOM", help="An #alias:server or !id.")
@repeated("--route", "routes", metavar="PATTERN=ROOM", help="Send these packages' causes there.")
@option("--user", metavar="USER", help="Log in; the token is then a password.")
@token_file_option
@site_url_option
@publish_errors_option
@option("--config", "config_file", metavar="FILE", help="Take defaults from nightly's file.")
@db_option
def matrix_options(
    homeserver: str | None,
    rooms: Sequence[str],
    routes: Sequence[str],
    user: str | None,
    token_file: str | None,
    site_url: str | None,
    publish_errors: bool,
    config_file: str | None,
    db: str | None,
) -> MatrixOptions:
    """Options for Matrix."""
    config = load_config(config_file) if config_file else None
    base = (config.matrix if config else None) or MatrixSettings()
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
    url = web_address("--site-url", site_url) or (config.addresses.site_url if config else None)
    names = tuple(filter(None, config.configurations)) if config else ()
    publisher = Publisher(publish_errors or bool(config and config.publisher.publishes_errors))
    return MatrixOptions(
        settings, Addresses(url), publisher, db or (config.history if config else None), names
    )


def _route(text: str) -> Route:
    pattern, _, room = text.partition("=")
    if not pattern or not room:
        raise UsageError(f"--route takes PATTERN=ROOM, not '{text}'")
    return Route(pattern, room)
