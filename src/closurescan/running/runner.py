"""Runs Pythons and programs for one package, several at once, and remembers what worked."""

import hashlib
import json
import os
import tempfile
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from closurescan import limits, subprocesses
from closurescan.errors import MemoryLimitError, SandboxLimitError, TimeLimitError
from closurescan.model.codec import decode, encode
from closurescan.model.forecasts import Basis
from closurescan.model.traces import Ending, ImportTrace, Outcome, Steps
from closurescan.running import sandbox
from closurescan.running.sandbox import Command, Sight
from closurescan.running.trace_log import read_trace
from closurescan.store.cache import FactsCache

_PROBE = Path(__file__).with_name("probe.py").read_text()
_PROBE_INSIDE = "/dev/shm/.probe"
_LOG_INSIDE = "/dev/shm/.trace"  # The loader adds the process id.


class Python(NamedTuple):
    """How to start an interpreter."""

    argv: tuple[str, ...]
    env: Mapping[str, str]
    sites: tuple[str, ...]
    sight: Sight


@dataclass(frozen=True)
class Venue:
    """Where and how the code of one package can run."""

    places: Mapping[str, str]  # where each tree of its view is on this machine
    hashes: Mapping[str, str]  # of those that are store paths
    cache: FactsCache
    timeout: int
    at_once: int = 1
    is_nix_build: bool = False  # Nix confines us already, and bubblewrap cannot be had.


class Runner:
    def __init__(self, venue: Venue) -> None:
        self.venue = venue
        self.is_repeatable = True  # Each run has started, and has seen only what never changes.
        self._pool = ThreadPoolExecutor(venue.at_once)
        self._closing = threading.Event()
        self._started: dict[str, Future[ImportTrace] | ImportTrace] = {}

    def close(self) -> None:
        self._closing.set()
        self._pool.shutdown(cancel_futures=True)

    def start(self, python: Python, steps: Steps) -> str:
        """Begin a run whose trace will be asked for, unless it is known."""
        key = self._key(python, steps)
        if key not in self._started:
            stored = self.venue.cache.get(key, "trace") if self._is_lasting(python) else None
            self._started[key] = (
                decode(ImportTrace, json.loads(stored))
                if stored
                else self._pool.submit(self._trace, python, steps)
            )
        return key

    def trace(self, python: Python, steps: Steps) -> ImportTrace:
        key = self.start(python, steps)
        trace = self._started[key]
        if isinstance(trace, Future):
            trace = self._started[key] = trace.result()
            outcome, is_lasting = trace.ending.outcome, self._is_lasting(python)
            self.is_repeatable &= is_lasting and outcome is not Outcome.NOT_STARTED
            if is_lasting and outcome is Outcome.WORKED:
                self.venue.cache.put(key, "trace", "", json.dumps(encode(trace)).encode())
        return trace

    def trace_again(self, python: Python, steps: Steps) -> ImportTrace:
        return self._pool.submit(self._trace, python, steps).result()

    def run_program(
        self, argv: Sequence[str], env: Mapping[str, str], sight: Sight
    ) -> subprocesses.Completed | str:
        """Return how it ended, or else why it did not."""
        with tempfile.TemporaryDirectory(prefix="closurescan-") as folder:
            return self._run(argv, env, sight, Path(folder), {})

    def _is_lasting(self, python: Python) -> bool:
        """Whether it sees nothing but store paths, which never change."""
        return python.sight.binds.keys() <= self.venue.hashes.keys()

    def _key(self, python: Python, steps: Steps) -> str:
        seen = self.venue.hashes if self._is_lasting(python) else python.sight
        described = (_PROBE, python.argv, python.env, python.sites, steps, seen)
        return hashlib.sha256(ascii(described).encode()).hexdigest()

    def _trace(self, python: Python, steps: Steps) -> ImportTrace:
        with tempfile.TemporaryDirectory(prefix="closurescan-") as name:
            folder = Path(name)
            probe, log = folder / "probe", folder / "trace"
            plain_steps = [(str(verb), argument) for verb, argument in steps]
            probe.write_text(f"{_PROBE}\nmain({list(python.sites)!a}, {plain_steps!a})\n")
            is_direct = self.venue.is_nix_build
            inside = (str(probe), str(log)) if is_direct else (_PROBE_INSIDE, _LOG_INSIDE)
            code = f"exec(compile(open({inside[0]!a}).read(), '<probe>', 'exec'), {{}})"
            env = {**python.env, "LD_DEBUG": "files", "LD_DEBUG_OUTPUT": inside[1]}
            shared = {_PROBE_INSIDE: probe, f"{_LOG_INSIDE}.{sandbox.FIRST_PID}": log}
            with log.open("w+b") as file:
                done = self._run([*python.argv, "-Bc", code], env, python.sight, folder, shared)
                written = file.read(limits.RUN_TRACE_BYTES + 1)
            pid = sandbox.FIRST_PID
            for own_log in folder.glob("trace.*") if is_direct else ():
                if b"\n@started" in (text := own_log.read_bytes()):
                    written, pid = text, int(own_log.suffix[1:])
        if len(written) > limits.RUN_TRACE_BYTES:
            done = "opened more libraries than can be traced"
        if isinstance(done, str):
            return ImportTrace(Basis.RUN, ending=Ending(Outcome.UNDECIDED, done))
        return read_trace(written, pid, done)

    def _run(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        sight: Sight,
        folder: Path,
        shared: Mapping[str, Path],
    ) -> subprocesses.Completed | str:
        command = Command(argv, env, self.venue.timeout, self._closing.is_set)
        try:
            if self.venue.is_nix_build:
                return _run_in_nix_build(command, folder)
            return sandbox.run_confined(command, sight, folder, shared)
        except TimeLimitError:
            return f"was still running after {command.timeout} s, and was ended"
        except (SandboxLimitError, MemoryLimitError) as error:
            return f"{error}, and was ended"


def _run_in_nix_build(command: Command, folder: Path) -> subprocesses.Completed:
    home = folder / "home"
    home.mkdir()
    with open(os.devnull, "wb") as discarded:
        return subprocesses.run(
            command.argv,
            timeout=command.timeout,
            env={**sandbox.variables(str(home), str(home), sandbox.ca_bundle()), **command.env},
            cwd=str(home),
            stdout=discarded,
            max_memory=limits.RUN_MEMORY_BYTES,
            cancelled=command.cancelled,
        )
