"""Runs nested generators on a stack of our own, so that no chain of imports is too long."""

from collections.abc import Generator
from typing import Any, TypeAlias

from closurescan.model.loading import Failure, Kind

# A task yields a subtask, and gets back its result or its exception.
Task: TypeAlias = "Generator[Task, Any, Any]"

IMPORT_ERROR = frozenset({"ImportError", "Exception", "BaseException"})
MODULE_NOT_FOUND = IMPORT_ERROR | {"ModuleNotFoundError"}
KEY_ERROR = frozenset({"KeyError"})
NAME_ERROR = frozenset({"NameError"})
OS_ERROR = frozenset({"OSError", "IOError", "EnvironmentError", "Exception", "BaseException"})


class RaisedError(Exception):
    """An exception in the scanned program."""

    def __init__(
        self, caught_by: frozenset[str], failure: Failure | None = None, module: str | None = None
    ) -> None:
        self.caught_by = caught_by
        self.failure = failure
        self.module = module  # the one whose import raised it, unless a `raise` did

    @property
    def message(self) -> str | None:
        """As much of its text as handlers look for."""
        failure = self.failure
        if self.module is None:
            return None
        if failure is None or "ModuleNotFoundError" in self.caught_by:
            return f"No module named '{self.module}'"
        provider = failure.provider.path if failure.provider else failure.soname
        victim = failure.required_by
        return {
            Kind.MISSING_VERSION: f"{provider}: version `{failure.version}' not found (required by {victim})",
            Kind.MISSING_LIBRARY: f"{provider}: cannot open shared object file: No such file or directory",
            Kind.MISSING_SYMBOL: f"{victim}: undefined symbol: {failure.symbol}",
        }.get(failure.kind)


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
