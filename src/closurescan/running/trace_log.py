"""Reads what the probe and glibc's loader wrote during one run."""

import os
import re
import signal
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from closurescan.model.forecasts import Basis
from closurescan.model.loading import Dlopen
from closurescan.model.text import one_line
from closurescan.model.traces import Ending, Frame, ImportTrace, Opening, Outcome
from closurescan.subprocesses import Completed

_LINE = re.compile(
    r"""^(?:
        @(?P<event>[a-z]+)(?P<fields>[\ 0-9a-f]*)
        | \ *(?P<pid>\d+):\t(?:
            file=(?P<asked>.*)\ \[0\];\ \ dynamically\ loaded\ by\ (?P<caller>.*)\ \[0\]
            | opening\ file=(?P<opened>.*)\ \[0\];.*
            | calling\ init:\ (?P<initialised>.+)
            | (?P<began>transferring\ control:).*
            | (?P<undone>file=.*;\ \ destroying\ link\ map)
        )
        | \ \ File\ "(?P<file>.*)",\ line\ (?P<line>\d+)\ in\ (?P<function>.*)
    )$""",
    re.MULTILINE | re.VERBOSE,
)
_LAST_LINES = 10


def read_trace(log: bytes, pid: int, done: Completed) -> ImportTrace:
    loads = _Loads()
    told: dict[str, list[str]] = defaultdict(list)
    stacks: dict[int, list[Frame]] = defaultdict(list)  # by the number of errors so far
    for line in _LINE.finditer(os.fsdecode(log)):
        if line["event"]:
            with suppress(ValueError, TypeError):  # The package can write here too.
                fields = [_text(field) for field in line["fields"].split(" ")[1:-1]]
                if line["event"] == "dlopen":
                    loads.announce(*fields)
                elif line["event"] == "frame":
                    file, number, function = fields
                    stacks[len(told["error"])].append(Frame(file, int(number), function))
                else:
                    told[line["event"]] += fields or [""]
        elif line["file"]:  # faulthandler writes these.
            stacks[1].append(Frame(line["file"], int(line["line"]), line["function"]))
        elif line["pid"] == str(pid):
            loads = _Loads() if line["began"] and not told else loads  # A wrapper came first.
            loads.follow(line)
    ending = _ending(told, done)
    if ending.outcome in (Outcome.FAILED, Outcome.EXITED, Outcome.CRASHED):
        frames, *earlier = (tuple(stacks[n]) for n in range(1, max(len(told["error"]), 1) + 1))
        library = loads.under_way_at(frames, has_crashed=ending.outcome is Outcome.CRASHED)
        earlier = earlier if ending.outcome is Outcome.FAILED else []
        ending = replace(ending, frames=frames, earlier_frames=tuple(earlier), library=library)
    return ImportTrace(Basis.RUN, tuple(loads.openings), ending)


def _text(field: str) -> str:
    return bytes.fromhex(field).decode("utf-8", "surrogatepass")


class _Loads:
    """Python announces a dlopen with its flags. The loader then shows it, unless it has the file."""

    def __init__(self) -> None:
        self.openings: list[Opening] = []
        self._is_announced = False
        self._is_under_way = False
        self._initialising: str | None = None  # the library whose constructors are running
        self._extensions: dict[str, str] = {}  # by the file and line that last imported one

    def announce(self, file: str, flags: str, source: str, imported_at: str) -> None:
        is_lazy, is_global = (bool(int(flags) & flag) for flag in (os.RTLD_LAZY, os.RTLD_GLOBAL))
        self.openings.append(Opening(Dlopen(file, is_lazy, is_global), source or None))
        self._is_announced, self._is_under_way = True, False
        self._extensions[imported_at] = file

    def under_way_at(self, frames: Sequence[Frame], *, has_crashed: bool) -> str | None:
        """Name the library that was being initialised, by the loader or as a module, at the end."""
        is_importing = frames and frames[0].file.startswith("<frozen importlib")
        if has_crashed and (self._initialising or not is_importing):
            return self._initialising
        places = (f"{f.file}:{f.line}" for f in frames if not f.file.startswith("<frozen"))
        return self._extensions.get(next(places, ":"))

    def follow(self, line: re.Match[str]) -> None:
        if line["initialised"] or line["opened"] or line["began"]:
            self._initialising = line["initialised"]
        if line["asked"]:
            self._begin(line["asked"], line["caller"])
        elif line["undone"]:
            self._is_under_way = False
        elif self._is_under_way:
            name = os.path.basename(self.openings[-1].request.file)
            if line["initialised"] or os.path.basename(line["opened"] or "") == name:
                self.openings[-1] = self.openings[-1]._replace(loaded=True)
                self._is_under_way = False

    def _begin(self, file: str, caller: str) -> None:
        if self._is_announced and self.openings[-1].request.file == file:
            request, source, *_ = self.openings.pop()
            request = request._replace(caller=caller) if source else request
        else:
            request, source = Dlopen(file, lazy=True, caller=caller), None
        self.openings.append(Opening(request, source, loaded=False))
        self._is_announced, self._is_under_way = False, True


def _ending(told: dict[str, list[str]], done: Completed) -> Ending:
    if told["worked"]:
        return Ending()
    if told["exited"]:
        return Ending(Outcome.EXITED, told["exited"][0], last_lines(done))
    if told["error"]:
        error, *earlier = told["error"]
        return Ending(Outcome.FAILED, error, tuple(earlier), absent_folders=tuple(told["absent"]))
    if not told["started"] and done.status >= 0:
        said = " ".join(last_lines(done)[::-1]) or _status(done)
        # With status 0, a wrapper has started Python as its child, where we cannot trace it.
        is_ours = done.status == 0 or said.startswith("bwrap:")
        error = one_line(said if is_ours else f"could not start Python: {said}")
        return Ending(Outcome.NOT_STARTED if is_ours else Outcome.UNDECIDED, error)
    if done.status == -signal.SIGKILL:
        return Ending(Outcome.UNDECIDED, "was killed, as happens when a machine is out of memory")
    if done.status < 0:
        return Ending(Outcome.CRASHED, _status(done), last_lines(done))
    return Ending(Outcome.EXITED, str(done.status), last_lines(done))


def last_lines(done: Completed) -> tuple[str, ...]:
    """List the last lines of stderr, the latest first."""
    return tuple(filter(str.strip, reversed(done.stderr.splitlines())))[:_LAST_LINES]


def _status(done: Completed) -> str:
    if done.status >= 0:
        return f"exit status {done.status}"
    names = {each.value: each.name for each in signal.Signals}
    name = names.get(-done.status, f"signal {-done.status}")
    return f"{name} ({signal.strsignal(-done.status)})"
