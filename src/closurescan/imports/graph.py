"""The static graph of imports, for when code cannot be run.

It follows import statements in their order, and hands each extension and each library that has a
literal name to the loader model. It records whatever it cannot follow.
"""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath
from types import SimpleNamespace

from closurescan import limits
from closurescan.closure.runtimes.pythons import is_built_in
from closurescan.closure.runtimes.releases import library_name
from closurescan.closure.runtimes.systems import is_driver_library
from closurescan.closure.store.details import Detail
from closurescan.closure.store.outline import Outline, outline
from closurescan.errors import FormatError
from closurescan.imports.constants import Name
from closurescan.imports.finder import Form, Spec
from closurescan.imports.installation import sites_added_by
from closurescan.imports.setup import PythonSetup
from closurescan.imports.walk import OPENS_UNSEEN, Function, Module, RaisedError, Walk
from closurescan.loader.replay import Replay
from closurescan.model.loading import Dlopen, Failure, Kind
from closurescan.model.paths import short
from closurescan.model.traces import Opening, Step, Steps, Verb

_BINDS_UNSEEN = re.compile(rb"import +\*|__getattr__|globals\(|setattr\(|sys\.modules|__path__")
_PRIVATE_NAME = re.compile(r"_[a-z]\w*")
_FRAMES_PER_IMPORT = 30


class ImportGraph:
    """One Python process, as far as reading its modules tells what it loads."""

    def __init__(self, python: PythonSetup, loader: Replay) -> None:
        self.python = python
        self.loader = loader
        self.taken: Steps = ()
        self.modules: dict[str, Module] = {}
        self.are_extensions_global = False
        self.guess_count = 0
        self.opening_methods = {"load_library"}  # that may open a library, in whichever class
        self.blind_spots: dict[tuple[str, str], None] = {}  # a file, and what it does
        self.drivers: dict[str, str] = {}  # the file that asks for each
        self.risk: tuple[Failure, str] | None = None  # a clash behind a condition, and that
        self._view = python.finder.view
        self._pythons_libraries = set(map(library_name, loader.process.by_name))
        self._path = python.installation.path
        self._main = Module("__main__", Spec(Form.OPAQUE))
        self._guessers: list[Module] = []  # whose conditions we are inside, the innermost last
        self._calls: set[tuple[Function, tuple[str, ...]]] = set()
        # The modules whose statements, unlike their functions, may change how others are found.
        self._hooking: set[str] = set()
        self._depth = 0

    def take(self, steps: Sequence[Step]) -> RaisedError | None:
        """Go on with these steps. Return the error that would end them, if one would."""
        frames = sys.getrecursionlimit()
        sys.setrecursionlimit(max(frames, _FRAMES_PER_IMPORT * limits.IMPORT_DEPTH))
        try:
            if not self.taken:
                self._start_up()
            for step in steps:
                self._take(step)
                self.taken += (step,)
        except RaisedError as error:
            return error
        except RecursionError:
            raise FormatError("its code is nested too deeply to be followed") from None
        finally:
            sys.setrecursionlimit(frames)
        return None

    def require(self, name: str, by: Module) -> None:
        if name in self.modules or not name:
            return
        above, _, last = name.rpartition(".")
        self.require(above, by)
        if name in self.modules:  # Its package has imported it.
            return
        locations = self._locations_of(above) if above else self._path
        if locations is None:
            return  # Such a module makes its submodules up, as `os` does `os.path`.
        version = self.python.installation.version
        if spec := self.python.finder.find(last, locations):
            self._load(name, spec)
        elif above or not is_built_in(name, version, by_standard_library=by.is_standard):
            self._miss(name, by)

    def require_member(self, source: str, name: str, by: Module) -> None:
        """`from source import name` imports a submodule if there is one."""
        self.require(source, by)
        package = self.modules.get(source)
        if package:
            by.sources.append(package)
        if package is None or package.spec.locations is None or name in package.names:
            return
        if self.python.finder.find(name, package.spec.locations):
            self.require(f"{source}.{name}", by)
        elif failure := self.python.for_other_python(f"{source}.{name}"):
            raise RaisedError(failure)
        elif package is by and name.startswith("_") and "*" not in by.names:
            self._miss(f"{source}.{name}", by)  # It means an extension of its own.
        elif package.top == by.top and name != "*" and not self._may_define(package, name):
            self.cannot_follow(by, f"imports {source}.{name}, which seems to be absent")

    def open_by_hand(self, by: Module, file: object, *, is_global: bool, is_cffi: bool) -> None:
        if file is None and by.swallowed:  # A search has found nothing.
            raise RaisedError(by.swallowed)
        if isinstance(file, PurePosixPath):
            file = str(file)
        if not isinstance(file, str):
            if file is not None:
                self.cannot_follow(by, OPENS_UNSEEN)
            return
        if is_driver_library(os.path.basename(file)):
            self.drivers[os.path.basename(file)] = by.file
            return
        if is_cffi and not re.search(r"/|\.so", file):
            file = self.find_library(by, file) or f"lib{file}.so"
        extension = self.modules.get("_cffi_backend" if is_cffi else "_ctypes")
        caller = extension.spec.file if extension else None
        self._open(Dlopen(file, is_global=is_global, caller=caller), by.file)

    def find_library(self, by: Module, name: str) -> str | None:
        """Nix's Python has no cache of libraries to ask, and no linker on its PATH."""
        search, soname = self.loader.process.search, f"lib{name}.so"
        if is_driver_library(soname):
            return soname
        for cached in search.ld_cache:
            if cached.startswith(f"lib{name}."):
                return cached
        # ctypes takes None for Python itself, which has the symbols of its own libraries.
        if f"lib{name}" not in self._pythons_libraries:
            by.swallow(Failure(Kind.MISSING_LIBRARY, by.file, soname))
        return None

    def find_spec(self, folder: str, name: object) -> SimpleNamespace | None:
        """Code has Python's finder locate a library whose suffix depends on the build."""
        spec = self.python.finder.find(str(name).rpartition(".")[2], (folder,))
        if spec is None:
            return None
        return SimpleNamespace(origin=spec.file)

    def change_path(self, by: Module, added: Sequence[object], *, is_first: bool) -> None:
        folders = [str(each) for each in added if str(each).startswith("/")]
        if not folders:
            self._hooking.add(by.top)
        elif is_first:
            self._path = (*folders, *self._path)
        else:
            self._path = (*self._path, *folders)

    def cannot_follow(self, by: Module, action: str) -> None:
        self.guess_count += 1
        self.blind_spots[by.file, action] = None

    def swallowed_near(self, module: Module) -> Failure | None:
        """Give the failure to load that the module has caught, or else a module that it imports."""
        values = module.names.values()
        imported = [self.modules.get(each.dotted) for each in values if isinstance(each, Name)]
        for each in (module, *imported, *module.sources):
            if each and each.swallowed and each.swallowed.kind is not Kind.MISSING_MODULE:
                return each.swallowed
        return None

    def is_new_call(self, function: Function, arguments: list[object]) -> bool:
        key = (function, tuple(each for each in arguments if isinstance(each, str)))
        is_new = key not in self._calls
        self._calls.add(key)
        return is_new

    @contextmanager
    def guessing(self, by: Module) -> Iterator[None]:
        """Swallow what is raised inside. Only a clash is remembered, as a risk."""
        self._guessers.append(by)
        try:
            yield
        except RaisedError as error:
            if error.failure and error.failure.kind is Kind.MISSING_VERSION:
                self.risk = self.risk or (error.failure, _condition_in(by))
        finally:
            self._guessers.pop()

    def _may_define(self, package: Module, name: str) -> bool:
        """Whether a package's source has the name, or a way to bind one that it does not spell."""
        if package.spec.form is not Form.SOURCE or package.is_standard or name.startswith("__"):
            return True
        source = self._view.detail(package.file, Detail.SOURCE)
        return os.fsencode(name) in source or _BINDS_UNSEEN.search(source) is not None

    def _start_up(self) -> None:
        for line in self.python.installation.startup:
            with suppress(RaisedError):
                self._walk(self._main, outline(os.fsencode(line)))

    def _locations_of(self, package: str) -> tuple[str, ...] | None:
        module = self.modules.get(package)
        return module.spec.locations if module else None

    def _take(self, step: Step) -> None:
        if step.verb is Verb.IMPORT:
            self.require(step.argument, self._main)
        elif step.verb is Verb.OPEN:
            self._open(Dlopen(step.argument))
        elif step.verb is Verb.RUN_MODULE:
            self._run_module(step.argument)
        elif step.verb is Verb.RUN_SCRIPT:
            file = self._view.real_path(step.argument)
            self._path = (os.path.dirname(file), *self._path, *sites_added_by(self._view, file))
            self._walk(Module("__main__", Spec(Form.SOURCE, file)), self._view.outline(file))
        else:
            self._walk(self._main, outline(os.fsencode(step.argument)))

    def _run_module(self, name: str) -> None:
        spec = self.python.finder.resolve(name, self._path)
        if spec and spec.locations is not None:
            name = f"{name}.__main__"
            spec = self.python.finder.resolve(name, self._path)
        if spec is None or spec.form is not Form.SOURCE:
            self.require(name, self._main)
            return
        self.require(name.rpartition(".")[0], self._main)
        self._walk(Module(name, spec), self._view.outline(spec.file or ""), "__main__")

    def _load(self, name: str, spec: Spec) -> None:
        if self._depth >= limits.IMPORT_DEPTH:
            raise FormatError(f"its imports go more than {limits.IMPORT_DEPTH} deep")
        is_standard = self.python.installation.is_standard(spec.file or "")
        module = self.modules[name] = Module(name, spec, is_standard)
        self._depth += 1
        try:
            if spec.form is Form.SOURCE:
                self._walk(module, self._view.outline(module.file))
            elif spec.form is Form.EXTENSION:
                self._open(Dlopen(module.file, is_global=self.are_extensions_global))
                self._import_what_it_names(module)
            elif spec.file:
                self.blind_spots[module.file, "has no source, so its imports are missed"] = None
        except RaisedError as error:
            # Python's own modules fail only for want of a library.
            if error.failure or not is_standard:
                del self.modules[name]
                raise
        finally:
            self._depth -= 1

    def _walk(self, module: Module, source: Outline, name: str | None = None) -> None:
        if source.body is None:
            self._hooking.add(module.name)
            self.blind_spots[module.file, "does not parse, so its imports are missed"] = None
            return
        module.functions = source.functions.copy()
        module.classes = source.classes.copy()
        module.outline = source
        module.names |= module.functions
        module.names |= {"__name__": name or module.name, "__file__": module.file}
        # No call is followed in the standard library, so only its imports can load anything.
        Walk(self, module, module.names).run(source.imports if module.is_standard else source.body)

    def _import_what_it_names(self, extension: Module) -> None:
        """An extension's strings hold the names of the modules that it imports, among others."""
        if extension.is_standard:
            return
        finder = self.python.finder
        texts = self._view.detail(extension.file, Detail.MODULE_NAMES).decode().split()
        is_cython = "cython_runtime" in texts
        for text in finder.possible_modules(texts, self._path):
            name = f"{extension.package}.{text}" if _PRIVATE_NAME.fullmatch(text) else text
            spec = finder.resolve(name, self._path)
            if not (spec and spec.file) or self.python.installation.is_standard(spec.file):
                continue
            # Cython code imports other parts of its own package inside functions, to avoid cycles.
            is_kin = name.partition(".")[0] == extension.top
            is_cousin = is_kin and not name.startswith(extension.package)
            if not (is_cython and is_cousin and spec.form is Form.SOURCE):
                with self.guessing(extension):
                    self.require(name, extension)

    def _miss(self, name: str, by: Module) -> None:
        if failure := self.python.for_other_python(name):
            raise RaisedError(failure)
        top, is_submodule, _ = name.partition(".")
        if is_submodule:
            # An extension can register submodules of its package, and so can Python code.
            kin = (each for each in self.modules.values() if each.top == top)
            may_be_made = any(m.spec.form is Form.EXTENSION or self._may_hook(m) for m in kin)
        else:
            may_be_made = self._may_hook(self.modules.get(by.top, by)) or self._is_vendored(name)
            # Inside `try` or past a doubt, even a module that is surely missing would not count.
            if may_be_made and not (by.is_trying or self._guessers):
                self.blind_spots[by.file, f"imports {name}, which only its code can find"] = None
        if not may_be_made:
            raise RaisedError(Failure(Kind.MISSING_MODULE, by.file, name))
        self.guess_count += 1

    def _may_hook(self, module: Module) -> bool:
        return module.name in self._hooking or module.outline.may_hook_imports

    def _is_vendored(self, name: str) -> bool:
        """Whether a package that changes how modules are found has a folder of that name."""
        for package in self.modules.values():
            if not (package.spec.locations and self._may_hook(package)):
                continue
            for folder in package.spec.locations:
                inner = (f"{folder}/{each}" for each in self._view.listdir(folder))
                if self.python.finder.find(name, tuple(filter(self._view.is_folder, inner))):
                    return True
        return False

    def _open(self, request: Dlopen, source: str | None = None) -> None:
        guess = _condition_in(self._guessers[-1]) if self._guessers else None
        opening = Opening(request, source, guess=guess)
        failure = self.loader.open(opening)
        tried: set[str] = set()
        # A load that could not be followed has most likely brought what is missing.
        while failure and self.blind_spots and (helper := self._supplier(failure, request.file)):
            if helper in tried:
                break
            tried.add(helper)
            preload = opening._replace(request=Dlopen(helper, lazy=True, is_global=True))
            failure = self.loader.open(preload) or self.loader.open(opening)
        if failure:
            raise RaisedError(failure)

    def _supplier(self, failure: Failure, opened: str) -> str | None:
        for path, facts in self.python.libraries.items():
            names = (facts.soname, os.path.basename(path))
            if failure.kind is Kind.MISSING_LIBRARY and failure.soname in names:
                return path
            if failure.kind is not Kind.MISSING_SYMBOL or path == opened:
                continue
            if self._view.symbols(path).defines(failure.symbol or "", failure.version):
                return path
        return None


def _condition_in(module: Module) -> str:
    return f"a condition in {short(module.file)}"
