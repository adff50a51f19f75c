"""What a file's sections tell about how it was built, and for which GPUs."""

import json
import struct
from dataclasses import dataclass
from typing import IO, NamedTuple, cast

from closurescan import limits
from closurescan.closure.elf.image import EM_X86_64, Image, Source, SourceStream, Tag
from closurescan.errors import FormatError
from closurescan.model.codec import decode, encode
from closurescan.model.gpus import GpuCode

_MAGIC = 0xBA55ED50
_CONTAINER = struct.Struct("<I2xHQ")  # magic, header size, payload size
_ENTRY = struct.Struct("<H2xIQ12xI")  # kind, header size, payload size, architecture
_FLAGS_AT = 40
_PTX, _MACHINE_CODE = 1, 2
_SUFFIXES = {1 << 20: "a", 1 << 21: "f"}
_LONGEST_PADDING = 4096
_DAMAGED = "its GPU code is damaged"
_SHF_ALLOC, _SHF_X86_64_LARGE = 0x2, 0x10000000
_GPU_SECTIONS = (".nv_fatbin", "__nv_relfatbin")


def gpu_code(source: Source, start: int, size: int) -> set[GpuCode]:
    """`start` and `size` are those of a section, which holds containers, which hold entries."""
    found: set[GpuCode] = set()
    at, end, container_end = start, start + size, start
    for _ in range(limits.GPU_CODE_HEADERS):
        if at < container_end:
            code, at = _entry(source, at, container_end)
            if code:
                found.add(code)
        elif at >= end:
            return found
        elif padding := _padding(source, at, end):
            at += padding
        else:
            magic, header, payload = _CONTAINER.unpack(source.read(at, _CONTAINER.size))
            at, container_end = at + header, at + header + payload
            if magic != _MAGIC or header < _CONTAINER.size or container_end > end:
                raise FormatError(_DAMAGED)
    raise FormatError(f"its GPU code has more than {limits.GPU_CODE_HEADERS:,} parts")


def _padding(source: Source, at: int, end: int) -> int:
    data = source.read(at, min(end - at, _LONGEST_PADDING))
    return len(data) - len(data.lstrip(b"\0"))


def _entry(source: Source, at: int, end: int) -> tuple[GpuCode | None, int]:
    """Its code, unless it is of another kind, and where the next one begins."""
    data = source.read_up_to(at, _FLAGS_AT + 8).ljust(_FLAGS_AT + 8, b"\0")
    kind, header, payload, architecture = _ENTRY.unpack_from(data)
    if header < _ENTRY.size or at + header + payload > min(end, source.size):
        raise FormatError(_DAMAGED)
    following = at + header + payload
    if kind not in (_PTX, _MACHINE_CODE):
        return None, following
    flags = int.from_bytes(data[_FLAGS_AT:header], "little")
    suffix = next((letter for bit, letter in _SUFFIXES.items() if flags & bit), "")
    return GpuCode(kind == _PTX, architecture, suffix), following


class Section(NamedTuple):
    """Holds one section header."""

    name: str
    type: str
    flags: int
    address: int
    offset: int
    size: int

    @property
    def file_size(self) -> int:
        return 0 if self.type == "SHT_NOBITS" else self.size


@dataclass(frozen=True)
class Anatomy:
    """The sections and notes of an ELF file, for `inspect`."""

    size: int
    has_sections: bool
    packs_relocations: bool
    comments: tuple[str, ...]  # each compiler and linker that had a part in it leaves one
    debug_sections: dict[str, int]
    symbol_sections: dict[str, int]
    gpu_code: tuple[GpuCode, ...]
    gpu_fault: str | None
    span: int | None  # on x86-64: the bytes that 32-bit relocations have to reach across

    @classmethod
    def read(cls, image: Image) -> "Anatomy":
        sections = _sections(image)
        named = {section.name: section for section in sections}
        code: set[GpuCode] = set()
        fault = None
        try:
            for section in filter(None, map(named.get, _GPU_SECTIONS)):
                code |= gpu_code(image.source, section.offset, section.file_size)
        except FormatError as error:
            fault = str(error)
        return cls(
            size=image.source.size,
            has_sections=bool(sections),
            packs_relocations=Tag.RELR in image.tags,
            comments=_comments(image, named.get(".comment")),
            debug_sections={
                name: section.size
                for name, section in named.items()
                if name.startswith((".debug", ".zdebug"))
            },
            symbol_sections={
                name: named[name].size
                for name in (".symtab", ".strtab")
                if name in named and ".symtab" in named
            },
            gpu_code=tuple(sorted(code)),
            gpu_fault=fault,
            span=_span(image, sections) if image.abi.machine == EM_X86_64 else None,
        )

    def to_bytes(self) -> bytes:
        return json.dumps(encode(self)).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Anatomy":
        return decode(cls, json.loads(data))


def _sections(image: Image) -> list[Section]:
    """Read the section headers. Damaged ones count as none, since the loader never looks at them."""
    from elftools.elf.elffile import ELFFile  # A scan has no use for it.

    fields = ("sh_type", "sh_flags", "sh_addr", "sh_offset", "sh_size")
    try:
        sections = ELFFile(cast(IO[bytes], SourceStream(image.source))).iter_sections()
        return [Section(each.name, *(each[field] for field in fields)) for each in sections]
    except Exception:  # On damaged input, pyelftools raises errors of many kinds.
        return []


def _comments(image: Image, section: Section | None) -> tuple[str, ...]:
    if section is None:
        return ()
    data = image.source.read_up_to(section.offset, min(section.file_size, limits.ELF_STRING_BYTES))
    return tuple(dict.fromkeys(filter(None, data.decode(errors="replace").split("\0"))))


def _span(image: Image, sections: list[Section]) -> int:
    # patchelf moves the loader's own tables to the far end, where no code refers to them.
    content = [
        s for s in sections if s.type in ("SHT_PROGBITS", "SHT_NOBITS") and s.name != ".interp"
    ]
    # The medium code model moves large data out of the way, and marks its sections.
    near = [s for s in content if s.flags & (_SHF_ALLOC | _SHF_X86_64_LARGE) == _SHF_ALLOC]
    places = [(section.address, section.size) for section in near]
    if not places:
        places = [(segment.address, segment.memory_size) for segment in image.loads]
    start = min((address for address, _ in places), default=0)
    return max((address + size for address, size in places), default=0) - start
