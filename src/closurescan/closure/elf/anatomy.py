"""What a file's sections tell about how it was built."""

import json
from dataclasses import dataclass
from typing import IO, NamedTuple, cast

from closurescan import limits
from closurescan.closure.elf.fatbin import gpu_code
from closurescan.closure.elf.image import EM_X86_64, Image, Tag
from closurescan.closure.elf.source import SourceStream
from closurescan.errors import FormatError
from closurescan.model.codec import decode, encode
from closurescan.model.gpu import GpuCode

_SHF_ALLOC, _SHF_X86_64_LARGE = 0x2, 0x10000000
_GPU_SECTIONS = (".nv_fatbin", "__nv_relfatbin")


class Section(NamedTuple):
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
    places = [(s.address, s.size) for s in near] or [
        (s.address, s.memory_size) for s in image.loads
    ]
    start = min((address for address, _ in places), default=0)
    return max((address + size for address, size in places), default=0) - start
