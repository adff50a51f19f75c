"""Plays Python's import system, handing each shared object that it would open to the loader."""

import sys
from collections.abc import Sequence

from closurescan.imports import absence, extensions
from closurescan.imports.finder import Form, Spec
from closurescan.imports.pruning import bearing_on_loads
from closurescan.imports.state import State, folders_among
from closurescan.imports.statements import Frame
from closurescan.imports.syntax import top_level
from closurescan.imports.values import (
    IMPORT_ERROR,
    META_PATH,
    MODULE_NOT_FOUND,
    MORE,
    SYS_MODULES,
    UNKNOWN,
    Items,
    Known,
    Module,
    RaisedError,
)
from closurescan.pysource.outline import Statement


class Importer(State):
    def require(self, name: str, by: Module) -> object:
        self.loading_calls += 1
        if name not in self.heap.read(SYS_MODULES):
            above = name.rpartition(".")[0]
            if above and self.require(above, by) is UNKNOWN and above not in self.modules:
                return UNKNOWN
            if name not in self.heap.read(SYS_MODULES) and not self._load_by_name(name, by):
                return UNKNOWN
        module = self.heap.read(SYS_MODULES).get(name, UNKNOWN)
        if module is None:  # That is how code forbids an import.
            self.fail_import(RaisedError(MODULE_NOT_FOUND, module=name))
            return UNKNOWN
        return module

    def require_member(self, source: Module | str, name: str, by: Module) -> None:
        package = self.modules.get(source) if isinstance(source, str) else source
        if package is None or package.spec.locations is None:
            return
        names = self.heap.read(package.names)
        if name in names:
            return
        dotted = f"{package.name}.{name}"
        if dotted in self.heap.read(SYS_MODULES) or self.find(name, package):
            member = self.require(dotted, by)
            self.heap.write(package.names).setdefault(name, member)
        elif MORE not in names and "__getattr__" not in names and not package.is_standard:
            failure = absence.other_python(self, name, self.locations(package))
            self.fail_import(RaisedError(IMPORT_ERROR, failure))
            if not self.heap.read(META_PATH):  # An import hook may supply it.
                self.record_error(by, f"imports {name} from {package.name}, which lacks it")

    def locations(self, package: Module | None) -> tuple[str, ...]:
        if package is None:
            return self.path
        path = self.heap.read(package.names).get("__path__", ())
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
        along = (f"{entry}/{package.name.replace('.', '/')}" for entry in self.path)
        return (*folders, *(package.spec.locations or ()), *along)

    def load_file(self, name: str, file: str) -> None:
        self._run(self._new_module(name, Spec(Form.EXTENSION, file)))

    def import_namesake(self, package: Module) -> None:
        """A package that imports its own name means to swap in the extension of that name."""
        for folder in package.spec.locations or ():
            inner = (
                f"{folder}/{name}" for name in self.view.listdir(folder) if not name.isidentifier()
            )
            spec = self.finder.find(package.name, (folder, *filter(self.view.is_folder, inner)))
            if spec and spec.form is Form.EXTENSION and spec.file:
                self.load_file(package.name, spec.file)

    def _load(self, name: str, spec: Spec, parent: Module | None) -> None:
        """Run a module that has been found, and make it an attribute of `parent`."""
        module = self.modules[name] = self._new_module(name, spec)
        self.heap.write(SYS_MODULES)[name] = Known(name) if module.is_standard else module
        try:
            self._run(module)
        except RaisedError:
            self.heap.write(SYS_MODULES).pop(name, None)
            self.modules.pop(name, None)
            raise
        if parent:
            loaded = self.heap.read(SYS_MODULES).get(name, UNKNOWN)
            self.heap.write(parent.names)[name.rpartition(".")[2]] = loaded

    def _load_by_name(self, name: str, by: Module) -> bool:
        above, _, last = name.rpartition(".")
        parent = self.modules.get(above)
        if above and parent is None:
            return False  # Code has put the package into sys.modules itself.
        self.credit_aliases()
        locations = self.locations(parent)
        spec = self.finder.find(last, locations) or absence.not_found(
            self, absence.Wanted(name, parent, locations, by)
        )
        if spec:
            self._load(name, spec, None if parent and parent.is_standard else parent)
        return spec is not None

    def _is_standard(self, name: str, spec: Spec) -> bool:
        if spec.file is None:
            return spec.form is Form.OPAQUE and top_level(name) in sys.stdlib_module_names
        return self.installation.is_standard(spec.file)

    def _new_module(self, name: str, spec: Spec) -> Module:
        module = Module(name, spec, self.heap.table({}), self._is_standard(name, spec))
        names = self.heap.write(module.names)
        names |= {"__name__": name, "__package__": module.package, "__debug__": True}
        names |= {"__file__": spec.file or UNKNOWN, "__doc__": UNKNOWN, "__spec__": UNKNOWN}
        if spec.locations is not None:
            names["__path__"] = self.heap.items(list(spec.locations))
        if spec.form in (Form.EXTENSION, Form.OPAQUE):
            names[MORE] = UNKNOWN
        return module

    def _run(self, module: Module, body: Sequence[Statement] | None = None) -> None:
        form, file = module.spec.form, module.spec.file or ""
        self.descend()
        self.credit_aliases()
        outer = self.handled, self.running, self.guesses_at_import
        self.handled, self.running, self.guesses_at_import = None, module, len(self.guesses)
        try:
            if form is Form.SOURCE:
                Frame(self, module).run_module(self._body_of(module) if body is None else body)
            elif form is Form.OPAQUE and file and not module.is_standard:
                self.blind.sourceless.append(file)
            elif form is Form.EXTENSION:
                extensions.run_extension(self, module, file)
        finally:
            self.credit_aliases()
            self.depth -= 1
            self.handled, self.running, self.guesses_at_import = outer

    def _body_of(self, module: Module) -> Sequence[Statement]:
        whole = self.view.outline(module.spec.file or "")
        return whole.body if module.is_followed else bearing_on_loads(whole)
