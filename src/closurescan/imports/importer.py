"""Plays Python's import system, handing each shared object that it would open to the loader."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

from closurescan.imports.finder import Form, Spec
from closurescan.imports.installation import read_site
from closurescan.imports.libraries import open_library
from closurescan.imports.pruning import bearing_on_loads
from closurescan.imports.stack import run_deep
from closurescan.imports.state import BlindSpots, State, folders_among
from closurescan.imports.statements import Frame
from closurescan.imports.values import (
    IMPORT_ERROR,
    MODULE_NOT_FOUND,
    MORE,
    RTLD_GLOBAL,
    RTLD_LAZY,
    UNKNOWN,
    Items,
    Known,
    Module,
    RaisedError,
)
from closurescan.model.loading import Dlopen, Failure, Kind, Load, Via
from closurescan.model.paths import short
from closurescan.pysource.outline import Statement, outline
from closurescan.store.details import Detail

_NOT_ON_LINUX = frozenset({"_overlapped", "_scproxy", "_winapi", "_wmi", "msvcrt", "nt", "winreg"})
# Written in C, so they may be built into the interpreter and have no file.
_MAY_BE_BUILT_IN = frozenset(
    """array atexit audioop binascii builtins cmath errno faulthandler fcntl gc grp itertools
    marshal math mmap posix pwd pyexpat readline resource select spwd sys syslog termios time
    unicodedata zipimport zlib __builtin__ __main__ exceptions imp signal thread""".split()  # noqa: SIM905
)


class Importer(State):
    def start_up(self) -> None:
        """Do what `site` does before any script. It only prints the errors of this."""
        for line in self.installation.startup:
            self._finish(self._run_line, line)
        if self.find("sitecustomize", None):
            self.import_module("sitecustomize")
        self.blind = BlindSpots()

    def import_module(self, name: str) -> Failure | None:
        """Return the load failure that would end `import name`, if one would."""
        return self._finish(self.require, name, self._new_module("__main__", Spec(Form.SOURCE)))

    def run_script(self, file: str) -> Failure | None:
        self.heap.write(self.sys_path).insert(0, os.path.dirname(self.view.real_path(file)))
        return self._finish(self._run, self._new_module("__main__", Spec(Form.SOURCE, file)))

    def run_module(self, name: str) -> Failure | None:
        """Do `python -m`, which imports the packages above a module and runs that as __main__."""
        above, _, last = name.rpartition(".")
        if above and (failure := self.import_module(above)):
            return failure
        parent = self.modules.get(above)
        spec = self.find(last, parent) if parent or not above else None
        if spec and spec.locations is not None and last != "__main__":
            return self.run_module(f"{name}.__main__")
        if spec is None or spec.form is not Form.SOURCE:
            return self.import_module(name)
        main = self._new_module(name, spec)
        self.heap.write(main.names)["__name__"] = "__main__"
        return self._finish(self._run, main)

    def run_command(self, code: str) -> Failure | None:
        return self._finish(self._run_line, code, "__main__")

    def _finish(self, action: Callable[..., object], *arguments: object) -> Failure | None:
        self.renew_budget()
        try:
            run_deep(lambda: action(*arguments))
        except RaisedError as error:
            return error.failure
        return None

    # What frames ask of it

    def require(self, name: str, by: Module) -> object:
        imported = self.heap.read(self.sys_modules)
        if name not in imported:
            above, _, last = name.rpartition(".")
            if above and self.require(above, by) is UNKNOWN and above not in self.modules:
                return UNKNOWN
            if name not in self.heap.read(self.sys_modules) and not self._load_by_name(
                name, above, last, by
            ):
                return UNKNOWN
            imported = self.heap.read(self.sys_modules)
        module = imported.get(name, UNKNOWN)
        if module is None:  # That is how code forbids an import.
            self._fail_import(RaisedError(MODULE_NOT_FOUND, module=name))
            return UNKNOWN
        return Known(name) if isinstance(module, Module) and module.is_standard else module

    def require_member(self, package: Module, name: str, by: Module) -> None:
        """`from package import name` imports a submodule, if there is one by that name."""
        names = self.heap.read(package.names)
        if package.spec.locations is None or name in names:
            return
        dotted = f"{package.name}.{name}"
        if dotted in self.heap.read(self.sys_modules) or self.find(name, package):
            self.heap.write(package.names).setdefault(name, self.require(dotted, by))
        elif MORE not in names and "__getattr__" not in names and not package.is_standard:
            self._fail_import(RaisedError(IMPORT_ERROR, self._for_other_python(name, package)))

    def find(self, name: str, parent: Module | None) -> Spec | None:
        return self.finder.find(name, self._locations(parent))

    def find_spec(self, name: str, by: Module) -> object:
        above, _, last = name.rpartition(".")
        if above:
            self.require(above, by)
        parent = self.modules.get(above)
        if above and parent is None:
            return UNKNOWN
        self._credit_aliases()
        return self.find(last, parent) or self._without_file(last, parent, by)

    def load_file(self, name: str, file: str) -> Module:
        module = self._new_module(name, Spec(Form.EXTENSION, file))
        self._run(module)
        return module

    def add_site(self, site: str) -> None:
        if site not in self.path:
            folders, lines = read_site(self.view, site)
            self.heap.write(self.sys_path).extend(folders)
            for line in lines:
                with suppress(RaisedError):
                    self._run_line(line)

    def import_namesake(self, package: Module) -> None:
        """A package that imports its own name means to swap in the extension of that name."""
        for folder in package.spec.locations or ():
            inner = (
                f"{folder}/{name}" for name in self.view.listdir(folder) if not name.isidentifier()
            )
            spec = self.finder.find(package.name, (folder, *filter(self.view.is_folder, inner)))
            if spec and spec.form is Form.EXTENSION and spec.file:
                self.load_file(package.name, spec.file)

    # Finding

    def _locations(self, parent: Module | None) -> tuple[str, ...]:
        if parent is None:
            return self.path
        path = self.heap.read(parent.names).get("__path__", ())
        entries = (
            self.heap.read(path)
            if isinstance(path, Items)
            else path
            if isinstance(path, tuple)
            else [MORE]
        )
        folders = folders_among(entries)
        if len(folders) == len(entries):
            return folders
        # An old-style namespace package extends its __path__ along sys.path.
        along = (f"{entry}/{parent.name.replace('.', '/')}" for entry in self.path)
        return (*folders, *(parent.spec.locations or ()), *along)

    def _without_file(self, name: str, parent: Module | None, by: Module) -> Spec | None:
        """Stand in for a module that has no file, but that Python would import all the same."""
        if parent:
            exists = parent.spec.locations is None or parent.spec.form is Form.EXTENSION
            exists = exists or self._may_be_hooked(f"{parent.name}.{name}", parent, by)
        elif self.installation.stdlib:
            is_private = name.startswith("_") and (
                name in sys.stdlib_module_names or by.is_standard
            )
            exists = (name in _MAY_BE_BUILT_IN or is_private) and name not in _NOT_ON_LINUX
        else:
            exists = name in sys.stdlib_module_names and name not in _NOT_ON_LINUX
        return Spec(Form.OPAQUE) if exists else None

    def _credit_aliases(self) -> None:
        """Charge unknown names in sys.modules to the package that is being imported.

        `typing` adds some, and they must not make every absent module of the process exist.
        """
        if MORE in self.heap.read(self.sys_modules):
            del self.heap.write(self.sys_modules)[MORE]
            if self.running and not self.running.is_standard:
                self.aliasing.add(_top_level(self.running.name))

    def _is_surely_missing(self, name: str, by: Module) -> bool:
        if self.aliasing or len(self.path) != len(self.heap.read(self.sys_path)):
            return False
        if not self.wrapped_unseen.isdisjoint(self.calls):
            return False  # The decorator may put the call off until later.
        if "." not in name:
            return not self._may_be_hooked(name, None, by)
        # An extension can register submodules of its package, and we cannot read their names.
        return not any(
            module.spec.form is Form.EXTENSION and _top_level(module.name) == _top_level(name)
            for module in self.modules.values()
        )

    def _may_be_hooked(self, name: str, parent: Module | None, by: Module) -> bool:
        """Whether a finder that the code has installed may answer to this name."""
        if parent and _top_level(name) in self.aliasing:
            return True
        path = self._locations(parent) if parent else None
        frame, hooks = Frame(self, by), self.heap.write(self.meta_path)
        installed, hooks[:] = hooks.copy(), []  # A hook's own imports are not put to the hooks.
        try:
            asked = (frame.attribute(hook, "find_spec") for hook in installed)
            return any(
                self.guess(lambda: "an import hook", frame.call, method, [name, path]) is not None
                for method in asked
            )
        except RaisedError:
            return True
        finally:
            hooks[:0] = installed
            self.guessed_calls.clear()

    def _for_other_python(self, name: str, parent: Module | None) -> Failure | None:
        """Explain an absent module, if a file of its name is an extension for another Python."""
        found = self.finder.for_other_python(name, self._locations(parent))
        if found is None:
            return None
        file, version = found
        ours = ".".join(map(str, self.installation.version))
        entries = self.loader.process.env.get("PYTHONPATH", "").split(":")
        entry = next((e for e in entries if e and file.startswith(f"{e.rstrip('/')}/")), None)
        injection = Load(name, file, None, Via.PYTHONPATH, entry) if entry else None
        detail = f"it is built for Python {version}, and this is Python {ours}"
        return Failure(Kind.OTHER_PYTHON, file, detail=detail, injection=injection)

    def _fail_import(self, error: RaisedError) -> None:
        """Where a fallback is absent, the failure that it was to make up for is fatal after all."""
        error.failure = (self.handled.failure if self.handled else None) or error.failure
        if error.failure or self.is_caught(error.caught_by):
            raise error

    def _load_by_name(self, name: str, above: str, last: str, by: Module) -> bool:
        parent = self.modules.get(above)
        if above and parent is None:
            return False  # Code has put the package into sys.modules itself.
        self._credit_aliases()
        spec = self.find(last, parent)
        other_python = None if spec else self._for_other_python(last, parent)
        if spec := spec or (None if other_python else self._without_file(last, parent, by)):
            self._load(name, spec, parent)
            return True
        self._fail_import(RaisedError(MODULE_NOT_FOUND, other_python, name))
        if not self.guesses and not by.is_standard and name not in self.blind.missing:
            self.blind.missing[name] = by.spec.file or by.name
            if self._is_surely_missing(name, by):
                self.blind.surely_missing.add(name)
        return False

    # Loading

    def _is_standard(self, spec: Spec) -> bool:
        place = spec.file or ""
        return place.startswith(self.installation.stdlib) and "-packages/" not in place

    def _new_module(self, name: str, spec: Spec) -> Module:
        has_no_file = spec.file is None and spec.form is Form.OPAQUE
        is_built_in = has_no_file and _top_level(name) in sys.stdlib_module_names
        module = Module(name, spec, self.heap.table({}), is_built_in or self._is_standard(spec))
        names = self.heap.write(module.names)
        names |= {"__name__": name, "__package__": module.package, "__debug__": True}
        names |= {"__file__": spec.file or UNKNOWN, "__doc__": UNKNOWN, "__spec__": UNKNOWN}
        if spec.locations is not None:
            names["__path__"] = self.heap.items(list(spec.locations))
        if spec.form in (Form.EXTENSION, Form.OPAQUE):
            names[MORE] = UNKNOWN
        return module

    def _load(self, name: str, spec: Spec, parent: Module | None) -> None:
        module = self.modules[name] = self._new_module(name, spec)
        self.heap.write(self.sys_modules)[name] = module
        try:
            self._run(module)
        except RaisedError:
            self.heap.write(self.sys_modules).pop(name, None)
            self.modules.pop(name, None)
            raise
        if parent and not parent.is_standard:
            loaded = self.heap.read(self.sys_modules).get(name, UNKNOWN)
            self.heap.write(parent.names)[name.rpartition(".")[2]] = loaded

    def _run(self, module: Module, body: Sequence[Statement] | None = None) -> None:
        form, file = module.spec.form, module.spec.file or ""
        handled, self.handled = self.handled, None
        self.descend()
        self._credit_aliases()
        outer, self.running = self.running, module
        try:
            if form is Form.SOURCE:
                Frame(self, module).run_module(self._body_of(module) if body is None else body)
            elif form is Form.OPAQUE and file and not module.is_standard:
                self.blind.sourceless.append(file)
            elif form is Form.EXTENSION:
                flags = self.dlopen_flags
                open_library(
                    self,
                    Dlopen(file, bool(flags & RTLD_LAZY), bool(flags & RTLD_GLOBAL)),
                    IMPORT_ERROR,
                )
                if not module.is_standard:
                    self._import_from_compiled_code(module, file)
        finally:
            self._credit_aliases()
            self.depth -= 1
            self.handled, self.running = handled, outer

    def _body_of(self, module: Module) -> Sequence[Statement]:
        whole = self.view.outline(module.spec.file or "")
        return whole.body if module.is_followed else bearing_on_loads(whole)

    def _run_line(self, code: str, name: str = "site") -> None:
        self._run(self._new_module(name, Spec(Form.SOURCE)), outline(os.fsencode(code)).body)

    def _import_from_compiled_code(self, module: Module, file: str) -> None:
        """Its strings hold the names of the modules that it imports, among many other words."""
        texts = self.view.detail(file, Detail.MODULE_NAMES).decode().split()
        is_cython, path = "cython_runtime" in texts, self.path
        for text in self.finder.possible_modules(texts, path):
            if name := self._module_named(text, module, path, is_cython=is_cython):
                guess = f"the compiled module {short(file)} importing {name}"
                try:
                    self.guess(guess.__str__, self.require, name, module)
                except RaisedError as error:
                    # It may as well be an optional import, or one made later by some function.
                    if error.failure and error.failure.kind is Kind.MISSING_VERSION:
                        raise

    def _module_named(
        self, text: str, by: Module, path: tuple[str, ...], *, is_cython: bool
    ) -> str | None:
        package = self.modules.get(by.package)
        if text.startswith("_") and "." not in text and package and self.find(text, package):
            return None if text.startswith("__") else f"{by.package}.{text}"
        locations: tuple[str, ...] | None = path
        for part in text.split("."):
            spec = self.finder.find(part, locations) if locations and part else None
            if spec is None or self._is_standard(spec):
                return None
            locations = spec.locations
        if spec is None or spec.form is Form.NAMESPACE:
            return None
        # Cython code imports other parts of its own package inside functions, to avoid cycles.
        is_cousin = _top_level(text) == _top_level(by.name) and not text.startswith(by.package)
        return None if is_cython and is_cousin and spec.form is Form.SOURCE else text


def _top_level(name: str) -> str:
    return name.partition(".")[0]
