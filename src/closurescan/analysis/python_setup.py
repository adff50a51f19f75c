"""The Python in which a package's modules would be imported."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from closurescan.analysis.session import Session
from closurescan.analysis.subject import Subject
from closurescan.elf.facts import ElfFacts
from closurescan.elf.image import EM_386, EM_AARCH64, EM_X86_64
from closurescan.errors import UnreadableError
from closurescan.launch.environment import Environment
from closurescan.launch.programs import Launch, follow
from closurescan.launch.python.finder import Finder
from closurescan.launch.python.importer import Importer
from closurescan.launch.python.installation import (
    Installation,
    installation_of,
    interpreter_in,
    site_folders,
    version_in,
)
from closurescan.launch.python.values import UNKNOWN, Facts
from closurescan.loader.process import Process
from closurescan.model.packages import ScanOptions
from closurescan.model.paths import StorePath
from closurescan.store.view import View

_MACHINES = {EM_X86_64: "x86_64", EM_AARCH64: "aarch64", EM_386: "i686"}


class PythonSetup:
    def __init__(
        self,
        view: View,
        launch: Launch,
        installation: Installation,
        own_sites: Sequence[str] = (),
        *,
        is_stand_in: bool = False,
    ) -> None:
        self.launch = launch
        self.installation = installation
        self.own_sites = own_sites
        self.is_stand_in = is_stand_in  # the modules are for another version of Python
        self.finder = Finder(view, installation.version)
        self._view = view

    def session(self, process: Process, *, contrary: bool = False) -> Session:
        """The interpreter, just before it runs its first line."""
        session = Session(self.launch, process.fork(), lambda: self.libraries)
        machine = _MACHINES.get(process.search.system.abi.machine, UNKNOWN)
        facts = Facts(self._view, self.installation.version, machine, self.launch.env.values)
        importer = Importer(self.installation, self.finder, facts, session.open, contrary=contrary)
        session.importer = importer
        importer.start_up()
        return session

    @cached_property
    def folders(self) -> list[str]:
        """sys.path, less the folder that holds the others."""
        return [f for f in self.installation.path if f not in self.installation.stdlib[:1]]

    @cached_property
    def libraries(self) -> dict[str, ElfFacts]:
        """Every shared object on sys.path."""
        return {
            path: binary
            for folder in self.folders
            for path, binary in self._view.binaries_under(folder)
            if isinstance(binary, ElfFacts) and binary.is_library
        }

    def site_of(self, file: str) -> str | None:
        return max((f for f in self.folders if file.startswith(f"{f}/")), key=len, default=None)

    def module_of(self, file: str) -> str | None:
        site = self.site_of(file)
        return self.finder.module_of(file, site) if site else None

    def imports_reaching(self, file: str) -> list[str]:
        """Modules whose import may load a file, from the one that people know to its own."""
        site = self.site_of(file)
        if site is None:
            return []
        module = self.module_of(file)
        folders = os.path.dirname(file).removeprefix(site).replace(".libs", "").split("/")[1:]
        parts = module.split(".") if module else folders
        public = next((n for n, part in enumerate(parts) if n and part[:1] == "_"), len(parts))
        names = (".".join(parts[:length]) for length in (1, public, len(parts)))
        return [name for name in dict.fromkeys(names) if re.fullmatch(r"[^\W\d][\w.]*", name)]


def python_for(subject: Subject, options: ScanOptions, env: Environment) -> PythonSetup | None:
    """None if the package has no modules."""
    view, package = subject.view, subject.package
    own_sites = [site for root in subject.roots for site in site_folders(view, root)]
    own_python = next(filter(None, (interpreter_in(view, root) for root in subject.roots)), None)
    if own_python and (own_sites or options.imports):
        launch = follow(view, own_python, env)
        return PythonSetup(view, launch, installation_of(view, launch), own_sites)
    if any(view.is_file(f"{root}/pyvenv.cfg") for root in subject.roots):
        raise UnreadableError("the Python of this virtual environment no longer exists")
    if not any(map(StorePath.containing, package.outputs)):
        sites = own_sites or [root for root in subject.roots if _is_site(view, root, options)]
        return _borrowed_python(subject, sites, options, env) if sites else None
    if not (own_sites or package.import_checks or options.imports or not subject.built):
        return None

    listed = (*subject.roots, package.dev_output, *package.inputs)
    roots = _with_propagated(view, filter(None, listed))
    if not subject.built:
        roots = _with_propagated(view, [*roots, *package.test_inputs])
    elif subject.is_bare_store_path:
        roots = list(dict.fromkeys([*roots, *view.roots]))
    version = next(map(version_in, own_sites), ())
    program = options.python or _interpreter_among(view, package.interpreter, roots, version)
    if program is None:
        if not subject.built or not (own_sites or options.imports):
            return None
        raise UnreadableError("its closure has no Python to import it with: name one with --python")
    launch = follow(view, program, env)
    version = version or installation_of(view, launch).version
    sites = [site for root in roots for site in site_folders(view, root, version)]
    return PythonSetup(view, launch, installation_of(view, launch, sites), own_sites)


def _is_site(view: View, folder: str, options: ScanOptions) -> bool:
    named_so = folder.endswith((".whl", "/site-packages", "/dist-packages"))
    installed_in = any(name.endswith(".dist-info") for name in view.names_in(folder))
    asked = bool(options.imports or options.python)
    return view.is_folder(folder) and (named_so or installed_in or asked)


def _borrowed_python(
    subject: Subject, sites: list[str], options: ScanOptions, env: Environment
) -> PythonSetup:
    """A wheel or a folder brings no interpreter: use the one named, or our own."""
    view = subject.view
    launch = follow(view, options.python or os.path.realpath(sys.executable), env)
    installation = installation_of(view, launch, sites, isolated=options.python is None)
    program = view.facts(launch.program or "")
    if (
        program
        and subject.libraries
        and all(f.abi != program.abi for f in subject.libraries.values())
    ):
        raise UnreadableError(
            "it is for another kind of processor than this Python: try portability"
        )
    tags = (re.search(r"\.cpython-(\d)(\d+)", path) for path in subject.binaries)
    versions = sorted({(int(tag[1]), int(tag[2])) for tag in tags if tag})
    if not versions or installation.version in versions:
        return PythonSetup(view, launch, installation, sites)
    if options.python:
        theirs, its = (".".join(map(str, v)) for v in (versions[-1], installation.version))
        raise UnreadableError(f"its modules are for Python {theirs}, and --python names {its}")
    installation = replace(installation, version=versions[-1])
    return PythonSetup(view, launch, installation, sites, is_stand_in=True)


def _with_propagated(view: View, roots: Iterable[str]) -> list[str]:
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for root in found:
        listed = view.text(f"{root}/nix-support/propagated-build-inputs").split()
        new = [path for path in dict.fromkeys(listed) if path not in seen and path[:1] == "/"]
        found += new
        seen.update(new)
    return found


def _interpreter_among(
    view: View, named: str | None, roots: list[str], version: tuple[int, ...]
) -> str | None:
    if named and (program := interpreter_in(view, named)):
        return program
    for root in dict.fromkeys([*roots, *view.roots]):
        if program := interpreter_in(view, root):
            its_version = installation_of(view, follow(view, program, Environment())).version
            if not version or its_version in (version, ()):
                return program
    return None
