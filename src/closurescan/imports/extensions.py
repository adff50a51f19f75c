"""An extension module: opens it, and guesses from its strings what it imports."""

from closurescan.imports.finder import Form
from closurescan.imports.libraries import open_library
from closurescan.imports.state import State
from closurescan.imports.syntax import top_level
from closurescan.imports.values import IMPORT_ERROR, RTLD_GLOBAL, RTLD_LAZY, Module, RaisedError
from closurescan.model.loading import Dlopen, Kind
from closurescan.model.paths import short
from closurescan.store.details import Detail


def run_extension(state: State, module: Module, file: str) -> None:
    flags = state.dlopen_flags
    request = Dlopen(file, bool(flags & RTLD_LAZY), bool(flags & RTLD_GLOBAL))
    open_library(state, request, IMPORT_ERROR)
    if module.is_standard:
        return
    package = state.modules.get(module.package)
    beside = state.locations(package) if package else ()
    for name in _modules_named_in(state, file, module, beside):
        guess = f"the compiled module {short(file)} importing {name}"
        try:
            with state.guessing(guess.__str__):
                state.require(name, module)
        except RaisedError as error:
            # It may as well be an optional import, or one made later by some function.
            if error.failure and error.failure.kind is Kind.MISSING_VERSION:
                raise


def _modules_named_in(
    state: State, file: str, module: Module, beside: tuple[str, ...]
) -> list[str]:
    """Its strings hold the names of the modules that it imports, among many other words."""
    texts = state.view.detail(file, Detail.MODULE_NAMES).decode().split()
    is_cython, names = "cython_runtime" in texts, []
    for text in state.finder.possible_modules(texts, state.path):
        if text.startswith("_") and "." not in text and state.finder.find(text, beside):
            names += [] if text.startswith("__") else [f"{module.package}.{text}"]
        elif _is_imported(state, text, module, is_cython=is_cython):
            names.append(text)
    return names


def _is_imported(state: State, name: str, by: Module, *, is_cython: bool) -> bool:
    locations: tuple[str, ...] | None = state.path
    for part in name.split("."):
        spec = state.finder.find(part, locations) if locations and part else None
        if spec is None or state.installation.is_standard(spec.file or ""):
            return False
        locations = spec.locations
    if spec is None or spec.form is Form.NAMESPACE:
        return False
    # Cython code imports other parts of its own package inside functions, to avoid cycles.
    is_cousin = top_level(name) == top_level(by.name) and not name.startswith(by.package)
    return not (is_cython and is_cousin and spec.form is Form.SOURCE)
