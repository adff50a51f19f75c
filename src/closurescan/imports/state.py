"""What one simulated interpreter knows: its modules, its guesses, and what it could not follow."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, Self

from closurescan import limits
from closurescan.errors import FormatError
from closurescan.imports.finder import Finder, Spec
from closurescan.imports.installation import Installation
from closurescan.imports.stack import make_room
from closurescan.imports.values import MORE, RTLD_NOW, UNKNOWN, Heap, Module, RaisedError, Table
from closurescan.loader.process import Process
from closurescan.model.loading import Dlopen, Failure
from closurescan.model.paths import short


class Opening(NamedTuple):
    """A dlopen that an import makes."""

    request: Dlopen
    guess: str | None = None  # what it depends on, if that cannot be known
    follows_unseen_load: bool = False  # something was opened under a name that we cannot know
    is_speculative: bool = False  # no import was seen to make it
    source: str | None = None  # the Python file that asks ctypes or cffi for it


class Loader(Protocol):
    process: Process

    def open(self, opening: Opening) -> Failure | None: ...


class BlindSpots:
    """What the imports so far did that could not be followed, or that leads nowhere."""

    def __init__(self) -> None:
        self.missing: dict[str, str] = {}  # modules that are not there, and who imports each
        self.surely_missing: set[str] = set()  # those of them that no import hook supplies
        self.unparsed: dict[str, bool] = {}  # files, and whether what was lost may load something
        self.sourceless: list[str] = []
        self.unseen_loads: dict[str, None] = {}  # files that open a library of unknown name
        self.unseen_imports: dict[str, None] = {}  # files that import a module of unknown name
        self.drivers: dict[str, str] = {}  # absent driver libraries, and the file that opens each


class State(ABC):
    """Where a condition cannot be known it takes the likelier branch, or if `contrary` the other."""

    def __init__(
        self,
        installation: Installation,
        finder: Finder,
        loader: Loader,
        env: dict[str, str],
        *,
        contrary: bool = False,
    ) -> None:
        self.installation = installation
        self.finder = finder
        self.view = finder.view
        self.loader = loader
        self.contrary = contrary
        self.heap = heap = Heap()
        self.environ = heap.table(dict(env))
        self.sys_path = heap.items(list(installation.path))
        self.sys_modules = heap.table({})
        self.aliasing: set[str] = set()  # packages that put unknown names into sys.modules
        self.running: Module | None = None  # the innermost module whose import is under way
        self.meta_path = heap.items([])
        self.modules: dict[str, Module] = {}  # as they were loaded, whatever sys.modules holds now
        self.blind = BlindSpots()
        self.dlopen_flags = RTLD_NOW
        self.saw_unseen_load = False
        self.guesses: list[Callable[[], str]] = []  # those under way, each able to describe itself
        self.handlers: list[frozenset[str] | None] = []  # None marks where a guess began
        self.handled: RaisedError | None = None  # what the code now running is a reaction to
        self.miss: Failure | None = None  # a search for a library that has found none so far
        self.misses = 0
        self.doubts = 0  # how many guesses have been made
        self.doubts_at_miss = 0
        self.unknown_calls = 0
        self.calls: dict[object, int] = {}  # functions under way, and `doubts` as each began
        self.wrapped_unseen: set[object] = set()  # functions whose decorator was not followed
        self.guessed_calls: set[object] = set()
        self.idle: set[object] = set()  # functions that have run on guesses, to no effect
        self.loading_calls = 0  # of functions whose code may import or load
        self.depth = 0
        self._budget = limits.STATEMENTS_PER_IMPORT
        self._path: tuple[list[object], tuple[str, ...]] = ([], ())

    @abstractmethod
    def require(self, name: str, by: Module) -> object:
        """Import a module, and return it."""

    @abstractmethod
    def find(self, name: str, parent: Module | None) -> Spec | None: ...

    @abstractmethod
    def find_spec(self, name: str, by: Module) -> object: ...

    @abstractmethod
    def require_member(self, package: Module, name: str, by: Module) -> None: ...

    @abstractmethod
    def load_file(self, name: str, file: str) -> Module: ...

    @abstractmethod
    def add_site(self, site: str) -> None: ...

    @abstractmethod
    def import_namesake(self, package: Module) -> None: ...

    def fork(self, loader: Loader) -> Self:
        twin = copy.copy(self)
        twin.loader, twin.heap, twin.blind = loader, self.heap.fork(), copy.deepcopy(self.blind)
        for name, value in vars(self).items():
            if isinstance(value, list | dict | set):
                setattr(twin, name, value.copy())
        return twin

    @property
    def path(self) -> tuple[str, ...]:
        """Under Nix it has a folder for each package, too many to sift at every import."""
        entries = self.heap.read(self.sys_path)
        if entries != self._path[0]:
            self._path = entries.copy(), folders_among(entries)
        return self._path[1]

    def open_up(self, names: Table) -> None:
        """Record that a table may hold entries which we have not seen."""
        self.heap.write(names)[MORE] = UNKNOWN

    def guess(
        self, describe: Callable[[], str], action: Callable[..., Any], *arguments: Any
    ) -> Any:
        """Do what may or may not really be done."""
        self.guesses.append(describe)
        self.handlers.append(None)
        try:
            return action(*arguments)
        finally:
            self.handlers.pop()
            self.guesses.pop()

    def is_caught(self, caught_by: frozenset[str]) -> bool:
        """Only such exceptions are raised: others more likely show a gap in what we can see."""
        for exceptions in reversed(self.handlers):
            if exceptions is None or exceptions & caught_by:
                return exceptions is not None
        return False

    def raise_if_caught(self, *names: str) -> object:
        """Raise an exception that the code expects by name. Otherwise the value is unknown."""
        if self.is_caught(frozenset(names)):
            raise RaisedError(frozenset({*names, "Exception", "BaseException"}))
        return UNKNOWN

    def record_miss(self, failure: Failure) -> None:
        """Of a search's several misses, keep the one that tells a person most."""
        self.misses += 1
        self.doubts_at_miss = self.doubts
        if self.miss is None or _weight(failure) > _weight(self.miss):
            self.miss = failure

    def renew_budget(self) -> None:
        self._budget = limits.STATEMENTS_PER_IMPORT

    def spend(self, statements: int, module: Module) -> None:
        self._budget -= statements + 1
        if self._budget < 0:
            where = short(module.spec.file or module.name)
            raise FormatError(
                f"an import runs more than {limits.STATEMENTS_PER_IMPORT:,} statements, in {where}"
            )

    def descend(self) -> None:
        """Make room on our own stack for one more import or call."""
        make_room(self.depth + 1)
        self.depth += 1


class Caller(Protocol):
    """What a model of a library function may ask of the code that calls it."""

    state: State
    module: Module
    names: Table

    def call(
        self, function: object, arguments: Sequence[object], named: dict[Any, object] | None = None
    ) -> object: ...

    def attribute(self, owner: object, name: str) -> object: ...

    def set_attribute(self, owner: object, name: object, value: object) -> None: ...

    def elements(self, value: object) -> Sequence[object]: ...

    def may_load(self, function: object) -> bool: ...

    def truth(self, value: object) -> bool | None: ...

    def fail(self, exceptions: frozenset[str]) -> None: ...


class Call(NamedTuple):
    frame: Caller
    arguments: Sequence[object]
    named: dict[Any, object]

    @property
    def state(self) -> State:
        return self.frame.state

    def get(self, place: int, name: str = "", default: object = UNKNOWN) -> Any:
        if MORE in self.arguments[: place + 1]:
            return UNKNOWN
        if place < len(self.arguments):
            return self.arguments[place]
        return self.named.get(name, UNKNOWN if MORE in self.named else default)


def folders_among(entries: Sequence[object]) -> tuple[str, ...]:
    return tuple(entry for entry in entries if isinstance(entry, str) and entry[:1] == "/")


def _weight(failure: Failure) -> tuple[bool, bool]:
    """A library that is there and does not load says more than a name for another system."""
    is_for_linux = not (failure.soname or "").removesuffix(".so").endswith((".dll", ".dylib"))
    return not failure.required_by.endswith(".py"), is_for_linux
