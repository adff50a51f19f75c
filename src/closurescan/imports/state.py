"""What one simulated interpreter knows: its modules, its guesses, and what it could not follow."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol, Self, TypeVar

from closurescan import limits
from closurescan.errors import FormatError
from closurescan.imports.finder import Finder, Spec
from closurescan.imports.installation import Installation
from closurescan.imports.stack import make_room
from closurescan.imports.syntax import Routine, top_level
from closurescan.imports.values import (
    ENVIRON,
    MORE,
    RTLD_NOW,
    SYS_MODULES,
    SYS_PATH,
    UNKNOWN,
    Heap,
    Module,
    RaisedError,
    Table,
)
from closurescan.loader.process import Process
from closurescan.model.loading import Failure
from closurescan.model.paths import short
from closurescan.model.traces import Opening

T = TypeVar("T")


class Loader(Protocol):
    process: Process

    def open(self, opening: Opening) -> Failure | None: ...


class BlindSpots:
    """What the imports so far did that could not be followed, or that leads nowhere."""

    def __init__(self) -> None:
        self.missing: dict[str, str] = {}  # modules that are not there, and who imports each
        self.surely_missing: set[str] = set()  # those of them that no import hook supplies
        self.missed_later: dict[str, str] = {}  # absent modules in code that may not run on import
        self.unparsed: dict[str, bool] = {}  # files, and whether what was lost may load something
        self.sourceless: list[str] = []
        # A file, what it loads under a name that we cannot know, and whether no `try` guards that.
        self.unfollowed: dict[tuple[str, str], bool] = {}
        self.errors: dict[str, None] = {}  # exceptions that nothing seems to catch
        self.drivers: dict[str, str] = {}  # absent driver libraries, and the file that opens each


class State(ABC):
    """What the code that is running knows.

    Where a condition cannot be known it takes the likelier branch, or if `contrary` the other.
    """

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
        self.system = loader.process.search.system
        self.contrary = contrary
        self.heap = Heap()
        self.heap.write(ENVIRON).update(env)
        self.heap.write(SYS_PATH).extend(installation.path)
        self.dlopen_flags = RTLD_NOW
        self.saw_unseen_load = False
        self.aliasing: set[str] = set()  # packages that put unknown names into sys.modules
        self.running: Module | None = None  # the innermost module whose import is under way
        self.modules: dict[str, Module] = {}  # as they were loaded, whatever sys.modules holds now
        self.blind = BlindSpots()
        self.guesses: list[Callable[[], str]] = []  # those under way, each able to describe itself
        self.guesses_at_import = 0  # how many of them led to the running module
        self.handlers: list[frozenset[str] | None] = []  # None marks where a guess began
        self.handled: RaisedError | None = None  # what the code now running is a reaction to
        self.miss: Failure | None = None  # a search for a library that has found none so far
        self.misses = 0
        self.guess_count = 0  # how many guesses have been made
        self.guess_count_at_miss = 0
        self.unknown_calls = 0
        self.calls: dict[object, int] = {}  # functions under way, and `guess_count` as each began
        self.wrapped_unseen: set[object] = set()  # functions whose decorator was not followed
        self.guessed_calls: set[object] = set()
        self.idle: set[object] = set()  # functions that have run on guesses, to no effect
        self.may_load: dict[Routine, bool] = {}  # by the functions that each names
        self.loading_calls = 0  # what has imported or loaded, or has code that may
        self.depth = 0
        self.spent = 0  # statements
        self._path: tuple[list[object], tuple[str, ...]] = ([], ())

    @abstractmethod
    def require(self, name: str, by: Module) -> object:
        """Import a module, and return it."""

    @abstractmethod
    def require_member(self, source: Module | str, name: str, by: Module) -> None:
        """`from source import name` imports a submodule, if there is one by that name."""

    @abstractmethod
    def locations(self, package: Module | None) -> tuple[str, ...]:
        """List the folders that hold a package's submodules, or the top-level modules."""

    @abstractmethod
    def load_file(self, name: str, file: str) -> None: ...

    @abstractmethod
    def import_namesake(self, package: Module) -> None: ...

    @abstractmethod
    def find_spec(self, name: str, by: Module) -> object: ...

    @abstractmethod
    def add_site(self, site: str) -> None: ...

    def find(self, name: str, parent: Module | None) -> Spec | None:
        return self.finder.find(name, self.locations(parent))

    @property
    def path(self) -> tuple[str, ...]:
        """Under Nix it has a folder for each package, too many to sift at every import."""
        entries = self.heap.read(SYS_PATH)
        if entries != self._path[0]:
            self._path = entries.copy(), folders_among(entries)
        return self._path[1]

    @property
    def is_guessing(self) -> bool:
        return bool(self.guesses)

    @property
    def may_be_put_off(self) -> bool:
        """Whether this code runs only if a decorator that we cannot follow calls it at once."""
        return not self.wrapped_unseen.isdisjoint(self.calls)

    @property
    def is_guessing_here(self) -> bool:
        """Whether the running module has guessed. A guess that it is imported does not count."""
        return len(self.guesses) > self.guesses_at_import

    def open_up(self, names: Table) -> None:
        """Record that a table may hold entries which we have not seen."""
        self.heap.write(names)[MORE] = UNKNOWN

    def credit_aliases(self) -> None:
        """Charge unknown names in sys.modules to the package that is being imported.

        `typing` adds some, and they must not make every absent module of the process exist.
        """
        if MORE in self.heap.read(SYS_MODULES):
            self.heap.write(SYS_MODULES).pop(MORE)
            if self.running and not self.running.is_standard:
                self.aliasing.add(top_level(self.running.name))

    @contextmanager
    def guessing(self, describe: Callable[[], str]) -> Iterator[None]:
        """Mark what may or may not really be done."""
        self.guesses.append(describe)
        self.handlers.append(None)
        try:
            yield
        finally:
            self.handlers.pop()
            self.guesses.pop()

    def is_caught(self, caught_by: frozenset[str]) -> bool:
        """Only such exceptions are raised: others more likely show a blind spot of ours."""
        for exceptions in reversed(self.handlers):
            if exceptions is None or exceptions & caught_by:
                return exceptions is not None
        return False

    def record_unfollowed(self, by: Module, action: str, raises: frozenset[str]) -> None:
        if by.spec.file and not by.is_standard:
            is_guarded = any(raises & exceptions for exceptions in self.handlers if exceptions)
            key, unfollowed = (by.spec.file, action), self.blind.unfollowed
            unfollowed[key] = unfollowed.get(key) or not (
                is_guarded or self.is_guessing or self.may_be_put_off
            )

    def record_error(self, by: Module, what: str) -> None:
        """The import goes on, because the error may only show a blind spot of ours."""
        if not (self.is_guessing or self.may_be_put_off or by.is_standard):
            self.blind.errors[f"{short(by.spec.file or by.name)} {what}"] = None

    def fail_import(self, error: RaisedError) -> None:
        """Where a fallback is absent, the failure that it was to make up for is fatal after all."""
        error.failure = (self.handled.failure if self.handled else None) or error.failure
        if error.failure or self.is_caught(error.caught_by):
            raise error

    def raise_if_caught(self, *names: str) -> object:
        """Raise an exception that the code expects by name. Otherwise the value is unknown."""
        if self.is_caught(frozenset(names)):
            raise RaisedError(frozenset({*names, "Exception", "BaseException"}))
        return UNKNOWN

    def record_miss(self, failure: Failure) -> None:
        """Of a search's several misses, keep the one that tells a person most."""
        self.misses += 1
        self.guess_count_at_miss = self.guess_count
        if self.miss is None or failure.weight > self.miss.weight:
            self.miss = failure

    def spend(self, statements: int) -> None:
        self.spent += statements + 1
        if self.spent > limits.STATEMENTS_PER_IMPORT:
            where = (
                f", in {short(self.running.spec.file or self.running.name)}" if self.running else ""
            )
            raise FormatError(
                f"an import runs more than {limits.STATEMENTS_PER_IMPORT:,} statements{where}"
            )

    def descend(self) -> None:
        """Make room on our own stack for one more import or call."""
        make_room(self.depth + 1)
        self.depth += 1

    def fork(self, loader: Loader) -> Self:
        twin = _with_own_containers(self)
        twin.loader, twin.heap = loader, self.heap.fork()
        twin.blind = _with_own_containers(self.blind)
        return twin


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

    def fail(self, exceptions: frozenset[str], action: str | None = None) -> None: ...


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


def _with_own_containers(original: T) -> T:
    twin = copy.copy(original)
    for name, value in vars(original).items():
        if isinstance(value, list | dict | set):
            setattr(twin, name, value.copy())
    return twin


def folders_among(entries: Sequence[object]) -> tuple[str, ...]:
    return tuple(entry for entry in entries if isinstance(entry, str) and entry[:1] == "/")
