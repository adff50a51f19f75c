"""Libraries that come with a machine's hardware driver, and are in no closure on purpose."""

import re

CUDA_DRIVER = "libcuda.so.1"
DRIVER_FOLDER = "/run/opengl-driver"  # where NixOS has them
_DRIVER_LIBRARY = re.compile(r"lib(?:cuda|cudadebugger|nvcuvid|nvoptix|nvidia-[\w-]+)\.so[.\d]*")
_DRIVER_SYMBOL = re.compile(r"_*(?:cu(?:[A-Z]|dbg|vid)|[Nn][Vv]|optix|rt[A-Z])")


def is_driver_library(soname: str) -> bool:
    return _DRIVER_LIBRARY.fullmatch(soname) is not None


def is_driver_symbol(name: str) -> bool:
    return _DRIVER_SYMBOL.match(name) is not None
