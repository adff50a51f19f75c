"""Reads a NixOS system: the links that activating it makes, and its systemd services."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from closurescan.model.paths import StorePath
from closurescan.store.view import View

_COMMANDS = (
    "ExecCondition",
    "ExecStartPre",
    "ExecStart",
    "ExecStartPost",
    "ExecReload",
    "ExecStop",
    "ExecStopPost",
)
_UNITS = "etc/systemd/system"


class Command(NamedTuple):
    argv: list[str]
    may_fail: bool


class Service(NamedTuple):
    env: dict[str, str]
    commands: list[Command]


def is_system(view: View, root: str) -> bool:
    folder = view.find(f"{root}/{_UNITS}")
    return folder is not None and folder.mount is not None and view.find(f"{root}/sw") is not None


def activation_links(view: View, root: str) -> dict[str, str]:
    """Find where /run/opengl-driver, the generic loader and the like will lead."""
    links = {"/run/current-system": root, "/etc": f"{root}/etc"}
    for name in view.listdir(f"{root}/etc/tmpfiles.d"):
        for line in view.text(f"{root}/etc/tmpfiles.d/{name}").splitlines():
            fields = [field.strip("'\"") for field in line.split()]
            if len(fields) == 7 and fields[0][:1] == "L" and StorePath.containing(fields[6]):
                links[fields[1]] = fields[6]
    return links


def services_in(view: View, root: str) -> list[str]:
    return [name for name in view.listdir(f"{root}/{_UNITS}") if name.endswith(".service")]


def read_service(view: View, root: str, name: str) -> Service:
    """Read a unit with its drop-ins. Raises ValueError if a line cannot be split into words."""
    unit = f"{root}/{_UNITS}/{name}"
    drop_ins = (f"{unit}.d/{each}" for each in view.listdir(f"{unit}.d") if each.endswith(".conf"))
    settings: dict[str, list[str]] = defaultdict(list)
    for key, value in (
        pair for file in (unit, *drop_ins) for pair in _service_section(view.text(file))
    ):
        settings[key] = [*settings[key], value] if value else []  # An empty value resets a list.
    assignments = [word for value in settings["Environment"] for word in shlex.split(value)]
    for file in (value.lstrip("-") for value in settings["EnvironmentFile"]):
        if view.is_mounted(view.real_path(file)):
            assignments += shlex.split(view.text(file), comments=True)
    env = dict(word.split("=", 1) for word in assignments if "=" in word)
    return Service(env, [_command(line) for key in _COMMANDS for line in settings[key]])


def _service_section(text: str) -> Iterator[tuple[str, str]]:
    section = ""
    for line in map(str.strip, text.replace("\\\n", " ").splitlines()):
        if line.startswith("["):
            section = line
        elif section == "[Service]" and "=" in line and not line.startswith(("#", ";")):
            key, _, value = line.partition("=")
            yield key.strip(), value.strip()


def _command(line: str) -> Command:
    program, *arguments = shlex.split(line)
    path = program.lstrip("@-:+!|")
    marks = program.removesuffix(path)
    return Command([path, *arguments[1 if "@" in marks else 0 :]], may_fail="-" in marks)
