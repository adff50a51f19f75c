"""Text that compiled files carry about themselves."""

import re

from closurescan.closure.elf.image import Image, Tag

_DOTTED_NAME = re.compile(rb"\0([A-Za-z_][\w.]{1,200})(?=\0)")
_LOADER_SETTING = re.compile(
    rb"(?<![ -~])(?:/[!-~]{1,400}|lib(?:32|64|x32)?(?:/[\w-]{1,40})?)(?=\0)"
    rb"|release version \d+\.\d+|stub-ld|NIX_LD"
)
_SONAME = re.compile(rb"lib(?<![!-~]lib)[\w+.-]{1,80}\.so(?:\.\d+){0,3}(?=\0)")
_WRAPPER_COMMAND = re.compile(rb"(?<![!-~])makeCWrapper '[^\0]*")


def module_names(image: Image) -> bytes:
    """Lines that could name modules, if the file calls Python's import machinery at all."""
    if not _names_any(image, b"PyImport_Import", b"PyCapsule_Import"):
        return b""
    return b"\n".join(dict.fromkeys(_DOTTED_NAME.findall(b"\0" + image.read_only_data())))


def loader_settings(image: Image) -> bytes:
    """The paths and the release that a dynamic loader was compiled with, a line each."""
    return b"\n".join(dict.fromkeys(_LOADER_SETTING.findall(image.read_only_data())))


def wrapper_command(image: Image) -> bytes:
    """The command that made one of nixpkgs' binary wrappers; empty for any other file."""
    found = _WRAPPER_COMMAND.search(image.source.read_up_to(0, image.source.size))
    return found[0] if found else b""


def dlopen_names(image: Image) -> bytes:
    """List `dlopen` and then the sonames in its strings, if the file calls that at all."""
    if not _names_any(image, b"dlopen\0"):
        return b""
    return b"\n".join(dict.fromkeys([b"dlopen", *_SONAME.findall(image.read_only_data())]))


def _names_any(image: Image, *symbols: bytes) -> bool:
    if Tag.STRTAB not in image.tags:
        return False
    names = image.source.read(image.offset_of(Tag.STRTAB), image.tags.get(Tag.STRSZ, 0))
    return any(symbol in names for symbol in symbols)
