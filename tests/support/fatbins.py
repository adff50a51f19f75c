"""Libraries with GPU code, laid out as nvcc does it."""

import struct

from tests.support.compile import library

SUFFIX_FLAGS = {"": 0, "a": 1 << 20, "f": 1 << 21}


def container(*names):
    entries = b""
    for name in names:
        kind, _, target = name.partition("_")
        number = target.rstrip("af")
        flags = SUFFIX_FLAGS[target.removeprefix(number)] | 0x11
        fields = (1 if kind == "compute" else 2, 64, 8, int(number), flags)
        entries += struct.pack("<H2xIQ12xI8xQ16x", *fields) + b"payload!"
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


def with_gpu_code(out, section, *flags):
    values = ",".join(map(str, section))
    source = f'const char code[] __attribute__((section(".nv_fatbin"))) = {{{values}}};'
    return library(out, source, *flags)
