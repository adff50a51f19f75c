"""Plays Python's import system, handing each shared object that it would open to the caller."""

import copy
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from closurescan import limits
from closurescan.errors import FormatError
from closurescan.imports import values
from closurescan.imports.finder import Finder, Form, Spec
from closurescan.imports.installation import Installation, read_site
from closurescan.imports.statements import Frame
from closurescan.imports.tasks import (
    IMPORT_ERROR,
    MODULE_NOT_FOUND,
    OS_ERROR,
    RaisedError,
    Task,
    complete,
)
from closurescan.imports.values import UNKNOWN, Facts, Function, Module
from closurescan.model.loading import Dlopen, Failure, Kind
from closurescan.model.paths import short
from closurescan.pysource.parse import parse
from closurescan.store.details import Detail

_NOT_ON_LINUX = frozenset({"_overlapped", "_scproxy", "_winapi", "_wmi", "msvcrt", "nt", "winreg"})
# Written in C, so they may be built into the interpreter and have no file.
_MAY_BE_BUILT_IN = frozenset(
    """array atexit audioop binascii builtins cmath errno faulthandler fcntl gc grp itertools
    marshal math mmap posix pwd pyexpat readline resource select spwd sys syslog termios time
    unicodedata zipimport zlib __builtin__ __main__ exceptions imp signal thread""".split()  # noqa: SIM905
)


class Opening(NamedTuple):
    """A dlopen that an import makes."""

    request: Dlopen
    guess: str | None = None  # what it depends on, if that cannot be known
    follows_unseen_load: bool = False  # something was opened under a name that we cannot know
    is_speculative: bool = False  # no import was seen to make it
    source: str | None = None  # the Python file that asks ctypes for it


class Importer:
    """One process's sys.modules.

    Where a condition cannot be known it takes the likelier branch, or if `contrary` the other.
    """

    def __init__(
        self,
        installation: Installation,
        finder: Finder,
        facts: Facts,
        dlopen: Callable[[Opening], Failure | None],
        *,
        contrary: bool = False,
    ) -> None:
        self.facts = facts._replace(env=dict(facts.env))
        self.handled: RaisedError | None = None  # what the code now running is a reaction to
        self.contrary = contrary
        self.modules: dict[str, Module] = {}
        self.missing: dict[str, str] = {}  # unconditional imports that lead nowhere: who asks
        self.unparsed: list[str] = []
        self.sourceless: list[str] = []
        self._installation = installation
        self.finder = finder
        self._dlopen = dlopen
        self.path = installation.path
        self.dlopen_flags = values.RTLD_NOW
        self.saw_unseen_load = False
        self._guesses: list[Callable[[], str]] = []
        self._handlers: list[set[str] | None] = []  # None marks where a guess began
        self._calls: Counter[tuple[Module, object]] = Counter()
        self._budget = limits.STATEMENTS_PER_IMPORT

    def fork(self, dlopen: Callable[[Opening], Failure | None]) -> "Importer":
        twin = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, list | dict):
                setattr(twin, name, value.copy())
        twin._dlopen = dlopen
        twin.facts = self.facts._replace(env=dict(self.facts.env))
        return twin

    def start_up(self) -> None:
        """What `site` does before any script: it only prints the errors of this."""
        for line in self._installation.startup:
            self._finish(self._run_text(Module("site", Spec(Form.SOURCE)), line))
        if self.find("sitecustomize", None):
            self.import_module("sitecustomize")
        self.missing.clear()

    def import_module(self, name: str) -> Failure | None:
        """The load failure that would end `import name`, if one would."""
        return self._finish(self.require(name, Module("__main__", Spec(Form.SOURCE))))

    def run_script(self, file: str) -> Failure | None:
        self.path = (os.path.dirname(self.facts.view.real_path(file)), *self.path)
        return self._finish(self._run_source(_new_module("__main__", Spec(Form.SOURCE, file))))

    def run_module(self, name: str) -> Failure | None:
        """`python -m` imports the packages above a module, and runs that as __main__."""
        above, _, last = name.rpartition(".")
        if above and (failure := self.import_module(above)):
            return failure
        parent = self.modules.get(above)
        spec = self.find(last, parent) if parent or not above else None
        if spec and spec.locations is not None and last != "__main__":
            return self.run_module(f"{name}.__main__")
        if spec is None or spec.form is not Form.SOURCE:
            return self.import_module(name)
        main = _new_module(name, spec)
        main.names["__name__"] = "__main__"
        return self._finish(self._run_source(main))

    def run_command(self, code: str) -> Failure | None:
        return self._finish(self._run_text(_new_module("__main__", Spec(Form.SOURCE)), code))

    def _finish(self, task: Task) -> Failure | None:
        self._budget = limits.STATEMENTS_PER_IMPORT
        try:
            complete(task)
        except RaisedError as error:
            return error.failure
        return None

    # What frames ask of it

    def require(self, name: str, by: Module) -> Task:
        if name in self.modules:
            return
        parent = None
        for part in name.split("."):
            dotted = f"{parent.name}.{part}" if parent else part
            if dotted not in self.modules:
                spec = self.find(part, parent) or self.unseen(part, parent, by)
                if spec is None:
                    self._not_found(dotted, by)
                    return
                yield self._load(dotted, spec)
            parent = self.modules[dotted]

    def require_member(self, package: Module, name: str, by: Module) -> Task:
        """`from package import name` imports a submodule, if there is one by that name."""
        if package.spec.locations is None or name in package.names:
            return
        if f"{package.name}.{name}" in self.modules:
            return
        if self.find(name, package):
            yield from self.require(f"{package.name}.{name}", by)
        elif package.unseen_names is not None and name not in package.unseen_names:
            self._fail_import(RaisedError(IMPORT_ERROR))

    def has_submodule(self, package: Module, name: str) -> bool:
        return self.find(name, package) is not None

    def set_variable(self, name: str, value: str) -> None:
        """Python code sees it; the loader has read its variables already."""
        self.facts.env[name] = value

    @contextmanager
    def handling(self, error: RaisedError | None) -> Iterator[None]:
        outer, self.handled = self.handled, error or self.handled
        try:
            yield
        finally:
            self.handled = outer

    @property
    def is_in_try(self) -> bool:
        return any(self._handlers)

    @contextmanager
    def catching(self, exceptions: set[str]) -> Iterator[None]:
        self._handlers.append(exceptions)
        try:
            yield
        finally:
            self._handlers.pop()

    @contextmanager
    def guessing(self, describe: Callable[[], str]) -> Iterator[None]:
        self._guesses.append(describe)
        self._handlers.append(None)
        try:
            yield
        finally:
            self._handlers.pop()
            self._guesses.pop()

    def is_caught(self, caught_by: frozenset[str]) -> bool:
        """Only such exceptions are raised: others more likely show a gap in what we can see."""
        for exceptions in reversed(self._handlers):
            if exceptions is None or exceptions & caught_by:
                return exceptions is not None
        return False

    def may_call(self, function: Function) -> bool:
        key = function.module, function.definition  # whichever instance it is a method of
        self._calls[key] += 1
        return self._calls[key] <= limits.CALLS_PER_FUNCTION

    def spend(self, statements: int) -> None:
        self._budget -= statements + 1
        if self._budget < 0:
            raise FormatError(
                f"an import runs more than {limits.STATEMENTS_PER_IMPORT:,} statements"
            )

    # Finding and loading

    def find(self, name: str, parent: Module | None) -> Spec | None:
        locations = parent.spec.locations if parent else self.path
        path = parent.names.get("__path__") if parent and parent.hooks_imports else None
        if isinstance(path, tuple) and all(isinstance(f, str) and f[:1] == "/" for f in path):
            locations = path
        found = self.finder.find(name, locations) if locations else None
        if found is None and parent and parent.hooks_imports:
            # An old-style namespace package, which extends its __path__ along sys.path.
            folder = parent.name.replace(".", "/")
            return self.finder.find(name, tuple(f"{entry}/{folder}" for entry in self.path))
        return found

    def unseen(self, name: str, parent: Module | None, by: Module) -> Spec | None:
        """A module that has no file, but that Python would import all the same."""
        if parent:
            exists = parent.spec.locations is None or parent.spec.form is Form.EXTENSION
            exists = exists or parent.hooks_imports or by.hooks_imports
        elif self._installation.stdlib:
            is_private = name.startswith("_") and (
                name in sys.stdlib_module_names or self._is_standard(by.spec)
            )
            exists = (name in _MAY_BE_BUILT_IN or is_private) and name not in _NOT_ON_LINUX
        else:
            exists = name in sys.stdlib_module_names and name not in _NOT_ON_LINUX
        return Spec(Form.OPAQUE) if exists else None

    def _is_standard(self, spec: Spec) -> bool:
        place = spec.file or ""
        return place.startswith(self._installation.stdlib) and "-packages/" not in place

    def _fail_import(self, error: RaisedError) -> None:
        """Where a fallback is absent, the failure that it was to make up for is fatal after all."""
        error.failure = self.handled.failure if self.handled else None
        if error.failure or self.is_caught(error.caught_by):
            raise error

    def _not_found(self, name: str, by: Module) -> None:
        self._fail_import(RaisedError(MODULE_NOT_FOUND, module=name))
        if not self._guesses and not self._is_standard(by.spec):
            self.missing.setdefault(name, by.name)

    def _load(self, name: str, spec: Spec) -> Task:
        module = self.modules[name] = _new_module(name, spec)
        handled, self.handled = self.handled, None
        try:
            if spec.form is Form.SOURCE:
                yield from self._run_source(module)
            elif spec.form is Form.OPAQUE and spec.file and not self._is_standard(spec):
                self.sourceless.append(spec.file)
            elif spec.form is Form.EXTENSION and spec.file:
                self.open_extension(spec.file)
                if not self._is_standard(spec):
                    yield from self.import_from_compiled_code(module, spec.file)
        except RaisedError:
            del self.modules[name]
            raise
        finally:
            self.handled = handled

    def open_extension(self, file: str) -> None:
        lazy, is_global = (
            self.dlopen_flags & values.RTLD_LAZY,
            self.dlopen_flags & values.RTLD_GLOBAL,
        )
        self._open(Dlopen(file, bool(lazy), bool(is_global)), IMPORT_ERROR)

    def _run_source(self, module: Module) -> Task:
        outline = self.facts.view.outline(module.spec.file or "")
        module.hooks_imports = outline.hooks_imports
        module.unseen_names = outline.unseen_names
        module.names |= {name: Function(module, text) for name, text in outline.functions.items()}
        yield from self._run_text(module, outline.body)

    def _run_text(self, module: Module, text: str) -> Task:
        statements, repaired = parse(text)
        if repaired:
            module.unseen_names = None
        if repaired and module.spec.file and not self._is_standard(module.spec):
            self.unparsed.append(module.spec.file)
        yield from Frame(self, module).run(statements)

    def add_site(self, site: str) -> Task:
        if site not in self.path:
            folders, lines = read_site(self.facts.view, site)
            self.path += tuple(folders)
            for line in lines:
                with suppress(RaisedError):
                    yield from self._run_text(Module("site", Spec(Form.SOURCE)), line)

    def import_from_compiled_code(self, module: Module, file: str) -> Task:
        """Its strings hold the names of the modules that it imports, among many other words."""
        texts = self.facts.view.detail(file, Detail.MODULE_NAMES).decode().split()
        is_cython = "cython_runtime" in texts
        for text in texts:
            name = self._module_named(text, module, is_cython=is_cython)
            if name is None:
                continue
            try:
                with self.guessing(lambda: f"the compiled module {short(file)} importing {name}"):  # noqa: B023
                    yield from self.require(name, module)
            except RaisedError as error:
                # It may as well be an optional import, or one made later by some function.
                if error.failure and error.failure.kind is Kind.MISSING_VERSION:
                    raise

    def _module_named(self, text: str, by: Module, *, is_cython: bool) -> str | None:
        package = self.modules.get(by.package)
        if text.startswith("_") and "." not in text and package and self.find(text, package):
            return None if text.startswith("__") else f"{by.package}.{text}"
        locations: tuple[str, ...] | None = self.path
        for part in text.split("."):
            spec = self.finder.find(part, locations) if locations and part else None
            if spec is None or self._is_standard(spec):
                return None
            locations = spec.locations
        if spec is None or spec.form is Form.NAMESPACE:
            return None
        # Cython code imports other parts of its own package inside functions, to avoid cycles.
        is_cousin = text.split(".")[0] == by.name.split(".")[0] and not text.startswith(by.package)
        return None if is_cython and is_cousin and spec.form is Form.SOURCE else text

    def open_with_ctypes(self, file: str | None, mode: object, by: Module) -> None:
        if not file:
            self.saw_unseen_load = True
            return
        extension = self.modules.get("_ctypes")
        caller = extension.spec.file if extension else None
        is_global = not isinstance(mode, int) or bool(mode & values.RTLD_GLOBAL)
        self._open(Dlopen(file, is_global=is_global, caller=caller), OS_ERROR, by.spec.file)

    def _open(self, request: Dlopen, caught_by: frozenset[str], source: str | None = None) -> None:
        guess = self._guesses[-1]() if self._guesses else None
        if failure := self._dlopen(Opening(request, guess, self.saw_unseen_load, source=source)):
            raise RaisedError(caught_by, failure, os.path.basename(request.file).partition(".")[0])


def _new_module(name: str, spec: Spec) -> Module:
    module = Module(name, spec)
    module.names = {"__name__": name, "__package__": module.package}
    module.names |= {
        "__debug__": True,
        "__file__": spec.file or UNKNOWN,
        "__path__": spec.locations or UNKNOWN,
    }
    return module
