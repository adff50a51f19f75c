"""The parts of the standard library that import, load, or tell code where it is running."""

import os
import posixpath
import re
from collections.abc import Callable
from pathlib import PurePosixPath

from closurescan.imports import file_system, libraries
from closurescan.imports.builtin_functions import (
    BUILTINS,
    Model,
    descriptor,
    exit_program,
    first_argument,
    pure,
)
from closurescan.imports.finder import Spec
from closurescan.imports.installation import debian_sites
from closurescan.imports.natives import entries_given, text_of
from closurescan.imports.state import Call, State, folders_among
from closurescan.imports.syntax import absolute_name
from closurescan.imports.values import (
    ENVIRON,
    IMPORT_ERROR,
    META_PATH,
    MORE,
    RTLD_GLOBAL,
    RTLD_LAZY,
    RTLD_NOW,
    SYS_MODULES,
    SYS_PATH,
    UNKNOWN,
    Class,
    Function,
    Instance,
    Known,
    Module,
    Partial,
    Table,
)
from closurescan.loader.cpu import PLATFORMS

_DLOPEN_FLAGS = {"LAZY": RTLD_LAZY, "NOW": RTLD_NOW, "LOCAL": 0, "GLOBAL": RTLD_GLOBAL}
_CONSTANTS: dict[str, object] = {
    "sys.platform": "linux",
    "sys.byteorder": "little",  # as is every machine that nixpkgs has caches for
    "sys.implementation.name": "cpython",
    "sys.builtin_module_names": ("posix", "sys", "builtins", "_thread", "errno", "time"),
    "os.name": "posix",
    **{
        f"{module}.{name}": text
        for module in ("os", "os.path")
        for name, text in (
            ("curdir", "."),
            ("pardir", ".."),
            ("sep", "/"),
            ("pathsep", ":"),
            ("extsep", "."),
        )
    },
    "typing.TYPE_CHECKING": False,
    **{f"{m}.RTLD_{name}": flag for m in ("os", "ctypes") for name, flag in _DLOPEN_FLAGS.items()},
    "ctypes.DEFAULT_MODE": 0,
}
_CTYPES_LOADERS = ("CDLL", "PyDLL", "cdll.LoadLibrary", "pydll.LoadLibrary")
_PATH_FUNCTIONS = ("join", "dirname", "basename", "split", "splitext", "normpath", "isabs")
_FILE_QUESTIONS = ("path.exists", "path.isfile", "path.isdir", "path.realpath", "listdir", "access")
_MODULE_SPEC = Class("ModuleSpec", Table({}, None), (), is_foreign=False)


def member(state: State, dotted: str) -> object:
    """Return what a dotted name of the standard library stands for."""
    if dotted in _CONSTANTS:
        return _CONSTANTS[dotted]
    if dotted in _VARIABLES:
        return _VARIABLES[dotted](state)
    return Known(dotted) if len(dotted) < 200 else UNKNOWN


def modelled_members(module: str) -> list[str]:
    """List what `from module import *` is known to give."""
    names = (
        name.removeprefix(f"{module}.")
        for name in (*MODELS, *_CONSTANTS)
        if name.startswith(f"{module}.")
    )
    return list(dict.fromkeys(name.partition(".")[0] for name in names))


def _machine(state: State) -> object:
    return PLATFORMS.get(state.system.abi.machine, UNKNOWN)


def _version_info(state: State) -> object:
    # Tests of the patch level ask for at least some fix, so it is taken to be high.
    return (*state.installation.version, 99, "final", 0) if state.installation.version else UNKNOWN


def _hexversion(state: State) -> object:
    version = state.installation.version
    return version[0] << 24 | version[1] << 16 | 99 << 8 | 0xF0 if version else UNKNOWN


_VARIABLES: dict[str, Callable[[State], object]] = {
    "os.environ": lambda state: ENVIRON,
    "sys.base_prefix": lambda state: state.installation.base_prefix or UNKNOWN,
    "sys.exec_prefix": lambda state: state.installation.prefix or UNKNOWN,
    "sys.hexversion": _hexversion,
    "sys.maxsize": lambda state: (1 << state.system.abi.bits - 1) - 1,
    "sys.meta_path": lambda state: META_PATH,
    "sys.modules": lambda state: SYS_MODULES,
    "sys.path": lambda state: SYS_PATH,
    "sys.prefix": lambda state: state.installation.prefix or UNKNOWN,
    "sys.version_info": _version_info,
}


def _unseen_import(call: Call) -> object:
    call.state.record_unfollowed(call.frame.module, "imports a module", IMPORT_ERROR)
    return UNKNOWN


def _import_module(call: Call) -> object:
    text, package, by = call.get(0, "name"), call.get(1, "package"), call.frame.module
    if not isinstance(text, str):
        return _unseen_import(call)
    name = absolute_name(text, package if isinstance(package, str) else by.package)
    module = call.state.require(name, by) if name else UNKNOWN
    if module is by:
        call.state.import_namesake(by)
    return module


def _dunder_import(call: Call) -> object:
    text, level, by = call.get(0, "name"), call.get(4, "level", 0), call.frame.module
    if not isinstance(text, str):
        return _unseen_import(call)
    dots = "." * level if isinstance(level, int) and level < 100 else ""
    if not (name := absolute_name(dots + text, by.package)):
        return UNKNOWN
    module, members = call.state.require(name, by), call.get(3, "fromlist", ())
    for each in call.frame.elements(members) if isinstance(module, Module) else ():
        if isinstance(each, str) and isinstance(module, Module) and call.state.find(each, module):
            call.state.require_member(module, each, by)
    return (
        module
        if call.frame.truth(members) or dots
        else call.state.require(name.partition(".")[0], by)
    )


def _find_spec(call: Call) -> object:
    text, by = call.get(0, "name"), call.frame.module
    name = absolute_name(text, by.package) if isinstance(text, str) else ""
    found = call.state.find_spec(name, by) if name else UNKNOWN
    return module_spec(call.state, name, found) if isinstance(found, Spec) else found


def module_spec(state: State, name: object, spec: Spec) -> Instance:
    names = {
        "name": name,
        "origin": spec.file or UNKNOWN,
        "submodule_search_locations": spec.locations,
    }
    return Instance(_MODULE_SPEC, state.heap.table({**names, MORE: UNKNOWN}))


def _spec_from_file(call: Call) -> object:
    """Hardly anyone makes a spec for an extension and leaves it unused."""
    file = text_of(call.get(1, "location"))
    if file and file.endswith(".so") and call.state.view.is_file(file):
        call.state.load_file(text_of(call.get(0, "name")) or "", file)
    return UNKNOWN


def _resource(call: Call) -> object:
    """`files(package)`, and `path(package, name)`."""
    package = call.get(0, "package", call.frame.module)
    if isinstance(package, str) and package[:1] not in ("", "."):
        package = call.state.require(package, call.frame.module)
    if not isinstance(package, Module) or not (package.spec.locations or package.spec.file):
        return UNKNOWN
    folder = (package.spec.locations or [os.path.dirname(package.spec.file or "")])[0]
    parts = call.arguments[1:]
    return PurePosixPath(folder, *map(str, parts)) if all(map(text_of, parts)) else UNKNOWN


def _installed_files(call: Call) -> object:
    """List the files in a distribution's RECORD, by their full paths."""
    name = call.get(0, "distribution_name")
    return _files_of(call.state, name) if isinstance(name, str) else UNKNOWN


def _files_of(state: State, distribution: str) -> object:
    spelling = "[-_.]+".join(map(re.escape, re.split(r"[-_.]+", distribution)))
    pattern = re.compile(rf"(?i){spelling}-[^-]+\.dist-info")
    for site in state.path:
        for folder in filter(pattern.fullmatch, state.view.names_in(site)):
            lines = state.view.text(f"{site}/{folder}/RECORD").splitlines()
            return tuple(PurePosixPath(site, line.partition(",")[0]) for line in lines)
    return state.raise_if_caught("PackageNotFoundError")


def _iter_modules(call: Call) -> object:
    folders, prefix = (
        folders_among(call.frame.elements(call.get(0, "path"))),
        call.get(1, "prefix", ""),
    )
    if not folders or not isinstance(prefix, str):
        return UNKNOWN
    finder = call.state.finder
    names = (name for folder in folders for name in finder.top_level_modules(folder))
    return tuple((UNKNOWN, prefix + name, UNKNOWN) for name in names if "." not in name)


def _add_site(call: Call) -> object:
    for folder in folders_among([text_of(call.get(0, "sitedir"))]):
        call.state.add_site(folder)
    return UNKNOWN


def _set_dlopen_flags(call: Call) -> None:
    state, flags = call.state, call.get(0)
    state.loading_calls += 1
    state.saw_unseen_load |= not isinstance(flags, int)
    state.dlopen_flags = flags if isinstance(flags, int) else state.dlopen_flags


def _getenv(call: Call) -> object:
    name = call.get(0, "key")
    variables = call.state.heap.read(ENVIRON)
    return variables.get(name, call.get(1, "default", None)) if isinstance(name, str) else UNKNOWN


def _install_paths(call: Call) -> dict[str, object]:
    """Give the folders of `sysconfig`'s default scheme."""
    it = call.state.installation
    if not (it.prefix and it.stdlib):
        return {}
    site, data = "{}/lib/python{}.{}/site-packages".format(it.prefix, *it.version), it.prefix
    if it.prefix == "/usr":  # Distributions patch the scheme, and we know only Debian's.
        from_pip, from_apt = debian_sites(it.prefix, it.version)
        if not call.state.view.is_folder(from_apt):
            return {}
        site, data = from_pip, "/usr/local"
    return {"purelib": site, "platlib": site, "stdlib": it.stdlib[0], "data": data}


def _install_path(call: Call) -> object:
    name = call.get(0, "name")
    is_default = isinstance(name, str) and len(call.arguments) + len(call.named) == 1
    return _install_paths(call).get(name, UNKNOWN) if is_default else UNKNOWN


def _default_dict(call: Call) -> object:
    entries = entries_given(call._replace(arguments=call.arguments[1:]))
    return call.state.heap.default_table(entries, call.get(0))


def _cache(call: Call) -> object:
    """`lru_cache` is used with and without arguments of its own."""
    is_bare = isinstance(call.get(0), Function | Partial)
    return call.get(0) if is_bare else Known("functools.cache")


def _asking(question: str) -> Model:
    return lambda call: file_system.ask(call, question, call.get(0))


def _absolute(path: str) -> object:
    return posixpath.normpath(path) if os.fspath(path).startswith("/") else UNKNOWN


def _constant(value: object) -> Model:
    return lambda call: value


MODELS: dict[str, Model] = {
    **BUILTINS,
    **{f"ctypes.{name}": libraries.open_with_ctypes for name in _CTYPES_LOADERS},
    **{f"os.path.{name}": pure(getattr(posixpath, name)) for name in _PATH_FUNCTIONS},
    **{f"os.{name}": _asking(name.rpartition(".")[2]) for name in _FILE_QUESTIONS},
    **{f"pathlib.{name}": pure(PurePosixPath) for name in ("Path", "PurePath", "PosixPath")},
    "builtins.__import__": _dunder_import,
    "cffi.FFI.dlopen": libraries.open_with_cffi,
    "collections.OrderedDict": BUILTINS["builtins.dict"],
    "collections.defaultdict": _default_dict,
    "contextlib.ExitStack": _constant(Known("contextlib.ExitStack()")),
    "contextlib.ExitStack().enter_context": first_argument,
    "contextlib.contextmanager": first_argument,
    "contextlib.nullcontext": first_argument,
    "contextlib.suppress": lambda call: Partial(
        Known("contextlib.suppress"), tuple(call.arguments)
    ),
    "ctypes.util.find_library": libraries.find_library,
    "functools.cache": first_argument,
    "functools.cached_property": descriptor("property"),
    "functools.lru_cache": _cache,
    "functools.partial": lambda call: Partial(call.get(0), tuple(call.arguments[1:]), call.named),
    "functools.update_wrapper": first_argument,
    "functools.wraps": _constant(Known("functools.update_wrapper")),
    "glob.glob": _asking("glob"),
    "glob.iglob": _asking("glob"),
    "importlib.import_module": _import_module,
    "importlib.metadata.files": _installed_files,
    "importlib.resources.as_file": first_argument,
    "importlib.resources.files": _resource,
    "importlib.resources.path": _resource,
    "importlib.util.find_spec": _find_spec,
    "importlib.util.spec_from_file_location": _spec_from_file,
    "os.fsdecode": pure(os.fsdecode),
    "os.fspath": pure(os.fspath),
    "os.getenv": _getenv,
    "os.path.abspath": pure(_absolute),
    "os.path.expanduser": _asking("expanduser"),
    "pathlib.Path.home": lambda call: file_system.ask(call, "expanduser", PurePosixPath("~")),
    "pkgutil.iter_modules": _iter_modules,
    "platform.machine": lambda call: _machine(call.state),
    "platform.python_implementation": _constant("CPython"),
    "platform.system": _constant("Linux"),
    "site.addsitedir": _add_site,
    "sys.exit": exit_program,
    "sys.getdlopenflags": lambda call: call.state.dlopen_flags,
    "sys.setdlopenflags": _set_dlopen_flags,
    "sysconfig.get_path": _install_path,
    "sysconfig.get_paths": lambda c: c.state.heap.table({**_install_paths(c), MORE: UNKNOWN}),
    "typing.cast": lambda call: call.get(1),
}
