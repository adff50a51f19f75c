"""The Python in which a package's modules would be imported."""

import os
import re
from collections.abc import Sequence
from functools import cached_property

from closurescan.closure.elf.facts import ElfFacts
from closurescan.closure.store.view import View
from closurescan.imports.distributions import Distribution, distributions_in
from closurescan.imports.finder import Finder
from closurescan.imports.installation import Installation
from closurescan.loader.launch.programs import Launch
from closurescan.model.loading import Failure, Kind, Load, Via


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
        self.importers: dict[str, str] = {}  # the public module that a run saw load each file
        self._view = view
        self._distributions: dict[str, list[Distribution]] = {}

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

    def distributions_in(self, site: str) -> list[Distribution]:
        if site not in self._distributions:
            self._distributions[site] = distributions_in(self._view, site)
        return self._distributions[site]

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
            locations = (spec and spec.locations) or ()
        found = self.finder.for_other_python(name, locations)
        if found is None:
            return None
        file, version = found
        injection = None
        for entry in self.launch.env.values.get("PYTHONPATH", "").split(":"):
            if entry and file.startswith(f"{entry.rstrip('/')}/"):
                injection = injection or Load(name, file, None, Via.PYTHONPATH, entry)
        ours = ".".join(map(str, self.installation.version))
        detail = f"it is built for Python {version}, and this is Python {ours}"
        return Failure(Kind.OTHER_PYTHON, file, detail=detail, injection=injection)

    def public_name(self, extension: str) -> str:
        """Name a module of the standard library as people import it: `ssl`, and not `_ssl`."""
        name = os.path.basename(extension).partition(".")[0]
        is_wrapped = self.finder.find(name.lstrip("_"), self.installation.stdlib)
        return name.lstrip("_") if is_wrapped else name

    def imports_reaching(self, file: str) -> list[str]:
        """Modules whose import may load a file, from the one that people know to its own."""
        site = self.site_of(file)
        if site is None:
            return []
        if site in self.installation.stdlib:
            return [self.public_name(file)]
        module = self.module_of(file)
        folders = os.path.dirname(file).removeprefix(site).replace(".libs", "").split("/")[1:]
        parts = module.split(".") if module else folders
        public = next((n for n, part in enumerate(parts) if n and part[:1] == "_"), len(parts))
        names = [".".join(parts[:length]) for length in (1, public, len(parts))]
        names.insert(2, self.importers.get(file, ""))
        return [name for name in dict.fromkeys(names) if re.fullmatch(r"[^\W\d][\w.]*", name)]
