"""Runs Pythons and programs for one package, several at once, and remembers what worked."""

import hashlib
import json
import math
import tempfile
import threading
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from closurescan import limits
from closurescan.closure.store.cache import FactsCache
from closurescan.errors import (
    MemoryLimitError,
    SandboxLimitError,
    StillRunningError,
    TimeLimitError,
)
from closurescan.imports.running import sandbox
from closurescan.imports.running.capacity import has_memory_limit
from closurescan.imports.running.instructions import (
    PROBE_HASH,
    VirtualEnv,
    probe_file,
    starting_probe,
)
from closurescan.imports.running.probe import NEXT_MODULE, NEXT_RUN
from closurescan.imports.running.sandbox import Command, SandboxMounts
from closurescan.imports.running.trace_log import End, Stopped, read_traces
from closurescan.model.codec import decode, encode
from closurescan.model.traces import ImportTrace, Outcome, Steps
from closurescan.nix import subprocesses

_FOLDER_INSIDE = "/run/closurescan"
_MOST_RUNS_IN_A_SANDBOX = 32
_KEPT_LINES = 100
_LOG_INSIDE = "/dev/shm/.trace"  # The loader adds the process id.


@dataclass(frozen=True)
class Python:
    """How to start an interpreter."""

    program: str | VirtualEnv
    env: Mapping[str, str]
    mounts: SandboxMounts

    @cached_property
    def digest(self) -> str:
        return _digest([self.program, self.env])


@dataclass(frozen=True)
class RunSettings:
    """Where and how the code of one package can run."""

    places: Mapping[str, str]  # where each tree of its view is on this machine
    hashes: Mapping[str, str]  # of those that are store paths
    cache: FactsCache
    timeout: int
    at_once: int = 1
    is_nix_build: bool = False  # Nix confines us already, and bubblewrap cannot be had.

    @cached_property
    def closure_digest(self) -> str:
        return _digest(self.hashes)


class _Stderr:
    """Sorts the lines that a sandbox prints by the run that printed them."""

    def __init__(self, runs: list[Steps]) -> None:
        self.lines = [deque[str](maxlen=_KEPT_LINES)]
        self._runs = len(runs)
        self._modules = sum(map(len, runs))

    def __call__(self, line: str) -> bool:
        """Tell whether a run or a module has begun, which restarts the time limit."""
        if line == NEXT_MODULE and self._modules > 0:
            self._modules -= 1
            self.lines[-1].clear()
            return True
        if line == NEXT_RUN and len(self.lines) < self._runs:
            self.lines.append(deque(maxlen=_KEPT_LINES))
            return True
        self.lines[-1].append(line[: limits.ERROR_CHARACTERS])
        return False


class Runner:
    """Starts the sandboxes of one package."""

    def __init__(self, settings: RunSettings) -> None:
        self.settings = settings
        self.is_repeatable = True  # Each run has started, and has seen only what never changes.
        self._pool = ThreadPoolExecutor(settings.at_once)
        self._closing = threading.Event()
        self._traces: dict[str, ImportTrace] = {}
        self._under_way: dict[str, tuple[Future[list[ImportTrace]], int]] = {}

    def close(self) -> None:
        self._closing.set()
        self._pool.shutdown(cancel_futures=True)

    def start(self, python: Python, many: Iterable[Steps]) -> None:
        """Begin the runs whose traces will be asked for, unless they are known."""
        new = {}
        for steps in many:
            key = self._key(python, steps)
            if key in self._traces or key in self._under_way:
                continue
            if self._never_changes(python.mounts) and (
                stored := self.settings.cache.get(key, "trace")
            ):
                self._traces[key] = decode(ImportTrace, json.loads(stored))
            else:
                new[key] = steps
        keys = list(new)
        sandboxes = max(self.settings.at_once, math.ceil(len(keys) / _MOST_RUNS_IN_A_SANDBOX))
        for start in range(min(sandboxes, len(keys))):
            share = keys[start::sandboxes]
            future = self._pool.submit(self._trace_all, python, [new[key] for key in share])
            self._under_way |= {key: (future, place) for place, key in enumerate(share)}

    def trace(self, python: Python, steps: Steps) -> ImportTrace:
        key = self._key(python, steps)
        if key not in self._traces and key not in self._under_way:
            self.start(python, [steps])
        if key in self._under_way:
            future, place = self._under_way.pop(key)
            self._traces[key] = future.result()[place]
            self._remember(key, python)
        return self._traces[key]

    def trace_again(self, python: Python, steps: Steps) -> ImportTrace:
        return self._pool.submit(self._trace_all, python, [steps]).result()[0]

    def _remember(self, key: str, python: Python) -> None:
        trace = self._traces[key]
        outcome = trace.ending.outcome
        is_flawless = outcome is Outcome.WORKED and not any(each.ending for each in trace.attempts)
        if (
            not self._never_changes(python.mounts)
            or outcome is Outcome.NOT_STARTED
            or (has_memory_limit() and not is_flawless)
        ):
            self.is_repeatable = False
        elif outcome is Outcome.WORKED:
            self.settings.cache.put(key, "trace", "", json.dumps(encode(trace)).encode())

    def start_program(
        self, argv: Sequence[str], env: Mapping[str, str], mounts: SandboxMounts
    ) -> "Future[End]":
        if not self._never_changes(mounts):
            self.is_repeatable = False
        return self._pool.submit(self._run_program, argv, env, mounts)

    def _run_program(
        self, argv: Sequence[str], env: Mapping[str, str], mounts: SandboxMounts
    ) -> End:
        timeout = self.settings.timeout
        if self.settings.is_nix_build:  # Nothing there can tell whether it waits or works.
            timeout = min(timeout, limits.START_CPU_SECONDS)
        command = Command(argv, env, timeout, self._closing.is_set, {}, {}, is_program=True)
        with tempfile.TemporaryDirectory(prefix="closurescan-") as folder:
            return self._run(command, mounts, Path(folder), {})

    def _never_changes(self, mounts: SandboxMounts) -> bool:
        """Whether a sandbox sees nothing but store paths."""
        return mounts.binds.keys() <= self.settings.hashes.keys()

    def _key(self, python: Python, steps: Steps) -> str:
        seen: object = python.mounts
        if self._never_changes(python.mounts):
            seen = self.settings.closure_digest
        return _digest([PROBE_HASH, python.digest, steps, seen])

    def _trace_all(self, python: Python, runs: list[Steps]) -> list[ImportTrace]:
        """A run that goes over a limit ends its sandbox, and those after it get a new one."""
        traces: list[ImportTrace] = []
        while len(traces) < len(runs):
            traces += self._trace_in_one_sandbox(python, runs[len(traces) :])
        return traces

    def _trace_in_one_sandbox(self, python: Python, runs: list[Steps]) -> list[ImportTrace]:
        stderr = _Stderr(runs)
        with tempfile.TemporaryDirectory(prefix="closurescan-") as name:
            folder = Path(name)
            log = folder / "trace"
            log.touch()
            if self.settings.is_nix_build:
                command = self._probing(python, runs, name, str(log))
            else:
                command = self._probing(python, runs, _FOLDER_INSIDE, _LOG_INSIDE)
            shared = {f"{_LOG_INSIDE}.{sandbox.FIRST_PID}": log}
            done = self._run(command._replace(consume=stderr), python.mounts, folder, shared)
            for own_log in folder.glob("trace.*"):  # In a Nix build, the id is not known before.
                if b"\n@ready" in own_log.read_bytes():
                    log = own_log
            with log.open("rb") as file:
                written = file.read(len(runs) * limits.RUN_TRACE_BYTES + 1)
        printed = ["\n".join(lines) for lines in stderr.lines]
        return read_traces(written, printed, done)[: len(runs)]

    def _probing(self, python: Python, runs: list[Steps], folder: str, log: str) -> Command:
        """`folder` and `log` are paths as the command sees them."""
        probe = f"{folder}/probe"
        files = {probe: probe_file(runs)}
        links: dict[str, str] = {}
        env = {**python.env, "LD_DEBUG": "files", "LD_DEBUG_OUTPUT": log}
        program = python.program
        if isinstance(program, VirtualEnv):
            prefix = f"{folder}/env"
            files |= program.files(prefix)
            links = program.links(prefix)
            env["PATH"] = f"{prefix}/bin:{env['PATH']}"
            program = f"{prefix}/bin/python3"
        argv = [program, "-Bc", starting_probe(probe)]
        return Command(argv, env, self.settings.timeout, self._closing.is_set, files, links)

    def _run(
        self, command: Command, mounts: SandboxMounts, folder: Path, shared: Mapping[str, Path]
    ) -> End:
        try:
            if self.settings.is_nix_build:
                return _run_in_nix_build(command, folder)
            return sandbox.run_confined(command, mounts, folder, shared)
        except StillRunningError:
            return Stopped("was still running", has_started=True)
        except TimeLimitError:
            why = f"was still running after {command.timeout} s, and was ended"
            return Stopped(why, has_started=command.is_program)
        except (SandboxLimitError, MemoryLimitError) as error:
            return Stopped(f"{error}, and was ended")


def _digest(described: object) -> str:
    return hashlib.sha256(json.dumps(described).encode()).hexdigest()


def _run_in_nix_build(command: Command, folder: Path) -> subprocesses.Completed:
    home = folder / "home"
    home.mkdir()
    for path, content in command.files.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(content)
    for path, target in command.links.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).symlink_to(target)
    env = {**sandbox.variables(str(home), str(home), sandbox.ca_bundle()), **command.env}
    return command.run(env=env, cwd=str(home), max_memory=limits.RUN_MEMORY_BYTES)
