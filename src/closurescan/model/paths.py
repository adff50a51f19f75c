"""Store paths, in any store folder, and Nix's spellings of a hash."""

import base64
import re
from collections.abc import Container
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from closurescan.errors import FormatError

NIX32_DIGITS = "0123456789abcdfghijklmnpqrsvwxyz"
_BASE_NAME = rf"([{NIX32_DIGITS}]{{32}})-([A-Za-z0-9+._?=-]+)"
_FIRST_STORE_PATH = re.compile(rf"/{_BASE_NAME}(?=/|\Z)")
_HASHED_PREFIX = re.compile(rf"(?<![\w/])(?<!nix log )(?:/[\w.+@-]+)+?/[{NIX32_DIGITS}]{{32}}-")
_SET_PREFIX = re.compile(r"^(?:(?:python|pypy|cuda)\d+(?:\.\d+)*t?-(?=[A-Za-z_]))+")
_FORMER_PREFIX = re.compile(r"^(?:python|pypy)\d+(?:\.\d+)?-(?=[A-Za-z_])")
_ENVIRONMENT = re.compile(r"(?:python|pypy)\d*-\d[\w.]*-env")
_SITE_PACKAGES = re.compile(r".*(?:/site-packages|/dist-packages|\.whl)/")
_TOP_LEVEL_PACKAGE = re.compile(_SITE_PACKAGES.pattern + "[^/]+")


class StorePath(NamedTuple):
    """A path of a Nix store, taken apart."""

    store_dir: str
    digest: str
    name: str

    @classmethod
    def containing(cls, path: str) -> "StorePath | None":
        """The store path that `path` is, or lies in."""
        found = _FIRST_STORE_PATH.search(path)
        if found is None or not path.startswith("/"):
            return None
        return cls(path[: found.start()], found[1], found[2])

    def __str__(self) -> str:
        return f"{self.store_dir}/{self.digest}-{self.name}"


class NarSource(NamedTuple):
    """Where the archive of a store path can be fetched."""

    cache: str
    url: str
    compression: str


@dataclass(frozen=True)
class PathInfo:
    """What Nix or a binary cache knows about a store path."""

    path: str
    nar_hash: str  # SHA-256, in hexadecimal
    nar_size: int
    references: tuple[str, ...] = ()
    deriver: str | None = None
    source: NarSource | None = None  # None for a path in the local store


def owner_of(path: str) -> str:
    """The store path that holds a file; else its Python package; else the file itself."""
    if store_path := _built_as(path):
        return str(store_path)
    if package := _TOP_LEVEL_PACKAGE.match(path):
        return package[0]
    return path


def _built_as(path: str) -> StorePath | None:
    """A Python environment only links to its packages, so it does not count as their store path."""
    store_path = StorePath.containing(path)
    if store_path and _ENVIRONMENT.fullmatch(store_path.name) and _TOP_LEVEL_PACKAGE.match(path):
        return None
    return store_path


def top_module_of(path: str) -> str:
    """The name by which the package of a file in site-packages is imported; else empty."""
    package = _TOP_LEVEL_PACKAGE.match(path)
    return package[0].rpartition("/")[2].partition(".")[0] if package else ""


def module_in_environment(path: str) -> str | None:
    """Name the public module of a file in a Python environment, which hides its package."""
    if _built_as(path) or not StorePath.containing(path):
        return None
    top, *below = _SITE_PACKAGES.sub("", path).partition(".")[0].split("/")
    return ".".join([top, *takewhile(lambda part: not part.startswith("_"), below)])


def lies_in(path: str, folders: Container[str]) -> bool:
    """Whether a path is one of the folders, or is inside one."""
    while path and path not in folders:
        path = path.rpartition("/")[0]
    return bool(path)


def name_of(path: str) -> str:
    """`python3.9-scipy-1.9.3` for anything in that store path; otherwise the file's name."""
    if store_path := _built_as(path):
        return store_path.name
    return path.rpartition("/")[2]


def is_python_package(path: str) -> bool:
    """Whether a store path is a Python, or was built for one."""
    return name_of(path).startswith(("python", "pypy"))


def is_python_module(path: str) -> bool:
    """Whether a store path is named as a library of a Python set. An application is not."""
    return is_python_package(path) and _SET_PREFIX.match(name_of(path)) is not None


def package_name_of(path: str) -> str:
    """The name less its version and its set's prefix, which survives rebuilds and updates."""
    store_path = _built_as(path)
    if store_path is None:
        return name_of(path.removesuffix("/__init__.py")).partition(".")[0]
    return stem_of(store_path.name)


def former_name_of(path: str) -> str:
    """The name in ids that users have stored, which keeps a prefix such as `cuda12.9-`."""
    if store_path := _built_as(path):
        return stem_of(store_path.name, _FORMER_PREFIX)
    return package_name_of(path)


def stem_of(name: str, prefix: re.Pattern[str] = _SET_PREFIX) -> str:
    """`scipy` for a derivation that is named python3.9-scipy-1.9.3."""
    return re.split(r"-(?=[^A-Za-z])", prefix.sub("", name), maxsplit=1)[0]


def without_set_prefix(name: str) -> str:
    return _SET_PREFIX.sub("", name)


def short(path: str) -> str:
    """A path as a person would say it: no store hash, no site-packages, no ABI tag."""
    inside = _SITE_PACKAGES.sub("", path)
    if inside != path:
        return re.sub(r"\.(?:cpython|pypy)[\w-]*(?=\.so$)", "", inside)
    if store_path := StorePath.containing(path):
        return store_path.name + path.removeprefix(str(store_path))
    return path


class Position(NamedTuple):
    """A place in a source, which Nix writes as FILE:LINE."""

    file: str
    line: int | None

    @classmethod
    def parse(cls, text: str | None) -> "Position":
        """A text that is absent has the file ""."""
        file, _, line = (text or "").rpartition(":")
        if line.isdecimal():
            return cls(file, int(line))
        return cls(text or "", None)


def short_position(position: str) -> str:
    """A `meta.position` from the top of its tree, where that is a store path or a nixpkgs."""
    if source := StorePath.containing(position):
        return position.removeprefix(f"{source}/")
    _, in_nixpkgs, rest = position.partition("/pkgs/")
    return f"pkgs/{rest}" if in_nixpkgs else position


def without_hashes(text: str) -> str:
    """Prose with each store path shortened to its name, but for one that is to be typed."""
    return _HASHED_PREFIX.sub("", text)


def sha256_hex(text: str) -> str:
    """A SHA-256 in any of Nix's spellings."""
    digits = text[7:] if text.startswith(("sha256:", "sha256-")) else ""
    try:
        if len(digits) == 52:
            number = 0
            for digit in digits:
                number = number << 5 | NIX32_DIGITS.index(digit)
            return number.to_bytes(32, "little").hex()
        digest = bytes.fromhex(digits) if len(digits) == 64 else base64.b64decode(digits)
        if len(digest) == 32:
            return digest.hex()
    except (ValueError, OverflowError):
        pass
    raise FormatError(f"'{text[:80]}' is not a SHA-256 hash")


def nix32(digest: bytes) -> str:
    number, length = int.from_bytes(digest, "little"), (len(digest) * 8 + 4) // 5
    return "".join(NIX32_DIGITS[number >> 5 * place & 31] for place in reversed(range(length)))
