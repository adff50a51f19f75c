"""Reads the attributes that a change has touched, as nixpkgs' CI and nixpkgs-review list them."""

import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from closurescan.errors import UsageError
from closurescan.model.text import clipped, text_of

_NAME = r"""(?:[\w'+-]+|"[^"#\n]+")"""
_ATTRIBUTE = re.compile(rf"{_NAME}(?:\.{_NAME})*")
_SYSTEM = re.compile(r"\.(\w+-(?:linux|darwin))\Z")
_DECORATION = re.compile(r"\A[-*] +|(?:\A|\s)#.*|[`,]")


class Changed(NamedTuple):
    """A list of attributes, and the commit that it was made for if it says that."""

    names: list[str]
    commit: str | None = None


def read_changed(file: str, system: str, *, with_removed: bool) -> Changed:
    """`-` is stdin. Attributes that are given for another system are left out."""
    where = "stdin" if file == "-" else file
    body = re.sub(r"(?m)^\s*```.*", "", _read(file, where)).replace("\u00a0", " ").strip()
    if body.startswith(("{", "[")):
        kinds = ["added", "changed"]
        if with_removed:
            kinds.append("removed")
        names = _in_json(body, system, where, kinds)
    else:
        names = _in_lines(body, where)

    ours: dict[str, None] = {}
    for name in names:
        if not _ATTRIBUTE.fullmatch(name):
            raise UsageError(f"{where}: '{clipped(name, 80)}' is not an attribute path")
        suffix = _SYSTEM.search(name)
        if suffix is None or suffix[1] == system:
            ours[_SYSTEM.sub("", name)] = None
    if commit := re.search(r'"commit":\s*"([0-9a-f]{40,64})"', body):
        return Changed(list(ours), commit[1])
    return Changed(list(ours))


def _read(file: str, where: str) -> str:
    try:
        return text_of(sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read {where}: {error.strerror}") from None


def _in_lines(text: str, where: str) -> list[str]:
    names = []
    for line in text.splitlines():
        names += _DECORATION.sub(" ", line.strip()).split()
    if not names:  # That is what a command which failed leaves in a pipe.
        raise UsageError(f"{where} names no attribute")
    return names


def _in_json(text: str, system: str, where: str, kinds: Sequence[str]) -> list[str]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{where} is not valid JSON: {error}") from None
    try:
        entries: list[Any] = []
        for each in _lists_in(document, system, where, kinds):
            entries = entries + each  # Unlike `+=`, this refuses all but a list.
        return [each if isinstance(each, str) else str(each["name"]) for each in entries]
    except (LookupError, TypeError, AttributeError):
        raise UsageError(
            f"{where} is neither nixpkgs' changed-paths.json nor nixpkgs-review's report.json"
        ) from None


def _lists_in(document: Any, system: str, where: str, kinds: Sequence[str]) -> list[Any]:
    if isinstance(document, list):
        return [document]
    if "result" in document:
        if system not in document["result"]:
            systems = ", ".join(document["result"])
            raise UsageError(f"{where} is for {systems}, and not for {system}: add --system")
        return [
            document["result"][system].get(kind, [])
            for kind in ("built", "failed", "broken", "tests")
        ]
    diff = document.get("attrdiffByPlatform", {}).get(system) or document.get("attrdiff")
    if diff is None:
        return [document["rebuildsByPlatform"].get(system, [])]
    return [diff[kind] for kind in kinds]
