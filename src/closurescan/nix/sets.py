"""Evaluates many attributes of a set, so that no failure costs more than its own attribute."""

import json
import math
import re
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any, NamedTuple

from closurescan import limits
from closurescan.errors import MemoryLimitError, TimeLimitError
from closurescan.model.packages import Package
from closurescan.model.progress import Progress, Stage
from closurescan.model.results import Reason
from closurescan.model.text import without_colour
from closurescan.nix.command import Nix, NixError, batches, error_message, error_position
from closurescan.nix.evaluate import kind_of, package_from
from closurescan.nix.installable import (
    Installable,
    evaluation_flags,
    nix_source,
    nix_string,
    nix_value,
)
from closurescan.nix.reasons import (
    ABSENT,
    evaluation_failed,
    is_breakage,
    is_thrown_by,
    not_a_package,
    reason_for_all,
    reason_thrown,
)

_ATTRIBUTE_TIMEOUT = 60
# Attributes share most of their evaluation, so each evaluator is given many. It never frees
# memory, and this many of nixpkgs' take about 1.3 GiB.
_BATCH = 6000
_MARK = re.compile(r"trace: closurescan-(start|done) (\d+) ?(.*)")
_TRYING = "trace: closurescan-try "

Evaluated = Package | Reason


class _Ended(NamedTuple):
    """This says how an evaluator has ended."""

    complaint: str
    position: str | None = None
    was_killed: bool = False


class SetEvaluator:
    """Evaluates named members of one set, in as few evaluators as their failures allow."""

    def __init__(self, nix: Nix, members: Installable, jobs: int, progress: Progress) -> None:
        self._nix = nix
        self._set = members
        self._jobs = jobs
        self._progress = progress
        self._stage = Stage("")
        self._cancelled = threading.Event()
        self._results: dict[str, Evaluated] = {}
        self._thrown: dict[str, bool] = {}  # each with whether it is an input that throws

    def evaluate(self, names: Sequence[str]) -> dict[str, Evaluated]:
        self._stage = self._progress.stage(f"evaluating {self._set or 'the set'}", len(names))
        self._in_parallel(self._describe, names)
        thrown = [name for name in names if name in self._thrown]
        self._stage = self._progress.stage("asking why attributes throw", len(thrown))
        self._in_parallel(self._explain, thrown)
        lost = evaluation_failed("the evaluator gave no answer for it")
        return {name: self._results.get(name, lost) for name in names}

    def _in_parallel(self, work: Callable[[Sequence[str]], None], names: Sequence[str]) -> None:
        size = min(_BATCH, max(50, math.ceil(len(names) / self._jobs)))
        with ThreadPoolExecutor(self._jobs) as pool:
            try:
                list(pool.map(work, batches(names, size)))
            except BaseException:
                self._cancelled.set()
                pool.shutdown(cancel_futures=True)
                raise

    def _describe(self, names: Sequence[str]) -> None:
        while names:
            marks = _Marks(names, self._record)
            request = f"describe = {nix_source('describe.nix')}; names = {nix_value(names)};"
            ended = self._apply(f"({nix_source('sweep.nix')}) {{ {request} }}", marks)
            if marks.done == len(names):
                break
            if marks.started is None:  # The set itself fails, whichever name is asked for.
                self._give_up(names, reason_for_all(self._set.attribute, ended.complaint))
                break
            names = names[marks.done :]
            if ended.was_killed and marks.done:
                continue  # Those before it may have used up the memory, so it gets another go.
            reason = evaluation_failed(ended.complaint)._replace(position=ended.position)
            self._give_up(names[:1], reason)
            names = names[1:]

    def _record(self, name: str, text: str) -> None:
        self._progress.advance(self._stage)
        try:
            described = json.loads(text)
        except ValueError:
            return
        if described["type"] == "thrown":
            self._thrown[name] = described["isDefined"]
        elif described["type"] == "absent":
            self._results[name] = ABSENT
        elif described["type"] == "derivation":
            self._results[name] = package_from(str(self._set.below(name)), described)
        else:
            self._results[name] = not_a_package(kind_of(described))

    def _give_up(self, names: Sequence[str], reason: Reason) -> None:
        self._results |= dict.fromkeys(names, reason)
        self._progress.advance(self._stage, len(names))

    def _explain(self, names: Sequence[str]) -> None:
        """tryEval keeps no message. One repl gives them all, where one process each would take minutes."""
        traces = {} if self._nix.options.override_input else self._ask_repl(names)
        for number, name in enumerate(names):
            function = f"set: ({nix_source('describe.nix')}) set.{nix_string(name)}"
            trace = traces.get(number, "")
            if trace:
                ended = _Ended(error_message(trace), error_position(trace))
            else:
                ended = self._apply(function, lambda _: False)
            is_own = not self._thrown[name] and is_thrown_by(name, ended.complaint, trace)
            reason = reason_thrown(ended.complaint, is_own=is_own)
            if is_breakage(reason.kind, reason.text):
                reason = reason._replace(position=ended.position)
            self._results[name] = reason
            self._progress.advance(self._stage)

    def _ask_repl(self, names: Sequence[str]) -> dict[int, str]:
        options = self._nix.options
        bound = {"members": self._set.expression(options), "describe": nix_source("describe.nix")}
        lines = [f"{name} = {text}".replace("\n", " ") for name, text in bound.items()]
        lines += ['builtins.trace "closurescan-done 0" (members != null)']
        for number, name in enumerate(names):
            lines += [f'builtins.trace "closurescan-start {number}" null']
            lines += [f"builtins.toJSON (describe members.{nix_string(name)})"]
        printed: dict[int, list[str]] = {}
        current: list[str] = []

        def file_under_attribute(line: str) -> bool:
            nonlocal current
            mark = _MARK.search(without_colour(line))
            if mark and mark[1] == "start":
                current = printed[int(mark[2])] = []
            current.append(line)
            return mark is not None

        with tempfile.TemporaryFile() as script:
            script.write("\n".join([*lines, ""]).encode(errors="surrogateescape"))
            script.seek(0)
            preamble = current
            self._run(["repl", *evaluation_flags(options)], file_under_attribute, stdin=script)
        if any("error:" in line for line in preamble):
            return {}
        texts = {number: "\n".join(lines) for number, lines in printed.items()}
        return {number: text for number, text in texts.items() if "error:" in text}

    def _apply(self, function: str, consume: Callable[[str], bool]) -> _Ended:
        return self._run(self._set.eval_command(function, self._nix.options), consume)

    def _run(
        self, arguments: list[str], consume: Callable[[str], bool], stdin: IO[bytes] | None = None
    ) -> _Ended:
        options = self._nix.options
        try:
            done = self._nix.execute(
                "nix",
                *arguments,
                stdin=stdin,
                timeout=self._nix.evaluation_timeout(_ATTRIBUTE_TIMEOUT),
                consume=consume,
                max_memory=options.eval_memory * limits.MIB,
                cancelled=self._cancelled.is_set,
            )
        except (TimeLimitError, MemoryLimitError) as error:
            return _Ended(str(error), was_killed=isinstance(error, MemoryLimitError))
        was_killed = done.status < 0 or "out of memory" in done.stderr.lower()
        complaint = error_message(done.stderr, done.status)
        return _Ended(complaint, error_position(done.stderr), was_killed)


class _Marks:
    """Follows the traces of sweep.nix."""

    def __init__(self, names: Sequence[str], record: Callable[[str, str], None]) -> None:
        self.started: int | None = None
        self.done = 0
        self._names = names
        self._record = record

    def __call__(self, line: str) -> bool:
        mark = _MARK.fullmatch(without_colour(line))
        if mark is None or int(mark[2]) != self.done:
            return False
        if mark[1] == "start":
            self.started = self.done
        elif self.started == self.done:
            self._record(self._names[self.done], mark[3])
            self.done += 1
        return True


class Attempts:
    """Evaluates expressions that try many attributes, any of which may end the evaluator."""

    def __init__(self, nix: Nix) -> None:
        self._nix = nix
        self._fatal: list[object] = []  # attribute paths that have ended an evaluator

    def apply(self, file: str, given: Mapping[str, object], root: Installable) -> dict[str, Any]:
        """Apply one of our Nix files to `root`, and start again without each attribute that is fatal."""
        values = "".join(f"{name} = {nix_value(value)}; " for name, value in given.items())
        values += f"describe = {nix_source('describe.nix')};"
        tried: list[object] = []

        def note_attempt(line: str) -> bool:
            _, is_attempt, attribute = without_colour(line).partition(_TRYING)
            if is_attempt:
                tried[:] = [json.loads(attribute)]
            return bool(is_attempt)

        while True:
            tried.clear()
            function = f"({nix_source(file)}) {{ {values} skip = {nix_value(self._fatal)}; }}"
            arguments = root.eval_command(function, self._nix.options)
            timeout = self._nix.evaluation_timeout(_ATTRIBUTE_TIMEOUT)
            try:
                return dict(self._nix.json(*arguments, timeout=timeout, consume=note_attempt))
            except (NixError, TimeLimitError):
                if not tried or tried[0] in self._fatal:
                    raise
                self._fatal += tried
