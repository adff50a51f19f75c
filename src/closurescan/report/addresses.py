"""Where things are on the site, and in the package set's source."""

import os
from dataclasses import dataclass, replace
from urllib.parse import quote

from closurescan.history.causes import slug
from closurescan.model.paths import Position, short_position
from closurescan.model.runs import RunInfo, attribute_of

_NIXPKGS_ON_GITHUB = "https://github.com/NixOS/nixpkgs/blob/{revision}/{path}#L{line}"


def cause_page(cause_id: str) -> str:
    return f"causes/{cause_id}.html"


def package_page(target: str) -> str:
    attribute = attribute_of(target)
    return f"packages/{slug(attribute, attribute)}.html"


@dataclass(frozen=True)
class Addresses:
    """Makes links to the site and to the source."""

    site_url: str | None = None  # where the site is published
    source_url: str | None = None  # with {revision}, {path} and {line}

    def within(self, configuration: str | None) -> "Addresses":
        """A named configuration's pages are in a folder of their own."""
        if not configuration:
            return self
        return replace(self, site_url=self.on_site(configuration))

    def on_site(self, page: str) -> str | None:
        return f"{self.site_url.rstrip('/')}/{page}" if self.site_url else None

    def in_source(self, run: RunInfo, position: str) -> tuple[str, str | None]:
        """Return a short form of the position, and a link to it if one is known."""
        file, number = Position.parse(position)
        line = str(number or 1)
        path = file.removeprefix(f"{run.source_root}/")  # Only a root in the store is left in it.
        if path.startswith("/"):  # It is outside the source, and its folders are nobody's business.
            return "/".join(short_position(f"{file}:{line}").split("/")[-2:]), None
        url = self.source_url
        if not url and run.revision and path.startswith("pkgs/"):
            url = _NIXPKGS_ON_GITHUB
        if not url or path.startswith("…/"):  # A public run has only the end of an outside path.
            return f"{path}:{line}", None
        for name, value in (("revision", run.revision or "HEAD"), ("path", path), ("line", line)):
            url = url.replace(f"{{{name}}}", quote(os.fsencode(value)))
        return f"{path}:{line}", url
