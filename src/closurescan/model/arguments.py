"""The `--arg` of a recorded run: what tells it from another's, and what of it may be published.

A run records the names and the Nix expressions of all its arguments as one text.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

Tokens = tuple[str, ...]
_TOKEN = re.compile(r"""#[^\n]*|/\*.*?\*/|("(?:[^"\\]|\\.)*"|''.*?''|[\w'+./~-]+|\S)""", re.DOTALL)
_TABLE = re.compile(r'\(builtins\.fromJSON ("(?:[^"\\]|\\.)*")\)')
_NAME = re.compile(r"[A-Za-z_][\w'-]*")
_USUAL_NAMES = ("config", "overlays")
_HARMLESS = re.compile(
    r"(?:cuda|rocm|pulseaudio)Support|pulseaudio|cudaCapabilities|cudaForwardCompat|checkMeta"
    r"|allow(?:Aliases|Broken|Unfree|UnsupportedSystem|Variants|NonSource)|inHydra"
    r"|(?:contentAddressed|doCheck|enableParallelBuilding|strictDeps|structuredAttrs)ByDefault"
)
_PLAIN_VALUE = re.compile(r'true|false|null|\[(?: "\d[\d.]*[af]?")* \]')


@cache
def essence_of(arguments: str) -> str:
    """Spell them so that layout, order and comments make no difference, nor does an empty one."""
    values = ((name, _in_order(value)) for name, value in _split(arguments))
    return " ".join(sorted(f"{name} {text}" for name, text in values if text not in ("{ }", "[ ]")))


def public_words(arguments: str) -> str:
    """Keep the switches that are known to be harmless, and only the names of all else."""
    return " ".join(f"{name} {_public(value)}" for name, value in _split(arguments))


def values_in(arguments: str) -> set[str]:
    """List the words of its strings, and its paths and numbers, as an error might quote them."""
    values = set()
    for token in _tokens(arguments):
        if token.startswith(('"', "''")):
            text = re.sub(r"\\[nrt]", " ", token.strip("\"'"))
            values.update([" ".join(text.split()), *re.split(r"[\s\\\"]+", text)])
        elif re.search(r"[\d/]", token):
            values.add(token)
    return {value for value in values if not value.endswith(".nix")}


def _public(value: Tokens) -> str:
    if not _is_one_set(value):
        files = re.findall(r"[\w.+-]+\.nix\b", " ".join(t for t in value if "/" in t))
        return f"[ {' '.join(files)} ]" if files and value[0] == "[" else "…"
    shown = []
    for name, equals, *rest in (binding for binding in _bindings(value) if len(binding) > 2):
        text = " ".join(rest)
        if equals == "=":
            is_harmless = _HARMLESS.fullmatch(name) and _PLAIN_VALUE.fullmatch(text)
            shown.append(f"{name} = {text if is_harmless else '…'};")
    return " ".join(["{", *shown, "}"])


def _in_order(value: Tokens) -> str:
    if not _is_one_set(value):
        return " ".join(value)
    return " ".join(["{", *sorted(" ".join(binding) + " ;" for binding in _bindings(value)), "}"])


def _split(arguments: str) -> Iterator[tuple[str, Tokens]]:
    """A name follows a value that is complete, which is one that takes no argument."""
    parts = list(_outermost(_tokens(arguments)))
    while parts:
        (name, *_), *parts = parts
        is_complete = bool(parts) and not _NAME.fullmatch(parts[0][0]) and parts[1:2] != [(":",)]
        ends = (
            n
            for n, (first, *_) in enumerate(parts)
            if n and (first in _USUAL_NAMES or (n == 1 and is_complete and _NAME.fullmatch(first)))
        )
        end = next(ends, len(parts))
        yield name, tuple(token for part in parts[:end] for token in part)
        parts = parts[end:]


def _bindings(value: Tokens) -> Iterator[Tokens]:
    binding: Tokens = ()
    for part in _outermost(value[1:-1]):
        if part == (";",):
            yield binding
        binding = () if part == (";",) else binding + part


def _is_one_set(value: Tokens) -> bool:
    return value[:1] == ("{",) and len(list(_outermost(value))) == 1


def _outermost(tokens: Tokens) -> Iterator[Tokens]:
    """Yield each token that is in no brackets, and each pair of brackets with all that it holds."""
    depth = start = 0
    for end, token in enumerate(tokens, 1):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if depth <= 0 or end == len(tokens):
            yield tokens[start:end]
            depth, start = 0, end


def _tokens(arguments: str) -> Tokens:
    return tuple(filter(None, _TOKEN.findall(_TABLE.sub(_table_as_nix, arguments))))


def _table_as_nix(found: re.Match[str]) -> str:
    """A nightly file hands its table to Nix as JSON."""
    with suppress(ValueError):
        return _as_nix(json.loads(re.sub(r"\\(.)", r"\1", found[1][1:-1])))
    return found[0]


def _as_nix(value: object) -> str:
    if isinstance(value, dict):
        names = {key: key if _NAME.fullmatch(key) else json.dumps(key) for key in value}
        return "{ " + "".join(f"{names[key]} = {_as_nix(v)}; " for key, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[ {' '.join(map(_as_nix, value))} ]"
    return json.dumps(value, ensure_ascii=False)
