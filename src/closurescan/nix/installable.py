"""An attribute of a file or a flake, and the Nix text that reaches it."""

import json
import os
import re
from dataclasses import dataclass, replace
from functools import cache

from closurescan.errors import UsageError
from closurescan.nix.options import NixOptions, flags

SEARCH_PATH_NIXPKGS = "<nixpkgs>"
_FLAKE_SOURCE = "flake:"
_PLAIN_NAME = re.compile(r"[\w'+*?\[\]!-]+")
_COMPONENT = r'(?:"[^"]*"|[^."]+)'


@dataclass(frozen=True)
class Installable:
    """An installable names an attribute, and the file or flake in which it is."""

    attribute: tuple[str, ...]
    file: str | None = None
    flake: str | None = None
    implied: bool = False  # the user named neither a file nor a flake

    @classmethod
    def parse(cls, text: str, options: NixOptions) -> "Installable":
        if "#" in text or re.match(r"[a-z+]+:", text):
            flake, _, attribute = text.partition("#")
            return cls(split_attribute(attribute), flake=flake or ".")
        if text.endswith(".nix") and os.path.isfile(text):
            return cls((), file=text)
        file = options.file or SEARCH_PATH_NIXPKGS
        return cls(split_attribute(text), file=file, implied=options.file is None)

    def at(self, *attribute: str) -> "Installable":
        return replace(self, attribute=attribute)

    def below(self, *names: str) -> "Installable":
        return self.at(*self.attribute, *names)

    def in_nixpkgs_flake(self) -> "Installable":
        return replace(self, file=None, flake="nixpkgs")

    def __str__(self) -> str:
        attribute = join_attribute(self.attribute)
        if self.flake is not None and not self.implied:
            return f"{self.flake}#{attribute}"
        return attribute or self.file or ""

    def eval_command(self, function: str, options: NixOptions) -> list[str]:
        """The arguments with which `nix` applies a function to it, and prints JSON."""
        return ["eval", "--json", "--apply", function, *self._arguments(options)]

    def _arguments(self, options: NixOptions) -> list[str]:
        """The words that name it to `nix eval`."""
        attribute = join_attribute(self.attribute)
        shared = evaluation_flags(options)
        if self.flake is not None:
            if options.arg or options.argstr:
                raise UsageError("a flake takes no --arg or --argstr: use -f, or -I nixpkgs=PATH")
            overrides = flags("--override-input", options.override_input)
            return [*shared, *overrides, "--no-write-lock-file", f"{self.flake}#{attribute}"]
        if not attribute:  # Nix calls a file's function only on the way to an attribute.
            return [*shared, "--impure", "--expr", self.expression(options)]
        arguments = flags("--arg", options.arg) + flags("--argstr", options.string_arguments)
        file = self.file or ""
        if file.startswith(_FLAKE_SOURCE):  # Older releases of Nix take this for a path.
            root = ["--impure", "--expr", f"import ({file_expression(file)})"]
            return [*shared, *arguments, *root, attribute]
        return [*shared, *arguments, "--file", file, attribute]

    @property
    def flake_expression(self) -> str:
        flake = self.flake or "."
        reference = os.path.abspath(flake) if flake.startswith((".", "/")) else flake
        return f"builtins.getFlake {nix_string(reference)}"

    def expression(self, options: NixOptions) -> str:
        """Nix text for its value, where a command takes no installable."""
        if self.flake is not None:
            root = f"flake = {self.flake_expression};"
        else:
            root = f"file = {file_expression(self.file or '')};"
        given = [f"{nix_string(name)} = ({text}\n);" for name, text in options.arg]
        given += [f"{nix_string(n)} = {nix_string(text)};" for n, text in options.string_arguments]
        request = f"{root} path = {nix_value(self.attribute)}; args = {{ {' '.join(given)} }};"
        return f"({nix_source('select.nix')}) {{ {request} }}"


def evaluation_flags(options: NixOptions) -> list[str]:
    words = [word for entry in options.include for word in ("-I", entry)]
    if options.system:
        words += ["--option", "system", options.system]
    if options.impure:
        words.append("--impure")
    return words


def file_expression(file: str) -> str:
    if file.startswith("<") and file.endswith(">"):
        return f"builtins.findFile builtins.nixPath {nix_string(file[1:-1])}"
    if file.startswith(_FLAKE_SOURCE):
        return f"(builtins.getFlake {nix_string(file.removeprefix(_FLAKE_SOURCE))}).outPath"
    if "://" in file or file.startswith("channel:"):
        return f"builtins.fetchTarball {nix_string(file)}"
    return f"/. + {nix_string(os.path.abspath(file))}"


def split_attribute(text: str) -> tuple[str, ...]:
    if text and not re.fullmatch(rf"{_COMPONENT}(?:\.{_COMPONENT})*", text):
        raise UsageError(f"'{text}' is not an attribute path")
    return tuple(name.strip('"') for name in re.findall(_COMPONENT, text))


def join_attribute(names: tuple[str, ...]) -> str:
    return ".".join(name if _PLAIN_NAME.fullmatch(name) else f'"{name}"' for name in names)


def nix_string(text: str) -> str:
    escaped = re.sub(r'["\\$]', r"\\\g<0>", text)
    return '"' + escaped.replace("\n", r"\n").replace("\r", r"\r") + '"'


def nix_value(value: object) -> str:
    """Data goes to Nix as JSON, so that no name can be taken for code."""
    return f"(builtins.fromJSON {nix_string(json.dumps(value))})"


@cache
def nix_source(name: str) -> str:
    """Passed as text and not by path, which pure evaluation would refuse."""
    with open(os.path.join(os.path.dirname(__file__), "expr", name), encoding="utf-8") as file:
        # Less its comments, so that it can be joined into one line for the repl.
        return "".join(line for line in file if not line.lstrip().startswith("#"))
