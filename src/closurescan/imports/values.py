"""The values that scanned code is known to hold, and the heap that keeps forks of it apart.

Strings, numbers, tuples and paths stand for themselves.
"""

import ast
import copy
import itertools
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Generic, NamedTuple, TypeVar, overload

from closurescan.imports.finder import Spec
from closurescan.model.loading import Failure, Kind
from closurescan.pysource.outline import LazyFunction

RTLD_LAZY, RTLD_NOW, RTLD_GLOBAL = 1, 2, 0x100


class Marker(Enum):
    UNKNOWN = auto()  # a value that only running the code would give
    MORE = auto()  # in a container: any number of further items
    ABSENT = auto()  # the answer of a look-up that surely finds nothing

    __hash__ = object.__hash__  # Enum's own is written in Python, and these are hashed often.


UNKNOWN, MORE, ABSENT = Marker.UNKNOWN, Marker.MORE, Marker.ABSENT
Content = TypeVar("Content", list[Any], dict[Any, Any])


class Box(Generic[Content]):
    """A mutable container. Read and change it only through a Heap."""

    __slots__ = ("content", "epoch", "serial")

    def __init__(self, content: Content, epoch: object, serial: int = 0) -> None:
        self.serial = serial
        self.content: Content = content
        self.epoch = epoch


class Items(Box[list[Any]]):
    """A list or a set."""

    __slots__ = ()


class Table(Box[dict[Any, Any]]):
    """A dict, or the names of a module, a call, a class or an instance."""

    __slots__ = ()


class DefaultTable(Table):
    """A defaultdict."""

    __slots__ = ("factory",)
    factory: object


# Every process has these, each with a content of its own.
ENVIRON, SYS_MODULES = Table({}, None), Table({}, None)
SYS_PATH, META_PATH = Items([], None), Items([], None)
new_serial = itertools.count(1).__next__


class Heap:
    """Heaps share their boxes, and each copies one that is not its own when it first changes it."""

    def __init__(self) -> None:
        self.oldest_changed = 0  # by its serial number
        self.epoch = object()  # marks the boxes that are its own
        self._copies: dict[Box[Any], Any] = {}

    def fork(self) -> "Heap":
        twin = copy.copy(self)
        twin._copies = {box: content.copy() for box, content in self._copies.items()}
        self.epoch, twin.epoch = object(), object()
        return twin

    def items(self, content: list[Any]) -> Items:
        return Items(content, self.epoch, new_serial())

    def table(self, content: dict[Any, Any]) -> Table:
        return Table(content, self.epoch, new_serial())

    def default_table(self, content: dict[Any, Any], factory: object) -> DefaultTable:
        table = DefaultTable(content, self.epoch, new_serial())
        table.factory = factory
        return table

    @overload
    def read(self, box: Items) -> list[Any]: ...

    @overload
    def read(self, box: Table) -> dict[Any, Any]: ...

    def read(self, box: Box[Any]) -> Any:
        return box.content if box.epoch is self.epoch else self._copies.get(box, box.content)

    def write(self, box: Box[Content]) -> Content:
        """Do not keep the content across an import or a call, which may share the box."""
        if box.serial < self.oldest_changed:
            self.oldest_changed = box.serial
        if box.epoch is self.epoch:
            return box.content
        if box not in self._copies:
            self._copies[box] = box.content.copy()
        content: Content = self._copies[box]
        return content


@dataclass(frozen=True, slots=True)
class Known:
    """Something of the standard library, by its dotted name."""

    name: str


@dataclass(eq=False, slots=True)
class Module:
    name: str
    spec: Spec
    names: Table
    is_standard: bool = False

    @property
    def is_followed(self) -> bool:
        """Of the standard library's other modules, only the top level is run."""
        return not self.is_standard or self.name == "ctypes.util"

    @property
    def package(self) -> str:
        return self.name if self.spec.locations is not None else self.name.rpartition(".")[0]


@dataclass(eq=False, slots=True)
class Scope:
    """The local names of a call, and the scope in which its function was defined."""

    names: Table
    outer: "Scope | None"


@dataclass(eq=False, slots=True)
class Function:
    code: LazyFunction | ast.FunctionDef | ast.Lambda
    module: Module
    outer: Scope | None
    owner: Table | None = None  # the names of the class whose body defines it


@dataclass(eq=False, slots=True)
class Class:
    name: str
    names: Table
    ancestors: tuple["Class | Known", ...]
    is_foreign: bool  # Code that we do not follow has had a part in making it.


@dataclass(eq=False, slots=True)
class Instance:
    of: Class
    names: Table


@dataclass(eq=False, slots=True)
class Partial:
    """A callable with some arguments given, as a bound method is."""

    function: object
    arguments: tuple[object, ...] = ()
    named: dict[Any, object] | None = None


@dataclass(eq=False, slots=True)
class Descriptor:
    kind: str  # property, staticmethod or classmethod
    function: object


@dataclass(eq=False, slots=True)
class Method:
    """A method of a string, a path or a container."""

    owner: object
    name: str


@dataclass(eq=False, slots=True)
class Generator:
    """A call of a generator function, which runs only when something iterates over it."""

    function: Function
    names: dict[Any, object]


@dataclass(eq=False, slots=True)
class Super:
    receiver: Instance | Class
    after: Table | None


IMPORT_ERROR = frozenset({"ImportError", "Exception", "BaseException"})
MODULE_NOT_FOUND = IMPORT_ERROR | {"ModuleNotFoundError"}
OS_ERROR = frozenset({"OSError", "IOError", "EnvironmentError", "Exception", "BaseException"})
ATTRIBUTE_ERROR = frozenset({"AttributeError", "Exception", "BaseException"})


class RaisedError(Exception):
    """An exception in the scanned program, with the failure to load that is behind it, if any."""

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


@dataclass(eq=False, slots=True)
class NotFound:
    """The None that a search for a library gave, which remembers the search."""

    failure: Failure


@dataclass(eq=False, slots=True)
class Library:
    """What ctypes or cffi has opened. Given the None of a failed search, they open the program."""

    in_place_of: Failure | None = None


class Leave(NamedTuple):
    """A block ended early."""

    how: type[ast.stmt]
    value: object = None


class Blame(NamedTuple):
    """As a key beside a name: the failure to load that its value records, as a flag does."""

    name: str


@dataclass(frozen=True, slots=True)
class Unbound:
    """As a key in place of a name: the caught error that kept an import from binding it."""

    name: str
