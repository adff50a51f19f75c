"""Libraries that are only for the linker, and that a process gets in place of the real ones."""

import os
import re
from collections.abc import Iterator
from itertools import takewhile

from closurescan.closure.runtimes.systems import DRIVER_FOLDER, is_driver_library
from closurescan.loader.objects import Mapped
from closurescan.loader.process import Process
from closurescan.loader.search import own_folders
from closurescan.model.loading import Failure, Kind, Via

# A folder of that name, or a store path's output.
_AMONG_STUBS = re.compile(r"/stubs/[^/]+\Z|-stubs/lib/[^/]+\Z")


def stubs_in(process: Process) -> Iterator[Failure]:
    for mapped in process.objects:
        is_among_stubs = any(map(_AMONG_STUBS.search, (mapped.path, mapped.entry.path)))
        if is_among_stubs and (real := _passed_over(process, mapped)):
            load = mapped.load
            detail = (
                f"the copy among the stubs is only for the linker, and is found ahead of {real}"
            )
            user = load.requested_by or mapped.path
            yield Failure(Kind.STUB_LIBRARY, user, load.name, provider=load, detail=detail)


def _passed_over(process: Process, stub: Mapped) -> str | None:
    """Name the real library, unless there is none or a machine that has it would find it first."""
    view, load = process.search.view, stub.load
    folders = process.env.get("LD_LIBRARY_PATH", "").split(":")
    folders += own_folders(view, load.requested_by or "")
    if is_driver_library(os.path.basename(load.name)):
        ahead = takewhile(lambda folder: folder != load.entry, folders)
        comes_first = any(folder.startswith(DRIVER_FOLDER) for folder in ahead)
        if comes_first and load.via is not Via.DIRECT:
            return None
        return "the driver's"
    above = os.path.dirname(os.path.dirname(stub.path))
    for folder in (*filter(None, folders), above):
        file = f"{folder}/{load.name}"
        if view.facts(file) and not _AMONG_STUBS.search(view.real_path(file)):
            return file
    return None
