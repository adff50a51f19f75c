"""The values that can be known without running anything."""

import ast
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from closurescan.imports.finder import Spec
from closurescan.imports.tasks import RaisedError
from closurescan.store.view import View

RTLD_LAZY, RTLD_NOW, RTLD_GLOBAL = 1, 2, 0x100
UNKNOWN: Any = Ellipsis


@dataclass(frozen=True)
class Known:
    """Something of the standard library, by its dotted name."""

    name: str


@dataclass(frozen=True)
class Method:
    owner: object
    name: str


@dataclass(eq=False)
class Module:
    name: str
    spec: Spec
    names: dict[str, object] = field(default_factory=dict)
    hooks_imports: bool = False
    unseen_names: Collection[str] | None = None  # all that its outline may leave unbound, if known
    after_failure: dict[str, RaisedError] = field(default_factory=dict)  # names that record one

    @property
    def package(self) -> str:
        return self.name if self.spec.locations is not None else self.name.rpartition(".")[0]


@dataclass(frozen=True)
class Function:
    module: Module
    definition: str | ast.FunctionDef  # the text of a def or a class, until it is needed
    receiver: object = None  # what a method gets as its first argument


@dataclass(eq=False)
class Instance:
    of: Function
    names: dict[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class ErrorClass:
    ancestors: frozenset[str]


@dataclass(eq=False)
class Table:
    """A dict whose keys are all known."""

    entries: dict[str, object]


class Facts(NamedTuple):
    """About the process in which the code would run."""

    view: View
    version: tuple[int, ...]
    machine: str
    env: dict[str, str]


_PLAIN = (str, int, bool, type(None), tuple, PurePosixPath)


def is_plain(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(is_plain, value))
    return isinstance(value, _PLAIN)


def truth(value: object) -> bool | None:
    if isinstance(value, Module | Function | RaisedError):
        return True
    return bool(value) if isinstance(value, _PLAIN) else None


def sequence(items: list[object]) -> object:
    """Nested only once, so that no chain of assignments can make a value explode."""
    return tuple(UNKNOWN if _is_nested(item) else item for item in items)


def _is_nested(value: object) -> bool:
    return isinstance(value, tuple) and any(isinstance(item, tuple) for item in value)


def elements(value: object) -> tuple[object, ...] | None:
    if isinstance(value, Table):
        return tuple(value.entries)
    return value if isinstance(value, tuple) else None


def path_of(value: object) -> str | None:
    return str(value) if isinstance(value, str | PurePosixPath) else None
