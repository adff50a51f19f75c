"""Reads what the probe and glibc's loader wrote in one sandbox."""

import os
import re
import signal
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, repeat
from typing import NamedTuple

from closurescan import limits
from closurescan.model.forecasts import Basis
from closurescan.model.loading import Dlopen
from closurescan.model.results import Note, NoteKind
from closurescan.model.text import one_line
from closurescan.model.traces import Attempt, Ending, Frame, ImportTrace, Opening, Outcome
from closurescan.nix.subprocesses import Completed

# Each pattern starts with the newline before its line, which is far quicker to search for than ^.
_LINE = re.compile(
    r"""\n(?:
        @(?P<event>[a-z-]+)(?P<fields>[\ 0-9a-f]*)
        | \ *(?P<pid>\d+):\t(?:
            file=(?P<asked>.*)\ \[0\];\ \ dynamically\ loaded\ by\ (?P<caller>.*)\ \[0\]
            | opening\ file=(?P<opened>.*)\ \[0\];.*
            | calling\ init:\ (?P<initialised>.+)
            | calling\ fini:\ (?P<finalised>/.+)\ \[0\]
            | (?P<began>transferring\ control:).*
            | (?P<mapped>file=.*;\ \ generating\ link\ map)
            | (?P<undone>file=.*;\ \ destroying\ link\ map)
        )
        | \ \ File\ "(?P<file>.*)",\ line\ (?P<line>\d+)\ in\ (?P<function>.*)
    )$""",
    re.MULTILINE | re.VERBOSE,
)
_ENDED = re.compile(r"(?m)\n@ended ((?:3\d){1,5}) $")
_STARTED = "\n@started "
_LAST_LINES = 10
_LINGERS = Note(NoteKind.NOT_RUN, "its Python was slow to shut down, and was not waited for")


class Stopped(NamedTuple):
    """We have ended a sandbox, since its command did not end by itself."""

    why: str
    has_started: bool = False  # It is a program that went on running, and broke no limit.


End = Completed | Stopped


def read_traces(log: bytes, printed: Sequence[str], done: End) -> list[ImportTrace]:
    """Give a trace for each run that one sandbox has begun, and at least one.

    `printed` is the stderr of each. `done` is how the sandbox ended.
    """
    start_up, *runs = os.fsdecode(b"\n" + log).split(_STARTED)
    runs = [_STARTED + run for run in runs]
    traces = []
    for run, stderr in zip(runs or [""], chain(printed, repeat("")), strict=False):
        ended = _ENDED.search(run)
        if len(run) > limits.RUN_TRACE_BYTES:
            traces.append(_undecided("opened more libraries than can be traced"))
            break
        its_end = done
        if ended:
            its_end = Completed(os.waitstatus_to_exitcode(int(_text(ended[1]))), "", stderr)
        elif isinstance(done, Completed):
            its_end = Completed(done.status, "", stderr)
        traces.append(_Reader().trace(start_up + run, its_end))
        if not ended:
            break
    return traces


def _undecided(why: str) -> ImportTrace:
    return ImportTrace(Basis.RUN, ending=Ending(Outcome.UNDECIDED, why))


class _Reader:
    """Reads one run: its steps, each module that it has then tried, and its end."""

    def __init__(self) -> None:
        self._loads = _Loads()
        self._told: dict[str, list[str]] = defaultdict(list)
        self._stacks: dict[int, list[Frame]] = defaultdict(list)  # by the number of errors so far
        self._attempts: list[Attempt] = []

    def trace(self, log: str, done: End) -> ImportTrace:
        for line in _LINE.finditer(log):
            if line["event"]:
                with suppress(ValueError, TypeError):  # The package can write here too.
                    fields = [_text(field) for field in line["fields"].split(" ")[1:-1]]
                    self._take_event(line["event"], fields)
            elif line["file"]:  # faulthandler writes these.
                self._stacks[1].append(Frame(line["file"], int(line["line"]), line["function"]))
            elif self._told["started"][:1] in ([], [line["pid"]]):  # Forks write here too.
                if line["began"] and not self._told["ready"]:  # A wrapper came first.
                    self._loads = _Loads()
                self._loads.follow(line)

        notes: list[Note] = []
        if isinstance(done, Stopped):
            ending = Ending(Outcome.UNDECIDED, done.why)
        else:
            ending = self._ending(done)
            if self._told["worked"] and done.status == -signal.SIGALRM:
                notes.append(_LINGERS)
        if self._attempts and not self._told["worked"]:
            self._attempts[-1] = self._attempts[-1]._replace(ending=ending)
        openings, attempts = tuple(self._loads.openings), tuple(self._attempts)
        return ImportTrace(Basis.RUN, openings, ending, notes=tuple(notes), attempts=attempts)

    def _take_event(self, event: str, fields: list[str]) -> None:
        if event in ("trying", "worked"):
            self._end_attempt()
        if event == "dlopen":
            self._loads.announce(*fields)
        elif event == "searched":
            self._loads.search(*fields)
        elif event == "frame":
            file, number, function = fields
            self._stacks[len(self._told["error"])].append(Frame(file, int(number), function))
        elif event == "trying":
            (module,) = fields
            self._attempts.append(Attempt(module, len(self._loads.openings), None))
        else:
            self._told[event] += fields or [""]

    def _end_attempt(self) -> None:
        if self._attempts and self._told["error"]:
            ending = self._ending(Completed(1, "", ""))
            self._attempts[-1] = self._attempts[-1]._replace(ending=ending)
        self._told = defaultdict(list, {key: self._told[key] for key in ("ready", "started")})
        self._stacks.clear()

    def _ending(self, done: Completed) -> Ending:
        ending = _ending(self._told, done)
        if ending.outcome not in (Outcome.FAILED, Outcome.EXITED, Outcome.CRASHED):
            return ending
        frames = tuple(self._stacks[1])
        library = self._loads.under_way_at(frames, has_crashed=ending.outcome is Outcome.CRASHED)
        ending = replace(ending, frames=frames, library=library)
        if ending.outcome is not Outcome.FAILED:
            return ending
        numbers = range(2, len(self._told["error"]) + 1)
        return replace(ending, earlier_frames=tuple(tuple(self._stacks[n]) for n in numbers))


def _text(field: str) -> str:
    return bytes.fromhex(field).decode("utf-8", "surrogatepass")


class _Loads:
    """Python announces a dlopen with its flags. The loader then shows it, unless it has the file."""

    def __init__(self) -> None:
        self.openings: list[Opening] = []
        self._is_announced = False
        self._is_under_way = False
        self._is_found = False
        self._initialising: str | None = None  # the library whose own code the loader runs
        self._extensions: dict[str, str] = {}  # by the file and line that last imported one

    def announce(self, file: str, flags: str, source: str, imported_at: str) -> None:
        is_lazy, is_global = (bool(int(flags) & flag) for flag in (os.RTLD_LAZY, os.RTLD_GLOBAL))
        self.openings.append(Opening(Dlopen(file, is_lazy, is_global), source or None))
        self._is_announced, self._is_under_way = True, False
        self._extensions[imported_at] = file

    def search(self, name: str, source: str) -> None:
        request = Dlopen(f"lib{name}.so")
        self.openings.append(Opening(request, source, loaded=False, is_search=True))
        self._is_announced = self._is_under_way = False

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
        if line["finalised"]:
            self._initialising = line["finalised"]
        elif line["asked"]:
            self._begin(line["asked"], line["caller"])
        elif line["undone"]:
            self._is_under_way = False
        elif line["mapped"]:
            self._is_found = True
        elif self._is_under_way:
            name = os.path.basename(self.openings[-1].request.file)
            is_opened = os.path.basename(line["opened"] or "") == name
            # If a constructor's dlopen finds nothing, the next constructor is of the outer load.
            if is_opened or (line["initialised"] and self._is_found):
                self.openings[-1] = self.openings[-1]._replace(loaded=True)
                self._is_under_way = False

    def _begin(self, file: str, caller: str) -> None:
        if self._is_announced and self.openings[-1].request.file == file:
            request, source, *_ = self.openings.pop()
            if source:
                request = request._replace(caller=caller)
        else:
            request, source = Dlopen(file, lazy=True, caller=caller), None
        self.openings.append(Opening(request, source, loaded=False))
        self._is_announced, self._is_under_way, self._is_found = False, True, False


def _ending(told: dict[str, list[str]], done: Completed) -> Ending:
    if told["worked"] and done.status in (0, -signal.SIGALRM):
        return Ending()
    thrown = Ending(classes=tuple(told["classes"]), is_on_purpose=bool(told["on-purpose"]))
    if told["exited"]:
        status, said = told["exited"][0], last_lines(done)
        return replace(thrown, outcome=Outcome.EXITED, error=status, earlier_errors=said)
    if told["error"]:
        error, *earlier = told["error"]
        return replace(
            thrown,
            outcome=Outcome.FAILED,
            error=error,
            earlier_errors=tuple(earlier),
            absent_folders=tuple(told["absent"]),
        )
    if not told["started"] and done.status >= 0:
        output = " ".join(last_lines(done)[::-1]) or status_words(done)
        # With status 0, a wrapper has started Python as its child, where we cannot trace it.
        if done.status == 0 or output.startswith("bwrap:"):
            return Ending(Outcome.NOT_STARTED, one_line(output))
        return Ending(Outcome.UNDECIDED, one_line(f"could not start Python: {output}"))
    if done.status == -signal.SIGKILL:
        return Ending(Outcome.UNDECIDED, "was killed, as happens when a machine is out of memory")
    when = " as Python shut down" if told["worked"] else ""
    if done.status < 0:
        return Ending(Outcome.CRASHED, status_words(done) + when, last_lines(done))
    return Ending(Outcome.EXITED, f"{done.status}{when}", last_lines(done))


def last_lines(done: Completed) -> tuple[str, ...]:
    """List the last lines of stderr, the latest first."""
    return tuple(filter(str.strip, reversed(done.stderr.splitlines())))[:_LAST_LINES]


def status_words(done: Completed) -> str:
    if done.status >= 0:
        return f"exit status {done.status}"
    names = {each.value: each.name for each in signal.Signals}
    name = names.get(-done.status, f"signal {-done.status}")
    return f"{name} ({signal.strsignal(-done.status)})"
