"""The calls into the standard library that import, load, or change where those look."""

from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from closurescan.imports import values
from closurescan.imports.finder import Form
from closurescan.imports.syntax import absolute_name
from closurescan.imports.tasks import Task
from closurescan.imports.values import UNKNOWN, Known, Module

if TYPE_CHECKING:
    from closurescan.imports.importer import Importer

_CTYPES_LOADERS = frozenset(
    {"ctypes.CDLL", "ctypes.PyDLL", "ctypes.cdll.LoadLibrary", "ctypes.pydll.LoadLibrary"}
)
_EFFECTS = _CTYPES_LOADERS | {
    "builtins.__import__",
    "importlib.import_module",
    "importlib.util.find_spec",
    "importlib.resources.files",
    "importlib.util.spec_from_file_location",
    "os.environ.setdefault",
    "pkgutil.iter_modules",
    "site.addsitedir",
    "sys.getdlopenflags",
    "sys.path.append",
    "sys.path.extend",
    "sys.path.insert",
    "sys.setdlopenflags",
}


def has_effects(function: Known) -> bool:
    return function.name in _EFFECTS


def call(
    importer: "Importer",
    function: Known,
    arguments: list[object],
    named: dict[str, object],
    by: Module,
) -> Task:
    first, second, *_ = [*arguments, UNKNOWN, UNKNOWN]
    text = values.path_of(named.get("name", first))
    match function.name:
        case "importlib.import_module" if text:
            package = named.get("package", second)
            if name := absolute_name(text, package if isinstance(package, str) else by.package):
                yield from importer.require(name, by)
                if name == by.name:
                    yield from _import_namesake(importer, by)
                return importer.modules.get(name, UNKNOWN)
        case "builtins.__import__" if text:
            given = dict(zip(("fromlist", "level"), arguments[3:], strict=False)) | named
            return (yield from _dunder_import(importer, text, given, by))
        case "importlib.util.find_spec" if text and (name := absolute_name(text, by.package)):
            above, _, last = name.rpartition(".")
            if above:
                yield from importer.require(above, by)
            if (parent := importer.modules.get(above)) or not above:
                spec = importer.find(last, parent) or importer.unseen(last, parent, by)
                return spec and Module(name, spec)
        case "importlib.resources.files" if text and not text.startswith("."):
            yield from importer.require(text, by)
            if (module := importer.modules.get(text)) and module.spec.file:
                return PurePosixPath(module.spec.file).parent
        case "importlib.util.spec_from_file_location" if file := values.path_of(second):
            if file.endswith(".so") and importer.facts.view.is_file(file):
                importer.open_extension(file)  # Hardly anyone makes a spec and leaves it unused.
        case "pkgutil.iter_modules" if isinstance(first, tuple) and second is UNKNOWN:
            folders = [f for f in first if isinstance(f, str) and f.startswith("/")]
            found = (m for folder in folders for m in importer.finder.top_level_modules(folder))
            if folders and not named:
                return tuple((UNKNOWN, name, UNKNOWN) for name in found if "." not in name)
        case "os.environ.setdefault" if text and isinstance(second, str):
            return importer.facts.env.setdefault(text, second)
        case "sys.path.extend" if isinstance(first, tuple):
            importer.path += tuple(f for f in first if isinstance(f, str) and f.startswith("/"))
        case "sys.getdlopenflags":
            return importer.dlopen_flags
        case "sys.setdlopenflags":
            importer.saw_unseen_load |= not isinstance(first, int)
            importer.dlopen_flags = first if isinstance(first, int) else importer.dlopen_flags
        case "sys.path.append" if text and text.startswith("/"):
            importer.path += (text,)
        case "sys.path.insert" if (folder := values.path_of(second)) and folder[:1] == "/":
            importer.path = (folder, *importer.path)
        case "site.addsitedir" if text and text.startswith("/"):
            yield importer.add_site(text)
        case name if name in _CTYPES_LOADERS and first is not None:
            importer.open_with_ctypes(text, named.get("mode", second if arguments[1:] else 0), by)
    return UNKNOWN


def _dunder_import(importer: "Importer", text: str, given: dict[str, object], by: Module) -> Task:
    level, members = given.get("level"), given.get("fromlist")
    dots = "." * level if isinstance(level, int) and level < 100 else ""
    if name := absolute_name(dots + text, by.package):
        yield from importer.require(name, by)
    module = importer.modules.get(name)
    for member in members if isinstance(members, tuple) else ():
        if module and isinstance(member, str) and importer.has_submodule(module, member):
            yield from importer.require_member(module, member, by)
    return importer.modules.get(name if "fromlist" in given else name.partition(".")[0], UNKNOWN)


def _import_namesake(importer: "Importer", package: Module) -> Task:
    """A package that imports its own name means to swap in the extension of that name."""
    view = importer.facts.view
    for folder in package.spec.locations or ():
        inner = (f"{folder}/{name}" for name in view.listdir(folder) if not name.isidentifier())
        spec = importer.finder.find(package.name, (folder, *filter(view.is_folder, inner)))
        if spec and spec.form is Form.EXTENSION and spec.file:
            importer.open_extension(spec.file)
            yield from importer.import_from_compiled_code(package, spec.file)
