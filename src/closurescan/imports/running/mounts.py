"""Decides which files of this machine a run may see.

A package from the store sees its closure. Any other target sees itself, its interpreter, and the
code that these or the user's flags point to. Of a folder that is pointed to, only the modules,
packages and libraries are shown. A folder that was put on Python's path is shown whole, since
projects read their own files.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from closurescan.closure.runtimes.systems import EVERYDAY_PROGRAMS
from closurescan.closure.store.package_files import PackageFiles
from closurescan.closure.store.view import View
from closurescan.imports.installation import sites_added_by
from closurescan.imports.running.sandbox import WRITABLE, SandboxMounts
from closurescan.imports.setup import PythonSetup
from closurescan.loader.launch.programs import Launch
from closurescan.loader.process import Process
from closurescan.loader.search import own_folders
from closurescan.loader.system import NIX_PRELOAD_FILE
from closurescan.model.packages import ScanOptions
from closurescan.model.paths import StorePath, lies_in

MACHINE_PATH = ("/run/machine/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin")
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
_RESOURCE = re.compile(r".*(?:\.so(?:\.\d+)*|\.typelib|gschemas\.compiled)")
_FOLDERS_BELOW = {"XDG_DATA_DIRS": ("glib-2.0/schemas",), "QT_PLUGIN_PATH": ("platforms",)}
_NAMESPACE_DEPTH = 3
_MOST_SHOWN_APART = 64  # A folder with more holds little else, and each mount takes time.


class ExtraPaths(NamedTuple):
    """All that may point to code outside the target."""

    options: ScanOptions
    env: Mapping[str, str]  # from the user's flags or shell, and not from the package's wrappers
    process: Process | None  # the program, as the loader starts it
    python: PythonSetup | None
    opened: Sequence[str] = ()  # libraries that an earlier run has asked for by path
    launch: Launch | None = None  # of a program that is started through its wrappers


class MountPlanner:
    """Decides what each run of one package may see."""

    def __init__(self, files: PackageFiles, places: Mapping[str, str]) -> None:
        """`places` tell where each mounted tree is on this machine."""
        self._files = files
        self._places = places
        self._common: dict[bool, _Survey] = {}  # without the system's folders, and with them

    def sandbox_mounts(self, extra_paths: ExtraPaths) -> SandboxMounts:
        options, env, process, python, opened, launch = extra_paths
        files, is_from_the_store = self._files, self._files.is_from_the_store
        is_nix = process is not None and process.search.system.is_nix
        sees_system = not (is_nix or files.view.host.hides_libraries)
        survey = self._common_survey(sees_system=sees_system).copy()
        survey.show_files(opened)
        if process and sees_system:
            survey.show_projects(sorted(process.search.cached_folders()))
        survey.show_projects(re.findall(r"(?<![^\s:;])/[^:;]*", ":".join(env.values())))
        survey.show_projects(options.plugins)
        if options.python or not is_from_the_store:
            survey.show_interpreter(process, python)
        if python and not is_from_the_store and not files.is_wheel:
            survey.show_projects(_projects(python))
            survey.show_code(_named_by_hooks(files, python))
        if launch and not is_from_the_store:
            survey.show_program(launch)
        if python and (not is_from_the_store or env):
            survey.show_libraries_of(f for f in python.libraries if not lies_in(f, self._places))
        preload_file = options.preload_file
        if process and not preload_file:
            preload_file = process.search.system.preload_file
        return survey.mounts(preload_file)

    def _common_survey(self, *, sees_system: bool) -> "_Survey":
        """A folder may have hundreds of programs, and thousands of links to follow for each."""
        if sees_system not in self._common:
            files = self._files
            survey = self._common[sees_system] = _Survey(files.view, self._places)
            if sees_system:
                survey.show_system()
            if not files.is_from_the_store:
                survey.show_libraries_of(files.elf_files)
            if not files.is_from_the_store and not files.is_wheel:
                survey.show_linked(_linked_from(files))
        return self._common[sees_system]


class _Survey:
    """Collects the files of this machine that a sandbox is to see."""

    def __init__(self, view: View, places: Mapping[str, str]) -> None:
        self._view = view
        self._places = places
        self._shown: dict[str, None] = {}  # real paths of this machine
        self._links: dict[str, str] = {}
        self._considered: set[tuple[str, re.Pattern[str]]] = set()

    def copy(self) -> "_Survey":
        survey = _Survey(self._view, self._places)
        survey._shown, survey._links = dict(self._shown), dict(self._links)
        survey._considered = set(self._considered)
        return survey

    def show_system(self) -> None:
        for path in _SYSTEM:
            self._show(path)

    def show_interpreter(self, process: Process | None, python: PythonSetup | None) -> None:
        if process:
            self.show_files([mapped.path for mapped in process.objects])
        if python is None:
            return
        launch, installation = python.launch, python.installation
        for path in (launch.started, *(stage for stage, _ in launch.on_the_way)):
            self._show(path)
        if not os.path.islink(settings := f"{installation.prefix}/pyvenv.cfg"):
            self._show(settings)
        folders = (*installation.stdlib, *installation.sites)
        self.show_projects(folder for folder in folders if not lies_in(folder, self._places))
        for folder in installation.stdlib[1:]:
            self._show_libraries_in(folder)
        # Debian keeps this file of its standard library in /etc.
        self.show_code(f"{folder}/sitecustomize.py" for folder in installation.stdlib[:1])

    def show_program(self, launch: Launch) -> None:
        """Show the code that its wrappers and its script name, but none of the data."""
        stages = [stage for stage, _ in launch.on_the_way]
        self.show_files(list(filter(None, [*stages, launch.program])))
        for variable, value in launch.env.values.items():
            folders = [folder for folder in value.split(":") if folder.startswith("/")]
            for folder in folders:
                below = [f"{folder}/{name}" for name in _FOLDERS_BELOW.get(variable, ())]
                self.show_code([folder, *below], _RESOURCE)
        for script in launch.arguments[:1]:
            self.show_projects(sites_added_by(self._view, script))

    def show_files(self, binaries: Sequence[str]) -> None:
        for path in binaries:
            self._show(path)
        self.show_libraries_of([*binaries, *map(self._view.real_path, binaries)])

    def show_libraries_of(self, files: Iterable[str]) -> None:
        for file in files:
            if facts := self._view.facts(file):
                by_path = [name for name in facts.needed if name.startswith("/")]
                self.show_code([*by_path, *own_folders(self._view, file)], _LIBRARY)

    def show_projects(self, folders: Iterable[str]) -> None:
        for folder in folders:
            real = os.path.realpath(folder)
            if self._is_shown(folder) or _holds_private_files(real) or not _holds_code(real):
                self.show_code([folder])
            else:
                self._show_whole(folder)

    def show_code(
        self, paths: Iterable[str], names: re.Pattern[str] = _CODE, depth: int = 0
    ) -> None:
        for path in paths:
            if (path, names) in self._considered or self._is_shown(path):
                continue
            self._considered.add((path, names))
            real = os.path.realpath(path)
            if StorePath.containing(real) or self._is_shown(real):
                self._show(path)
            elif os.path.isdir(real):
                self._show_code_in(path, names, depth)
            elif names.fullmatch(real) and os.path.isfile(real):
                self.show_files([path])

    def show_linked(self, links: Iterable[str]) -> None:
        """Some installers link every file of a package. Its folder is then shown in one piece."""
        for link in links:
            real = self._view.real_path(link)
            if self._is_shown(real) and self._view.host.readlink(link) == real:
                continue
            if (folder := _folder_mirrored_by(link, real)).endswith(".dist-info"):
                self._show(folder)
            elif folder != real:
                self.show_projects([folder])
            self.show_code([link])

    def _show_code_in(self, folder: str, names: re.Pattern[str], depth: int) -> None:
        inside = _names_in(folder)
        code = [f"{folder}/{name}" for name in inside if names.fullmatch(name)]
        is_package = names is _CODE and "__init__.py" in inside
        is_private = _holds_private_files(os.path.realpath(folder))
        if not is_private and (is_package or len(code) > _MOST_SHOWN_APART):
            self._show_whole(folder)
            return
        self.show_code(code, names)
        if names is _CODE and depth < _NAMESPACE_DEPTH:
            below = (f"{folder}/{name}" for name in inside if name.isidentifier())
            packages = [
                each for each in below if not is_private or os.path.isfile(f"{each}/__init__.py")
            ]
            self.show_code(filter(os.path.isdir, packages), names, depth + 1)

    def _show_whole(self, folder: str) -> None:
        self._show(folder)
        self._show_libraries_in(folder)

    def mounts(self, preload_file: str | None) -> SandboxMounts:
        binds: dict[str, str] = {}
        if preload_file and (listed := self._view.text(preload_file)):
            self.show_code(name for name in listed.split() if name.startswith("/"))
            binds = dict.fromkeys(_PRELOAD_FILES, preload_file)
        outermost: dict[str, None] = {}
        for path in sorted(self._with_whole_stores(), key=len):
            if not lies_in(path, outermost):
                outermost[path] = None
        links = self._links | self._everyday_programs()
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
        return SandboxMounts(dict(sorted(binds.items())), kept)

    def _with_whole_stores(self) -> Iterator[str]:
        """Nothing here knows the closure of another store path, so its whole store is shown."""
        unpacked = (p for p, place in self._places.items() if place != self._view.host.locate(p))
        incomplete = set(map(os.path.dirname, unpacked))
        for path in self._shown:
            in_store = StorePath.containing(path)
            if in_store is None:
                yield path
            elif in_store.store_dir in incomplete:
                yield str(in_store)
            else:
                yield in_store.store_dir

    def _everyday_programs(self) -> dict[str, str]:
        """Link those that the closure has. Even NixOS has /bin/sh and /usr/bin/env."""
        if self._is_shown("/usr/bin"):
            return {}
        found: dict[str, str] = {}
        for root in self._places:
            for name in sorted(EVERYDAY_PROGRAMS.intersection(self._view.names_in(f"{root}/bin"))):
                found.setdefault(name, f"{root}/bin/{name}")
        links = {f"{MACHINE_PATH[0]}/{name}": path for name, path in found.items()}
        if shell := found.get("sh") or found.get("bash"):
            links["/bin/sh"] = shell
        if "env" in found:
            links["/usr/bin/env"] = found["env"]
        return links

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
            self.show_libraries_of(named)

    def _is_shown(self, path: str) -> bool:
        is_direct = lies_in(path, self._shown) or lies_in(path, self._places)
        return is_direct and self._view.real_path(path) == path


def _folder_mirrored_by(link: str, real: str) -> str:
    """Climb from a link's target for as long as the folders above the two have the same names."""
    for ours, theirs in zip(Path(link).parents, Path(real).parents, strict=False):
        if ours.name != theirs.name or ours.name in ("site-packages", "dist-packages", ""):
            break
        real = str(theirs)
    return real


def _holds_private_files(folder: str) -> bool:
    """Whether it is a home, a folder above one, or one that all programs share."""
    home = os.path.realpath(os.path.expanduser("~"))
    return (
        folder in _SHARED
        or os.path.dirname(folder) == "/home"
        or f"{home}/".startswith(f"{folder.rstrip('/')}/")
    )


def _holds_code(folder: str, depth: int = _NAMESPACE_DEPTH) -> bool:
    inside = _names_in(folder)
    below = (f"{folder}/{name}" for name in inside if depth and name.isidentifier())
    return any(map(_CODE.fullmatch, inside)) or any(_holds_code(each, depth - 1) for each in below)


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _linked_from(files: PackageFiles) -> Iterator[str]:
    for root in filter(files.view.roots.__contains__, files.roots):
        yield from (f"{root}/{name}" for name in files.view.index(root).symlinks if name)


def _projects(python: PythonSetup) -> Iterator[str]:
    yield from python.installation.path
    for site in python.installation.sites:
        sources = (each.editable_source for each in python.distributions_in(site))
        yield from filter(None, sources)


def _named_by_hooks(files: PackageFiles, python: PythonSetup) -> Iterator[str]:
    """An editable install may name its source in a module that a .pth file imports."""
    lines, sites = python.installation.startup, python.installation.sites
    hooks = dict.fromkeys(re.findall(r"\w+", " ".join(lines)))
    sources = (files.view.text(f"{site}/{name}.py") for site in sites for name in hooks)
    for path in chain.from_iterable(map(_QUOTED_PATH.findall, (*lines, *sources))):
        yield from (path, f"{path}.py")
