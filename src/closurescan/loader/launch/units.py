"""Reads a NixOS system: the links that activating it makes, and its systemd services."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from closurescan.closure.store.view import View
from closurescan.model.paths import StorePath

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
MANAGERS = ("system", "user")
_QUOTED = r"""\"(?:[^"\\]|\\.)*\"|'(?:[^'\\]|\\.)*'"""
_WORD = re.compile(rf"""(?:[^\s"'\\]|\\.|{_QUOTED})+""")

Settings = dict[str, list[str]]


class Command(NamedTuple):
    """This is one command line of a systemd unit."""

    argv: list[str]
    may_fail: bool


class Service(NamedTuple):
    """A systemd service has commands, and the variables that they get."""

    env: dict[str, str]
    commands: list[Command]
    folder: str | None  # its working directory
    unparsed: list[str]  # the settings in which a line could not be split into words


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


def services_in(view: View, root: str, manager: str) -> list[str]:
    """List a manager's services, with the instances that have only drop-ins and less the masked."""
    folder = f"{root}/etc/systemd/{manager}"
    names = dict.fromkeys(name.removesuffix(".d") for name in view.listdir(folder))
    return [name for name in names if name.endswith(".service") and _unit_file(view, folder, name)]


def read_service(view: View, root: str, manager: str, name: str) -> Service:
    """Read a unit with its drop-ins, and with the defaults of its manager."""
    folder = f"{root}/etc/systemd/{manager}"
    drop_ins = _drop_ins(view, (f"{folder}/{each}" for each in ("service", _template(name), name)))
    settings = _section(view, "[Service]", [_unit_file(view, folder, name) or "", *drop_ins])
    defaults = _section(view, "[Manager]", [f"{folder}.conf", *_drop_ins(view, [f"{folder}.conf"])])
    settings["DefaultEnvironment"] = defaults["DefaultEnvironment"]
    unparsed = [
        key
        for key in (*_COMMANDS, "Environment", "DefaultEnvironment")
        if not all(map(_is_whole, settings[key]))
    ]
    commands: list[Command] = []
    for key in _COMMANDS:
        for line in filter(_is_whole, settings[key]):
            commands += _commands(line)
    working = settings["WorkingDirectory"][-1].lstrip("-") if settings["WorkingDirectory"] else None
    return Service(_environment(view, settings), commands, working, unparsed)


def _template(name: str) -> str:
    return re.sub(r"@.*\.", "@.", name)


def _unit_file(view: View, folder: str, name: str) -> str | None:
    """None for a masked unit, which is a link to /dev/null."""
    if name not in view.names_in(folder):
        name = _template(name)
    path = f"{folder}/{name}"
    return path if view.is_file(path) else None


def _drop_ins(view: View, files: Iterable[str]) -> list[str]:
    """They apply in the order of their names. Of two with one name, the later file's wins."""
    by_name = {name: f"{file}.d/{name}" for file in files for name in view.listdir(f"{file}.d")}
    return [by_name[name] for name in sorted(by_name) if name.endswith(".conf")]


def _section(view: View, wanted: str, files: Iterable[str]) -> Settings:
    settings: Settings = defaultdict(list)
    for file in files:
        section, text = "", re.sub(r"(?m)^[ \t]*[#;].*\n?", "", view.text(file))
        for line in map(str.strip, text.replace("\\\n", " ").splitlines()):
            key, is_setting, value = map(str.strip, line.partition("="))
            if line.startswith("["):
                section = line
            elif section == wanted and value:
                settings[key].append(value)
            elif section == wanted and is_setting:  # An empty value resets a list.
                settings[key].clear()
    return settings


def _environment(view: View, settings: Settings) -> dict[str, str]:
    lines = (*settings["DefaultEnvironment"], *settings["Environment"])
    assignments = [word for line in lines for word in _words(line)]
    for file in (value.lstrip("-") for value in settings["EnvironmentFile"]):
        if view.is_mounted(view.real_path(file)):
            found = re.findall(r"""(?m)^\s*(\w+)=(["']?)(.*?)\2[ \t]*$""", view.text(file))
            assignments += (f"{name}={value}" for name, _, value in found)
    env = dict(word.split("=", 1) for word in assignments if "=" in word)
    unset = {word for line in settings["UnsetEnvironment"] for word in _words(line)}
    return {name: value for name, value in env.items() if not unset & {name, f"{name}={value}"}}


def _is_whole(line: str) -> bool:
    """Whether each quotation in it is closed."""
    return not _WORD.sub("", line).strip()


def _words(line: str) -> list[str]:
    """Split a line as systemd does, for which a backslash escapes inside either kind of quote."""
    unquoted = (re.sub(rf"\\.|{_QUOTED}", _inside_quotes, word) for word in _WORD.findall(line))
    return [re.sub(r"\\(.)", r"\1", word) for word in unquoted]


def _inside_quotes(found: re.Match[str]) -> str:
    return found[0] if found[0][0] == "\\" else found[0][1:-1]


def _commands(line: str) -> Iterator[Command]:
    for is_separator, group in groupby(_WORD.findall(line), lambda word: word == ";"):
        if is_separator:
            continue
        program, *arguments = _words(" ".join(group))
        path = program.lstrip("@-:+!|")
        marks = program.removesuffix(path)
        if "@" in marks:  # The next word is its argv[0].
            arguments = arguments[1:]
        yield Command([path, *arguments], may_fail="-" in marks)
