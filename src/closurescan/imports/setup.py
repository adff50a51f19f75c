"""The Python in which a package's modules would be imported, and how it is chosen."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import takewhile

from closurescan.closure.elf.facts import ElfFacts
from closurescan.closure.store.package_files import PackageFiles
from closurescan.closure.store.view import View
from closurescan.errors import UnreadableError
from closurescan.imports.distributions import distributions_in
from closurescan.imports.finder import Finder
from closurescan.imports.installation import (
    Installation,
    installation_of,
    interpreter_in,
    site_folders,
    version_in,
)
from closurescan.loader.launch.environment import Environment
from closurescan.loader.launch.programs import Launch, follow
from closurescan.model.loading import Failure, Kind, Load, Via
from closurescan.model.packages import ScanOptions
from closurescan.model.paths import StorePath


class PythonSetup:
    """The Python in which a package is imported, and its modules."""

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
        self.distributions_in = cache(partial(distributions_in, view))
        self.importers: dict[str, str] = {}  # the public module that a run saw load each file
        self._view = view

    @cached_property
    def folders(self) -> list[str]:
        """sys.path, less the folder that holds the others."""
        return [f for f in self.installation.path if f not in self.installation.stdlib[:1]]

    @cached_property
    def libraries(self) -> dict[str, ElfFacts]:
        """Every shared object on sys.path."""
        libraries = {}
        for folder in self.folders:
            for path, binary in self._view.binaries_under(folder):
                if isinstance(binary, ElfFacts) and binary.is_library:
                    libraries[path] = binary
        return libraries

    def site_of(self, file: str) -> str | None:
        return max((f for f in self.folders if file.startswith(f"{f}/")), key=len, default=None)

    def module_of(self, file: str) -> str | None:
        site = self.site_of(file)
        return self.finder.module_of(file, site) if site else None

    def for_other_python(self, module: str) -> Failure | None:
        """Explain an absent module, if a file of its name is an extension for another Python."""
        parent, _, name = module.rpartition(".")
        locations = self.installation.path
        if parent:
            spec = self.finder.resolve(parent, locations)
            if spec is None or spec.locations is None:
                return None
            locations = spec.locations
        found = self.finder.for_other_python(name, locations)
        if found is None:
            return None
        file, version = found
        injection = None
        for entry in self.launch.env.values.get("PYTHONPATH", "").split(":"):
            if entry and file.startswith(f"{entry.rstrip('/')}/"):
                injection = Load(name, file, None, Via.PYTHONPATH, entry)
                break
        ours = ".".join(map(str, self.installation.version))
        detail = f"it is built for Python {version}, and this is Python {ours}"
        return Failure(Kind.OTHER_PYTHON, file, detail=detail, injection=injection)

    def public_name(self, extension: str) -> str:
        """Name a module of the standard library as people import it: `ssl`, and not `_ssl`."""
        name = os.path.basename(extension).partition(".")[0]
        if self.finder.find(name.lstrip("_"), self.installation.stdlib):
            return name.lstrip("_")
        return name

    def imports_reaching(self, file: str) -> list[str]:
        """Modules whose import may load a file, from the one that people know to its own."""
        site = self.site_of(file)
        if site is None:
            return []
        if site in self.installation.stdlib:
            return [self.public_name(file)]
        if module := self.module_of(file):
            parts = module.split(".")
        else:
            parts = os.path.dirname(file).removeprefix(site).replace(".libs", "").split("/")[1:]
        public = [*parts[:1], *takewhile(lambda part: not part.startswith("_"), parts[1:])]
        importer = self.importers.get(file, "")
        names = [".".join(parts[:1]), ".".join(public), importer, ".".join(parts)]
        return [name for name in dict.fromkeys(names) if re.fullmatch(r"[^\W\d][\w.]*", name)]


def python_for(files: PackageFiles, options: ScanOptions, env: Environment) -> PythonSetup | None:
    """None if the package has no modules."""
    view, package = files.view, files.package
    own_sites = _sites_in(view, files.roots)
    if own_sites or options.imports:
        for root in files.roots:
            if program := interpreter_in(view, root):
                launch = follow(view, program, env)
                return PythonSetup(view, launch, installation_of(view, launch), own_sites)
    if any(view.is_file(f"{root}/pyvenv.cfg") for root in files.roots):
        raise UnreadableError("the Python of this virtual environment no longer exists")
    if not any(map(StorePath.containing, package.outputs)):
        sites = own_sites or [root for root in files.roots if _is_site(view, root, options)]
        if not sites:
            return None
        return _borrowed_python(files, sites, options, env)
    if not (own_sites or package.import_checks or options.imports or not files.built):
        return None
    return _assembled_python(files, own_sites, options, env)


def _assembled_python(
    files: PackageFiles, own_sites: list[str], options: ScanOptions, env: Environment
) -> PythonSetup | None:
    """Put a store package together with what it propagates, as `withPackages` would."""
    view, package = files.view, files.package
    listed = (*files.roots, package.dev_output, *package.inputs)
    roots = list(dict.fromkeys(filter(None, listed)))
    if not package.rehearsal:  # Earlier outputs name the dependencies that they had then.
        roots = _with_propagated(view, roots)
    if not files.built:
        roots = _with_propagated(view, [*roots, *package.test_inputs])
    elif files.is_bare_store_path:
        roots = list(dict.fromkeys([*roots, *view.roots]))
    version = next(map(version_in, own_sites), ())
    # A library may keep its import checks when it is built without Python. A Python that merely
    # lies in its closure is then not one to import it with.
    candidates = list(roots)
    if own_sites or options.imports or not files.built:
        candidates += view.roots
    program = options.python or _interpreter_among(view, package.interpreter, candidates, version)
    if program is None:
        if not files.built or not (own_sites or options.imports):
            return None
        raise UnreadableError("its closure has no Python to import it with: name one with --python")
    launch = follow(view, program, env)
    version = version or installation_of(view, launch).version
    sites = _sites_in(view, roots, version)
    return PythonSetup(view, launch, installation_of(view, launch, sites), own_sites)


def _sites_in(view: View, roots: Iterable[str], version: Sequence[int] = ()) -> list[str]:
    sites = []
    for root in roots:
        sites += site_folders(view, root, version)
    return sites


def _is_site(view: View, folder: str, options: ScanOptions) -> bool:
    named_so = folder.endswith((".whl", "/site-packages", "/dist-packages"))
    installed_in = any(name.endswith(".dist-info") for name in view.names_in(folder))
    asked = bool(options.imports or options.python)
    return view.is_folder(folder) and (named_so or installed_in or asked)


def _borrowed_python(
    files: PackageFiles, sites: list[str], options: ScanOptions, env: Environment
) -> PythonSetup:
    """A wheel or a folder brings no interpreter: use the one named, or our own."""
    view = files.view
    launch = follow(view, options.python or os.path.realpath(sys.executable), env)
    installation = installation_of(view, launch, sites, isolated=options.python is None)
    program = view.facts(launch.program or "")
    if program and files.libraries and all(f.abi != program.abi for f in files.libraries.values()):
        raise UnreadableError(
            "it is for another kind of processor than this Python: try portability"
        )
    tags = (re.search(r"\.cpython-(\d)(\d+)", path) for path in files.binaries)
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
    for root in dict.fromkeys(roots):
        if program := interpreter_in(view, root):
            its_version = installation_of(view, follow(view, program, Environment())).version
            if not version or its_version in (version, ()):
                return program
    return None
