"""An extension module: opens it, and guesses from its strings what it imports."""

from closurescan.imports.finder import Form
from closurescan.imports.libraries import open_library
from closurescan.imports.state import ProcessState, State
from closurescan.imports.syntax import top_level
from closurescan.imports.values import IMPORT_ERROR, RTLD_GLOBAL, RTLD_LAZY, Module, RaisedError
from closurescan.model.loading import Dlopen, Kind
from closurescan.model.paths import short
from closurescan.store.details import Detail


def run_extension(state: State, module: Module, file: str) -> None:
    state.ask_process(_open, file)
    if module.is_standard:
        return
    package = state.modules.get(module.package)
    beside = state.locations(package) if package else ()
    for name in state.ask_process(_modules_named_in, file, module, beside):
        guess = f"the compiled module {short(file)} importing {name}"
        try:
            with state.guessing(guess.__str__):
                state.require(name, module)
        except RaisedError as error:
            # It may as well be an optional import, or one made later by some function.
            if error.failure and error.failure.kind is Kind.MISSING_VERSION:
                raise


def _open(process: ProcessState, file: str) -> None:
    flags = process.dlopen_flags
    request = Dlopen(file, bool(flags & RTLD_LAZY), bool(flags & RTLD_GLOBAL))
    open_library(process, request, IMPORT_ERROR)


def _modules_named_in(
    process: ProcessState, file: str, module: Module, beside: tuple[str, ...]
) -> list[str]:
    """Its strings hold the names of the modules that it imports, among many other words."""
    texts = process.view.detail(file, Detail.MODULE_NAMES).decode().split()
    is_cython, names = "cython_runtime" in texts, []
    for text in process.finder.possible_modules(texts, process.path):
        if text.startswith("_") and "." not in text and process.finder.find(text, beside):
            names += [] if text.startswith("__") else [f"{module.package}.{text}"]
        elif _is_imported(process, text, module, is_cython=is_cython):
            names.append(text)
    return names


def _is_imported(process: ProcessState, name: str, by: Module, *, is_cython: bool) -> bool:
    locations: tuple[str, ...] | None = process.path
    for part in name.split("."):
        spec = process.finder.find(part, locations) if locations and part else None
        if spec is None or process.installation.is_standard(spec.file or ""):
            return False
        locations = spec.locations
    if spec is None or spec.form is Form.NAMESPACE:
        return False
    # Cython code imports other parts of its own package inside functions, to avoid cycles.
    is_cousin = top_level(name) == top_level(by.name) and not name.startswith(by.package)
    return not (is_cython and is_cousin and spec.form is Form.SOURCE)
