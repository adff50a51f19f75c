"""Reads what the probe and glibc's loader wrote in one sandbox."""

import os
import re
import signal
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, repeat

from closurescan import limits
from closurescan.model.forecasts import Basis
from closurescan.model.loading import Dlopen
from closurescan.model.results import Note, NoteKind
from closurescan.model.text import one_line
from closurescan.model.traces import Ending, Frame, ImportTrace, Opening, Outcome
from closurescan.subprocesses import Completed

_LINE = re.compile(
    r"""^(?:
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
_ENDED = re.compile(r"(?m)^@ended ((?:3\d){1,5}) $")
_LAST_LINES = 10
_LINGERS = Note(NoteKind.NOT_RUN, "its Python was slow to shut down, and was not waited for")


def read_traces(log: bytes, printed: Sequence[str], done: Completed | str) -> list[ImportTrace]:
    """Give a trace for each run that one sandbox has begun, and at least one.

    `printed` is the stderr of each. `done` is how the sandbox ended, or else why it did not.
    """
    start_up, *runs = re.split(r"(?m)^(?=@started )", os.fsdecode(log))
    traces = []
    for run, stderr in zip(runs or [""], chain(printed, repeat("")), strict=False):
        ended = _ENDED.search(run)
        if len(run) > limits.RUN_TRACE_BYTES:
            traces.append(_undecided("opened more libraries than can be traced"))
            break
        if ended:
            status = os.waitstatus_to_exitcode(int(_text(ended[1])))
        elif isinstance(done, str):
            traces.append(_undecided(done))
            break
        else:
            status = done.status
        traces.append(_read_trace(start_up + run, Completed(status, "", stderr)))
    return traces


def _undecided(why: str) -> ImportTrace:
    return ImportTrace(Basis.RUN, ending=Ending(Outcome.UNDECIDED, why))


def _read_trace(log: str, done: Completed) -> ImportTrace:
    loads = _Loads()
    told: dict[str, list[str]] = defaultdict(list)
    stacks: dict[int, list[Frame]] = defaultdict(list)  # by the number of errors so far
    for line in _LINE.finditer(log):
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
        elif not told["started"] or line["pid"] == told["started"][0]:  # Forks write here too.
            loads = (
                _Loads() if line["began"] and not told["ready"] else loads
            )  # A wrapper came first.
            loads.follow(line)
    ending = _ending(told, done)
    if ending.outcome in (Outcome.FAILED, Outcome.EXITED, Outcome.CRASHED):
        frames, *earlier = (tuple(stacks[n]) for n in range(1, max(len(told["error"]), 1) + 1))
        library = loads.under_way_at(frames, has_crashed=ending.outcome is Outcome.CRASHED)
        earlier = earlier if ending.outcome is Outcome.FAILED else []
        ending = replace(ending, frames=frames, earlier_frames=tuple(earlier), library=library)
    notes = (_LINGERS,) if told["worked"] and done.status == -signal.SIGALRM else ()
    return ImportTrace(Basis.RUN, tuple(loads.openings), ending, notes=notes)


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
            # If a constructor's dlopen finds nothing, the next constructor is of the outer load.
            if (line["initialised"] and self._is_found) or os.path.basename(
                line["opened"] or ""
            ) == name:
                self.openings[-1] = self.openings[-1]._replace(loaded=True)
                self._is_under_way = False

    def _begin(self, file: str, caller: str) -> None:
        if self._is_announced and self.openings[-1].request.file == file:
            request, source, *_ = self.openings.pop()
            request = request._replace(caller=caller) if source else request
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
        output = " ".join(last_lines(done)[::-1]) or _status(done)
        # With status 0, a wrapper has started Python as its child, where we cannot trace it.
        is_ours = done.status == 0 or output.startswith("bwrap:")
        error = one_line(output if is_ours else f"could not start Python: {output}")
        return Ending(Outcome.NOT_STARTED if is_ours else Outcome.UNDECIDED, error)
    if done.status == -signal.SIGKILL:
        return Ending(Outcome.UNDECIDED, "was killed, as happens when a machine is out of memory")
    when = " as Python shut down" if told["worked"] else ""
    if done.status < 0:
        return Ending(Outcome.CRASHED, _status(done) + when, last_lines(done))
    return Ending(Outcome.EXITED, f"{done.status}{when}", last_lines(done))


def last_lines(done: Completed) -> tuple[str, ...]:
    """List the last lines of stderr, the latest first."""
    return tuple(filter(str.strip, reversed(done.stderr.splitlines())))[:_LAST_LINES]


def _status(done: Completed) -> str:
    if done.status >= 0:
        return f"exit status {done.status}"
    names = {each.value: each.name for each in signal.Signals}
    name = names.get(-done.status, f"signal {-done.status}")
    return f"{name} ({signal.strsignal(-done.status)})"
