"""Libraries that come with a machine's hardware driver, and are in no closure on purpose."""

import re

_DRIVER_LIBRARY = re.compile(r"lib(?:cuda|cudadebugger|nvcuvid|nvoptix|nvidia-[\w-]+)\.so[.\d]*")


def is_driver_library(soname: str) -> bool:
    return _DRIVER_LIBRARY.fullmatch(soname) is not None
