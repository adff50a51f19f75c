"""Gets the files and the derivation of a target, and describes how it was built."""

import tempfile
from dataclasses import replace
from functools import partial

from closurescan.closure.closures import store_paths
from closurescan.errors import UnreadableError
from closurescan.model.inspection import BuildFlag, Inspection
from closurescan.model.packages import ScanOptions
from closurescan.model.progress import Progress
from closurescan.nix.command import Nix, NixError, NixMissingError
from closurescan.nix.derivations import read_derivation
from closurescan.nix.options import NixOptions
from closurescan.nix.paths import copy_build_log
from closurescan.scanner.queries.inspection.build_flags import flags_of_derivation, flags_of_log
from closurescan.scanner.queries.inspection.files import inspect_files
from closurescan.scanner.scanner import Scanner

_LONGEST_LOG_LINE = 1 << 16


def inspect(
    target: str, nix: NixOptions, options: ScanOptions, progress: Progress, *, build_flags: bool
) -> Inspection:
    with Scanner(nix, options, progress) as scanner:
        package = scanner.evaluate(target)
        try:
            result = inspect_files(scanner.open(package)[0], options)
        except UnreadableError as error:  # Its own files or its derivation may still tell much.
            own_files = scanner.open_what_is_there(package)
            result = inspect_files(own_files, options) if own_files else Inspection(target)
            result = replace(result, unread=(str(error), *result.unread))
        own = (i for i in scanner.closure_of(package) if i.path in store_paths(package.outputs))
        drv_path = package.drv_path or next((info.deriver for info in own), None)
    return _with_build_flags(Nix(nix), drv_path, result) if build_flags else result


def _with_build_flags(nix: Nix, drv_path: str | None, result: Inspection) -> Inspection:
    if drv_path is None:
        return replace(result, unread=(*result.unread, "no derivation is known to have built it"))
    unread: list[str] = []
    flags: list[BuildFlag] = []
    try:
        flags += flags_of_derivation(read_derivation(nix, drv_path))
    except (NixError, NixMissingError):
        unread.append("its derivation is not in this store: name it by its attribute")
    with tempfile.TemporaryFile("w+b") as log:
        if nix.available and copy_build_log(nix, drv_path, log):
            log.seek(0)
            lines = iter(partial(log.readline, _LONGEST_LOG_LINE), b"")
            stated = {(flag.name, flag.value) for flag in flags}
            logged = flags_of_log(line.decode(errors="replace") for line in lines)
            flags += [flag for flag in logged if (flag.name, flag.value) not in stated]
        else:
            unread.append("there is no build log for it")
    return replace(result, build_flags=tuple(flags), unread=(*result.unread, *unread))
