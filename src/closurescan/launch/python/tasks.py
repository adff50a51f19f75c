"""Runs nested generators on a stack of our own, so that no chain of imports is too long."""

from collections.abc import Generator
from typing import Any, TypeAlias

from closurescan.model.loading import Failure

# A task yields a subtask, and gets back its result or its exception.
Task: TypeAlias = "Generator[Task, Any, Any]"

IMPORT_ERROR = frozenset({"ImportError", "Exception", "BaseException"})
MODULE_NOT_FOUND = IMPORT_ERROR | {"ModuleNotFoundError"}
NAME_ERROR = frozenset({"NameError"})
OS_ERROR = frozenset({"OSError", "IOError", "EnvironmentError", "Exception", "BaseException"})


class RaisedError(Exception):
    """An exception in the scanned program."""

    def __init__(self, caught_by: frozenset[str], failure: Failure | None = None) -> None:
        self.caught_by = caught_by
        self.failure = failure


def complete(task: Task) -> Any:
    stack = [task]
    result: Any = None
    error: RaisedError | None = None
    while stack:
        try:
            subtask = stack[-1].throw(error) if error else stack[-1].send(result)
        except StopIteration as finished:
            stack.pop()
            result, error = finished.value, None
        except RaisedError as raised:
            stack.pop()
            error = raised.with_traceback(None)
        else:
            stack.append(subtask)
            result = error = None
    if error:
        raise error
    return result
