"""Facts about one file that are too costly to gather for every file of a local store."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum

from closurescan import limits
from closurescan.closure.elf.anatomy import Anatomy
from closurescan.closure.elf.facts import Binary, ElfFacts
from closurescan.closure.elf.image import Image, Source, open_source
from closurescan.closure.elf.symbols import SymbolTable, export_hashes
from closurescan.errors import FormatError, UnreadableError

_LARGEST_BINARY_WRAPPER = limits.MIB
_SETTINGS_FILES = (".pth", "pyvenv.cfg", "/entry_points.txt", "/RECORD", "/METADATA")
_DOTTED_NAME = re.compile(rb"\0([A-Za-z_][\w.]{1,200})(?=\0)")
_LOADER_SETTING = re.compile(
    rb"(?<![ -~])(?:/[!-~]{1,400}|lib(?:32|64|x32)?(?:/[\w-]{1,40})?)(?=\0)"
    rb"|release version \d+\.\d+|stub-ld|NIX_LD"
)
_SONAME = re.compile(rb"lib(?<![!-~]lib)[\w+.-]{1,80}\.so(?:\.\d+){0,3}(?=\0)")
_WRAPPER_COMMAND = re.compile(rb"(?<![!-~])makeCWrapper '[^\0]*")


class Detail(StrEnum):
    """A fact about a file that is read only when it is asked for."""

    TEXT = "text"
    SOURCE = "source"
    SYMBOLS = "symbols"
    EXPORT_HASHES = "export-hashes"
    MODULE_NAMES = "module-names"
    DLOPEN_NAMES = "dlopen-names"
    LOADER_SETTINGS = "loader-settings"
    WRAPPER_COMMAND = "wrapper-command"
    ANATOMY = "anatomy"

    @property
    def of_elf(self) -> bool:
        return self not in (Detail.TEXT, Detail.SOURCE)


def extract(detail: Detail, source: Source) -> bytes:
    match detail:
        case Detail.TEXT:
            return source.read_up_to(0, limits.TEXT_BYTES)
        case Detail.SOURCE:
            if source.size > limits.SOURCE_BYTES:
                raise FormatError(f"it is larger than {limits.SOURCE_BYTES // limits.MIB} MiB")
            return source.read(0, source.size)
        case Detail.SYMBOLS:
            return SymbolTable.read(Image(source)).to_bytes()
        case Detail.EXPORT_HASHES:
            return export_hashes(Image(source)).tobytes()
        case Detail.MODULE_NAMES:
            return module_names(Image(source))
        case Detail.DLOPEN_NAMES:
            return dlopen_names(Image(source))
        case Detail.LOADER_SETTINGS:
            return loader_settings(Image(source))
        case Detail.WRAPPER_COMMAND:
            return wrapper_command(source)
        case Detail.ANATOMY:
            return Anatomy.read(Image(source)).to_bytes()


def extract_from_file(detail: Detail, path: str) -> bytes:
    with reading(path), open_source(path) as source:
        return extract(detail, source)


def read_symbols(path: str) -> SymbolTable:
    with reading(path), open_source(path) as source:
        return SymbolTable.read(Image(source))


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Turn the system's refusal into an error that names the file."""
    try:
        yield
    except OSError as error:
        raise UnreadableError(f"cannot read {path}: {error.strerror}") from None


def likely_wanted(relative: str, head: bytes, binary: Binary | None) -> list[Detail]:
    """What a scan may ask of a file, for archives, which are costly to open again."""
    wanted = []
    if isinstance(binary, ElfFacts):
        if binary.is_dynamic:
            wanted += [Detail.SYMBOLS, Detail.EXPORT_HASHES, Detail.DLOPEN_NAMES]
        if not binary.is_library:
            return [*wanted, Detail.WRAPPER_COMMAND]
        if not binary.needed:
            wanted.append(Detail.LOADER_SETTINGS)
        if relative.endswith(".so"):
            wanted.append(Detail.MODULE_NAMES)
        return wanted
    is_script = head.startswith(b"#!")
    is_listing = relative.startswith("nix-support/") or relative.endswith(_SETTINGS_FILES)
    is_text = is_script or is_listing or relative.startswith(("bin/", "sbin/"))
    is_python = relative.endswith(".py") or (is_script and b"python" in head.partition(b"\n")[0])
    if is_text:
        wanted.append(Detail.TEXT)
    if is_python:
        wanted.append(Detail.SOURCE)
    return wanted


def module_names(image: Image) -> bytes:
    """Lines that could name modules, if the file calls Python's import machinery at all."""
    names = image.string_table()
    if b"PyImport_Import" not in names and b"PyCapsule_Import" not in names:
        return b""
    return b"\n".join(dict.fromkeys(_DOTTED_NAME.findall(b"\0" + image.read_only_data())))


def loader_settings(image: Image) -> bytes:
    """The paths and the release that a dynamic loader was compiled with, a line each."""
    return b"\n".join(dict.fromkeys(_LOADER_SETTING.findall(image.read_only_data())))


def wrapper_command(source: Source) -> bytes:
    """The command that made one of nixpkgs' binary wrappers; empty for any other file."""
    if source.size > _LARGEST_BINARY_WRAPPER:
        return b""
    found = _WRAPPER_COMMAND.search(source.read_up_to(0, source.size))
    return found[0] if found else b""


def dlopen_names(image: Image) -> bytes:
    """List `dlopen` and then the sonames in its strings, if the file calls that at all."""
    if b"dlopen\0" not in image.string_table():
        return b""
    return b"\n".join(dict.fromkeys([b"dlopen", *_SONAME.findall(image.read_only_data())]))
