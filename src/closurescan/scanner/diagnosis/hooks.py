"""Reads the errors of pythonRuntimeDepsCheck and pythonCatchConflicts, which have no traceback."""

import re
from collections.abc import Iterator

from closurescan.model.loading import Fault
from closurescan.model.paths import package_name_of
from closurescan.scanner.diagnosis import faults
from closurescan.scanner.diagnosis.log_text import Passage
from closurescan.scanner.diagnosis.messages import LoggedError

FAULTS = (Fault.ABSENT_REQUIREMENT, Fault.UNMET_REQUIREMENT, Fault.DUPLICATE)
_CHECKED_WHEEL = r"Checking\s*runtime\s*dependencies\s*for\s*([\w.]+)-"
_BUILD = re.compile(r"\S+ (?P<version>\S+) \(/\S+\)")
_STEP = re.compile(r"(?:this derivation|\.\.\.depending on): (?P<path>/\S+)")


class HookErrors:
    """Finds them in the passages of one log, which must come in order."""

    def __init__(self) -> None:
        self._wheel: str | None = None  # A long list of its errors may outrun a passage.

    def in_passage(self, passage: Passage) -> Iterator[LoggedError]:
        if not faults.matches_in(passage, FAULTS):
            return
        wide = passage.widened()
        for fault, found in faults.matches_in(wide, FAULTS):
            if fault is Fault.DUPLICATE:
                yield _duplicate(wide, found)
                continue
            if wheels := re.findall(_CHECKED_WHEEL, wide.text[: found.start()]):
                self._wheel = wheels[-1]
            if self._wheel:
                kind = faults.KINDS[fault]
                yield LoggedError(kind, found["name"], required_by=self._wheel, detail=found[0])


def _duplicate(passage: Passage, found: re.Match[str]) -> LoggedError:
    """The hook goes on to list each build, with the chain of packages that brings it."""
    builds: list[tuple[str, list[str]]] = []
    for start, end in passage.line_spans():
        line = passage.text[start:end].strip()
        if start < found.end() or line == "dependency chain:":
            continue
        if build := _BUILD.fullmatch(line):
            builds.append((build["version"], []))
        elif builds and (step := _STEP.fullmatch(line)):
            builds[-1][1].append(step["path"])
        else:
            break
    detail, package = f"{found[0]}'", None
    ways = []
    for version, chain in builds:
        package = package or next(iter(chain), None)
        between = " and ".join(map(package_name_of, chain[1:-1]))
        ways.append(f"{version} through {between}" if between else version)
    if ways:
        detail += f": {'; '.join(ways)}"
    kind = faults.KINDS[Fault.DUPLICATE]
    return LoggedError(kind, found["name"], required_by=package, detail=detail)
