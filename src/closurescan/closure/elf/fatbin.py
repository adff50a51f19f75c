"""Lists the CUDA code in a fat binary, from its headers alone."""

import struct

from closurescan import limits
from closurescan.closure.elf.source import Source
from closurescan.errors import FormatError
from closurescan.model.gpu import GpuCode

_MAGIC = 0xBA55ED50
_CONTAINER = struct.Struct("<I2xHQ")  # magic, header size, payload size
_ENTRY = struct.Struct("<H2xIQ12xI")  # kind, header size, payload size, architecture
_FLAGS_AT = 40
_PTX, _MACHINE_CODE = 1, 2
_SUFFIXES = {1 << 20: "a", 1 << 21: "f"}
_LONGEST_PADDING = 4096
_DAMAGED = "its GPU code is damaged"


def gpu_code(source: Source, start: int, size: int) -> set[GpuCode]:
    """`start` and `size` are those of a section, which holds containers, which hold entries."""
    found: set[GpuCode] = set()
    at, end, container_end = start, start + size, start
    for _ in range(limits.GPU_CODE_HEADERS):
        if at < container_end:
            code, at = _entry(source, at, container_end)
            found.update(filter(None, [code]))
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
    flags = int.from_bytes(data[_FLAGS_AT:header], "little")
    suffix = next((letter for bit, letter in _SUFFIXES.items() if flags & bit), "")
    code = GpuCode(kind == _PTX, architecture, suffix) if kind in (_PTX, _MACHINE_CODE) else None
    return code, at + header + payload
