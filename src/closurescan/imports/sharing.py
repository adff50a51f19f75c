"""Plays the import of a package once, and replays it for the next process that imports it.

An import depends only on the answers that its process gives it. So if another process gives the
same answers to the same steps, the import would make the same modules, and they are reused.
"""

from typing import NamedTuple

from closurescan.errors import UnreadableError
from closurescan.imports.finder import Spec
from closurescan.imports.guest import Guest
from closurescan.imports.recording import Step
from closurescan.imports.state import ProcessState
from closurescan.imports.syntax import top_level
from closurescan.imports.values import Module, new_serial

_RECORDINGS_PER_IMPORT = 4
_BYTES_PER_STEP, _BYTES_PER_STATEMENT = 250, 100  # as measured on real packages


class _DivergedError(Exception):
    """This process is not like the one that was recorded."""


class _Recording(NamedTuple):
    serial: int
    steps: list[Step]
    made_with: set[int]  # the serial numbers of the recordings that its process held
    size: int  # an estimate of the memory that it keeps, in bytes


def load(process: ProcessState, name: str, spec: Spec, parent: Module | None) -> None:
    python = process.installation.without_path(), process.system
    key = name, spec, parent, python, process.contrary, process.is_guessing
    memo = process.view.memo.imports
    recordings: list[_Recording] = memo.peek(key) or []
    # A module that is imported anew, after it has left sys.modules, needs boxes of its own.
    unused = [each for each in recordings if each.serial not in process.recordings]
    if process.expected is not None:
        # Any other recording would give other modules than the outer replay was made with.
        expected = [each for each in unused if each.serial in process.expected]
        if not expected:
            raise _DivergedError
        _replay(process, expected[-1])
        return
    if any(_try_to_replay(process, each) for each in unused):
        return
    recording = _play(process, name, spec, parent)
    # Most packages are imported by no other, so only a dependency is worth remembering.
    if recording and process.running:
        memo.put(key, [recording, *recordings][:_RECORDINGS_PER_IMPORT])


def _play(process: ProcessState, name: str, spec: Spec, parent: Module | None) -> _Recording | None:
    guest = Guest(process, top_level(name))
    try:
        guest.load(name, spec, parent)
    finally:
        guest.recorder.take(ProcessState.afford, guest.spent, guest.greatest_depth)
    if not guest.recorder.can_be_replayed:
        return None
    serial, steps = new_serial(), guest.recorder.steps
    process.recordings.add(serial)
    size = _BYTES_PER_STEP * len(steps) + _BYTES_PER_STATEMENT * guest.spent
    return _Recording(serial, steps, process.recordings, size + guest.size_of_functions)


def _try_to_replay(process: ProcessState, recording: _Recording) -> bool:
    """Take all the steps, or leave the process as it was."""
    rewind = process.loader.bookmark()
    process.expected = recording.made_with
    try:
        _replay(process, recording)
    except (_DivergedError, UnreadableError):  # If the error is real, playing meets it again.
        rewind()
        return False
    finally:
        process.expected = None
    return True


def _replay(process: ProcessState, recording: _Recording) -> None:
    process.recordings.add(recording.serial)
    for step in recording.steps:
        if not step.holds_in(process):
            raise _DivergedError
