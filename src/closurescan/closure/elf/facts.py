"""What the loader needs to know about a file, short of its symbols."""

import re
from typing import Any, NamedTuple

from closurescan.closure.elf import image as elf
from closurescan.closure.elf.image import Abi, Image, Source, Tag
from closurescan.errors import FormatError
from closurescan.model.loading import NOT_PAGE_ALIGNED

_DF_BIND_NOW, _DF_STATIC_TLS = 0x8, 0x10
_DF_1_NOW, _DF_1_NOOPEN, _DF_1_NODEFLIB, _DF_1_PIE = 0x1, 0x40, 0x800, 0x8000000
_SMALLEST_PAGE = 4096
# A Java class starts as a universal binary does, but its version is above any count of processors.
_MACH_O = re.compile(rb"[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba\xbe\0\0\0[\x01-\x20]")


class ElfFacts(NamedTuple):
    """All that the loader model needs of one file, but for its symbols."""

    abi: Abi
    needed: list[str]
    soname: str | None
    rpath: str | None
    runpath: str | None
    version_needs: dict[str, list[str]]  # by library; weak needs are left out
    versions: frozenset[str]
    filters: list[str]
    auxiliaries: list[str]
    interpreter: str | None
    is_program: bool
    is_dynamic: bool
    bind_now: bool
    no_dlopen: bool
    no_default_folders: bool
    executable_stack: bool
    tls_bytes: int
    tls_alignment: int
    demands_static_tls: bool

    @property
    def is_library(self) -> bool:
        # Old linkers do not mark a PIE, while libc has an interpreter and is a library still.
        looks_like_program = self.is_program or (self.interpreter and not self.soname)
        return self.is_dynamic and not looks_like_program

    @property
    def search_folders(self) -> list[str]:
        """Its RUNPATH or else its RPATH, with `$ORIGIN` and the like left as they are."""
        return (self.runpath or self.rpath or "").split(":")


class Unloadable(NamedTuple):
    """A file that the loader would refuse."""

    reason: str
    damaged: bool = False
    mach_o: bool = False
    abi: Abi | None = None


Binary = ElfFacts | Unloadable
NOT_ELF = Unloadable("not an ELF file")


def looks_binary(head: bytes) -> bool:
    return head.startswith(elf.MAGIC) or _MACH_O.match(head) is not None


def read_facts(source: Source) -> Binary:
    head = source.read_up_to(0, 64)
    if _MACH_O.match(head):
        return Unloadable("a Mach-O file, for macOS", mach_o=True)
    if not head.startswith(elf.MAGIC):
        return NOT_ELF
    abi = None
    try:
        abi = elf.read_abi(head)
        image = Image(source)
        if image.type not in (elf.ET_EXEC, elf.ET_DYN) or not image.loads:
            return Unloadable("neither a program nor a shared object", abi=abi)
        if image.dynamic and any((s.address - s.offset) % _SMALLEST_PAGE for s in image.loads):
            return Unloadable(NOT_PAGE_ALIGNED, damaged=True, abi=abi)
        return _facts_of(image)
    except FormatError as error:
        return Unloadable(str(error), damaged=True, abi=abi)


def _facts_of(image: Image) -> ElfFacts:
    def strings(wanted: Tag) -> list[str]:
        return [image.string(value) for tag, value in image.dynamic if tag == wanted]

    def string(tag: Tag) -> str | None:
        return image.string(image.tags[tag]) if tag in image.tags else None

    version_needs: dict[str, list[str]] = {}
    for need in image.version_needs():
        versions = version_needs.setdefault(need.library, [])
        if not need.weak:
            versions.append(need.version)
    flags, flags_1 = image.tags.get(Tag.FLAGS, 0), image.tags.get(Tag.FLAGS_1, 0)
    interpreter = None
    if (segment := image.segment(elf.PT_INTERP)) and segment.file_size:
        interpreter = image.string_at(segment.offset)
    tls_bytes, tls_alignment = 0, 1
    if tls := image.segment(elf.PT_TLS):
        tls_bytes, tls_alignment = tls.memory_size, max(tls.alignment, 1)
    return ElfFacts(
        abi=image.abi,
        needed=strings(Tag.NEEDED),
        soname=string(Tag.SONAME),
        rpath=string(Tag.RPATH),
        runpath=string(Tag.RUNPATH),
        version_needs=version_needs,
        versions=frozenset(image.version_definitions().values()),
        filters=strings(Tag.FILTER),
        auxiliaries=strings(Tag.AUXILIARY),
        interpreter=interpreter,
        is_program=image.type == elf.ET_EXEC or bool(flags_1 & _DF_1_PIE),
        is_dynamic=bool(image.dynamic),
        bind_now=bool(flags & _DF_BIND_NOW or flags_1 & _DF_1_NOW or Tag.BIND_NOW in image.tags),
        no_dlopen=bool(flags_1 & _DF_1_NOOPEN),
        no_default_folders=bool(flags_1 & _DF_1_NODEFLIB),
        executable_stack=_wants_executable_stack(image),
        tls_bytes=tls_bytes,
        tls_alignment=tls_alignment,
        demands_static_tls=bool(flags & _DF_STATIC_TLS),
    )


def _wants_executable_stack(image: Image) -> bool:
    stack = image.segment(elf.PT_GNU_STACK)
    if stack is None:  # On x86, a file that does not say is taken to want one.
        return image.abi.machine in (elf.EM_386, elf.EM_X86_64)
    return bool(stack.flags & elf.PF_X)


def to_row(binary: Binary) -> list[Any]:
    """A JSON value for the facts cache."""
    return [sorted(field) if isinstance(field, frozenset) else field for field in binary]


def from_row(row: list[Any]) -> Binary:
    if len(row) == len(Unloadable._fields):
        reason, damaged, mach_o, abi = row
        return Unloadable(reason, damaged, mach_o, Abi(*abi) if abi else None)
    facts = ElfFacts(*row)
    return facts._replace(abi=Abi(*facts.abi), versions=frozenset(facts.versions))
