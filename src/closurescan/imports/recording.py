"""All that one import asked of its process and did to it, as steps that can be taken again."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any, NamedTuple

from closurescan.imports.state import ProcessState
from closurescan.imports.values import RaisedError
from closurescan.model.loading import Failure

Locator = Callable[[ProcessState], Any]
_NO_ENTRY = object()


class _Raised(NamedTuple):
    caught_by: frozenset[str]
    module: str | None


class Step(NamedTuple):
    action: Callable[..., Any]
    arguments: tuple[Any, ...]
    answer: object

    def holds_in(self, process: ProcessState) -> bool:
        try:
            answer = self.action(process, *self.arguments)
        except RaisedError as error:
            answer = error if error.failure else _Raised(error.caught_by, error.module)
        return _is_same(answer, self.answer)


def _is_same(one: Any, other: Any) -> bool:
    """Code can tell 1 from 1.0, and a process tells its own failure to load from an equal one."""
    if one is other:
        return True
    if type(one) is not type(other) or type(one) is Failure or one != other:
        return False
    return type(one) not in (tuple, list) or all(map(_is_same, one, other))


class Recorder:
    def __init__(self, process: ProcessState) -> None:
        self.steps: list[Step] = []
        self.can_be_replayed = True
        self._process = process

    def take(self, action: Callable[..., Any], *arguments: Any) -> Any:
        """Call `action` with the process and these arguments."""
        try:
            answer = action(self._process, *arguments)
        except RaisedError as error:
            # A failure to load belongs to its own process, which tells it from an equal one.
            self.can_be_replayed &= error.failure is None
            self.steps.append(Step(action, arguments, _Raised(error.caught_by, error.module)))
            raise
        self.steps.append(Step(action, arguments, answer))
        return answer


class Oracle:
    """Stands for a part of the process whose methods only answer questions."""

    def __init__(self, recorder: Recorder, locate: Locator) -> None:
        self._recorder = recorder
        self._locate = locate
        self._answers: dict[tuple[Hashable, ...], Any] = {}

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._ask, method)

    def _ask(self, *question: Hashable) -> Any:
        if question not in self._answers:
            self._answers[question] = self._recorder.take(_call, self._locate, *question)
        return self._answers[question]


class Container(Oracle):
    """Stands for a dict, a list or a set of the process. Any method not named here may change it."""

    def __init__(self, recorder: Recorder, locate: Locator, locate_to_change: Locator) -> None:
        super().__init__(recorder, locate)
        self._locate_to_change = locate_to_change

    def forget(self) -> None:
        self._answers.clear()

    def __contains__(self, key: Hashable) -> Any:
        return self._ask("__contains__", key)

    def __getitem__(self, key: Hashable) -> Any:
        return self._ask("__getitem__", key)

    def get(self, key: Hashable, default: object = None) -> Any:
        found = self._ask("get", key, _NO_ENTRY)
        return default if found is _NO_ENTRY else found

    def __bool__(self) -> bool:
        return bool(self._recorder.take(_is_filled, self._locate))

    def __len__(self) -> Any:
        return self._ask("__len__")

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys())

    def keys(self) -> list[Any]:
        if () not in self._answers:
            self._answers[()] = self._recorder.take(_listed, self._locate)
        listed: list[Any] = self._answers[()]
        return listed

    def items(self) -> list[tuple[Any, Any]]:
        return [(key, self[key]) for key in self]

    def copy(self) -> dict[Any, Any]:
        return dict(self.items())

    def __setitem__(self, key: object, value: object) -> None:
        self._change("__setitem__", key, value)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._change, method)

    def _change(self, method: str, *arguments: object) -> Any:
        self.forget()
        return self._recorder.take(_call, self._locate_to_change, method, *arguments)


def _call(process: ProcessState, locate: Locator, method: str, *arguments: object) -> Any:
    return getattr(locate(process), method)(*arguments)


def _is_filled(process: ProcessState, locate: Locator) -> bool:
    return bool(locate(process))


def _listed(process: ProcessState, locate: Locator) -> list[Any]:
    return list(locate(process))
