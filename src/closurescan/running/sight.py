"""Decides which files of this machine a run may see.

A package from the store sees its closure. Any other target sees itself, its interpreter, and the
code that these or the user's flags point to. A path is shown only if it holds code, so that
pointing at a file is no way to read it.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple
from urllib.parse import unquote

from closurescan.imports.setup import PythonSetup
from closurescan.loader.process import Process
from closurescan.loader.search import own_folders
from closurescan.loader.system import NIX_PRELOAD_FILE
from closurescan.model.packages import ScanOptions
from closurescan.model.paths import StorePath, lies_in
from closurescan.running.sandbox import WRITABLE, Sight
from closurescan.store.package_files import PackageFiles

_LIBRARY_FOLDERS = ("lib", "lib32", "lib64", "libexec", "bin", "sbin")
_SYSTEM = (
    *(f"{prefix}/{name}" for prefix in ("", "/usr", "/usr/local") for name in _LIBRARY_FOLDERS),
    *("/usr/share", "/usr/local/share", "/etc/alternatives", "/etc/ld.so.cache"),
)
_SHARED = (*WRITABLE, "/var/tmp", "/var", "/etc", "/run", "/home", "/root", "/proc", "/sys", "/dev")
_PRELOAD_FILES = (NIX_PRELOAD_FILE, "/etc/ld.so.preload")
_LIBRARY = re.compile(r".*\.so(?:\.\d+)*")
_CODE = re.compile(r".*\.(?:py|pyc|egg|so(?:\.\d+)*)")
_QUOTED_PATH = re.compile(r"""["'](/[^"'\n]+)["']""")
_NAMESPACE_DEPTH = 3


class Pointers(NamedTuple):
    """All that may point to code outside the target."""

    options: ScanOptions
    env: Mapping[str, str]  # from the user's flags or shell, and not from the package's wrappers
    process: Process | None  # the program, as the loader starts it
    python: PythonSetup | None
    opened: Sequence[str] = ()  # libraries that an earlier run has asked for by path


def sight_for(files: PackageFiles, places: Mapping[str, str], pointers: Pointers) -> Sight:
    """`places` tell where each mounted tree is on this machine."""
    options, env, process, python, opened = pointers
    survey, is_from_the_store = _Survey(files, places), files.is_from_the_store
    survey.show_files(opened)
    if process is None or not process.search.system.is_nix:
        survey.show_system(process)
    survey.show_code(re.findall(r"(?<![^\s:;])/[^:;]*", ":".join(env.values())))
    survey.show_code(options.plugins)
    if options.python or not is_from_the_store or not files.package.drv_path:
        survey.show_interpreter(process, python)
    if not is_from_the_store:
        survey.show_libraries_of(files.elf_files)
    if not is_from_the_store and not files.is_wheel:
        survey.show_code(_linked_from(files))
        survey.show_code(_editable_installs(files, python) if python else ())
    if python and (not is_from_the_store or env):
        survey.show_libraries_of(python.libraries)
    return survey.sight(
        options.preload_file or (process.search.system.preload_file if process else None)
    )


class _Survey:
    def __init__(self, files: PackageFiles, places: Mapping[str, str]) -> None:
        self._view = files.view
        self._places = places
        self._shown: dict[str, None] = {}  # real paths of this machine
        self._links: dict[str, str] = {}
        self._considered: set[str] = set()

    def show_system(self, process: Process | None) -> None:
        for path in _SYSTEM:
            self._show(path)
        self.show_code(sorted(process.search.cached_folders()) if process else ())

    def show_interpreter(self, process: Process | None, python: PythonSetup | None) -> None:
        self.show_files([mapped.path for mapped in process.objects] if process else [])
        if python is None:
            return
        launch, installation = python.launch, python.installation
        for path in (launch.started, *(stage for stage, _ in launch.on_the_way)):
            self._show(path)
        if not os.path.islink(settings := f"{installation.prefix}/pyvenv.cfg"):
            self._show(settings)
        self.show_code((*installation.stdlib, *installation.sites))
        for folder in installation.stdlib[1:]:
            self._show_libraries_in(folder)
        # Debian keeps this file of its standard library in /etc.
        self.show_code(f"{folder}/sitecustomize.py" for folder in installation.stdlib[:1])

    def show_files(self, binaries: Sequence[str]) -> None:
        for path in binaries:
            self._show(path)
        self.show_libraries_of([*binaries, *map(self._view.real_path, binaries)])

    def show_libraries_of(self, files: Iterable[str]) -> None:
        for file in files:
            facts = self._view.facts(file)
            by_path = [name for name in facts.needed if name.startswith("/")] if facts else []
            self.show_code([*by_path, *own_folders(self._view, file)], _LIBRARY, depth=0)

    def show_code(
        self, paths: Iterable[str], names: re.Pattern[str] = _CODE, depth: int = _NAMESPACE_DEPTH
    ) -> None:
        for path in paths:
            if path in self._considered or self._is_shown(path):
                continue
            self._considered.add(path)
            real = os.path.realpath(path)
            if StorePath.containing(real) or self._is_shown(real):
                self._show(path)
            elif _holds_private_files(real):
                inside = (f"{path}/{name}" for name in _names_in(real))
                self.show_code(filter(_is_module_or_library, inside), names, depth)
            elif _holds_code(real, names, depth):
                self._show(path)
                self._show_libraries_in(path)

    def sight(self, preload_file: str | None) -> Sight:
        binds: dict[str, str] = {}
        if preload_file and (listed := self._view.text(preload_file)):
            self.show_code(name for name in listed.split() if name.startswith("/"))
            binds = dict.fromkeys(_PRELOAD_FILES, preload_file)
        outermost: dict[str, None] = {}
        for path in sorted(self._with_whole_stores(), key=len):
            if not lies_in(path, outermost):
                outermost[path] = None
        links = self._links | self._shell()
        locate = self._view.host.locate
        for path, location in {**self._places, **{p: locate(p) for p in outermost}}.items():
            if location == locate(path) and lies_in(os.path.dirname(path), outermost):
                continue
            # To bind a symlink would be to bind whatever it names on this machine.
            if os.path.islink(location):
                links[path] = os.readlink(location)
            else:
                binds[path] = location
        kept = {
            path: target
            for path, target in links.items()
            if not lies_in(path, binds) and path not in WRITABLE
        }
        return Sight(dict(sorted(binds.items())), kept)

    def _with_whole_stores(self) -> Iterator[str]:
        """Nothing here knows the closure of another store path, so its whole store is shown."""
        unpacked = (p for p, place in self._places.items() if place != self._view.host.locate(p))
        incomplete = set(map(os.path.dirname, unpacked))
        for path in self._shown:
            if in_store := StorePath.containing(path):
                yield str(in_store) if in_store.store_dir in incomplete else in_store.store_dir
            else:
                yield path

    def _shell(self) -> dict[str, str]:
        """Even NixOS has /bin/sh."""
        shells = (f"{root}/bin/{name}" for root in self._places for name in ("sh", "bash"))
        found = next(filter(self._view.is_file, shells), None)
        return {"/bin/sh": found} if found and not self._is_shown("/usr/bin") else {}

    def _show(self, path: str) -> None:
        if self._view.exists(path) and not self._is_shown(path):
            self._keep_links(path)
            if not lies_in(real := self._view.real_path(path), self._places):
                self._shown[real] = None

    def _keep_links(self, path: str) -> None:
        """Keep each symlink on the way, so that a file is reached by the same name inside."""
        while path != (folder := os.path.dirname(path)):
            place = os.path.join(os.path.realpath(folder), os.path.basename(path))
            if place not in self._links and os.path.islink(place):
                self._links[place] = target = os.readlink(place)
                self._keep_links(os.path.join(os.path.dirname(place), target))
            path = folder

    def _show_libraries_in(self, folder: str) -> None:
        if not self._view.is_mounted(folder) and not folder.startswith(_SYSTEM):
            named = [f"{folder}/{name}" for name in _names_in(folder) if _LIBRARY.fullmatch(name)]
            self.show_code(filter(os.path.islink, named))
            self.show_libraries_of(named or [folder])

    def _is_shown(self, path: str) -> bool:
        is_direct = lies_in(path, self._shown) or lies_in(path, self._places)
        return is_direct and self._view.real_path(path) == path


def _holds_private_files(folder: str) -> bool:
    """Whether it is a home, a folder above one, or one that all programs share."""
    home = os.path.realpath(os.path.expanduser("~"))
    return (
        folder in _SHARED
        or os.path.dirname(folder) == "/home"
        or f"{home}/".startswith(f"{folder.rstrip('/')}/")
    )


def _is_module_or_library(path: str) -> bool:
    return bool(_CODE.fullmatch(path)) or os.path.isfile(f"{path}/__init__.py")


def _holds_code(path: str, names: re.Pattern[str], depth: int) -> bool:
    if not os.path.isdir(path):
        return os.path.isfile(path) and names.fullmatch(path) is not None
    inside = _names_in(path)
    packages = (f"{path}/{name}" for name in inside if depth and name.isidentifier())
    return any(map(names.fullmatch, inside)) or any(
        _holds_code(each, names, depth - 1) for each in packages
    )


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _linked_from(files: PackageFiles) -> Iterator[str]:
    for root in filter(files.view.roots.__contains__, files.roots):
        yield from (f"{root}/{name}" for name in files.view.index(root).symlinks if name)


def _editable_installs(files: PackageFiles, python: PythonSetup) -> Iterator[str]:
    """An installer names the source in a .pth file, in a hook that this imports, or in its records."""
    view, installation = files.view, python.installation
    yield from installation.path
    hooks = re.findall(r"\w+", " ".join(installation.startup))
    for site in installation.sites:
        sources = (view.text(f"{site}/{name}.py") for name in dict.fromkeys(hooks))
        for path in chain.from_iterable(
            map(_QUOTED_PATH.findall, (*installation.startup, *sources))
        ):
            yield from (path, f"{path}.py")
        for name in view.names_in(site):
            record = view.text(f"{site}/{name}/direct_url.json")
            if re.search(r'"editable":\s*true', record):
                yield from map(unquote, re.findall(r'"url":\s*"file://(/[^"]*)"', record))
