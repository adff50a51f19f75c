"""Finds the package that has a missing module, also where that is only in a binary cache."""

from collections.abc import Sequence

from closurescan import limits
from closurescan.closure.closures import Closures
from closurescan.errors import UnreadableError
from closurescan.imports.finder import Finder
from closurescan.imports.installation import site_folders
from closurescan.model.findings import Finding
from closurescan.model.loading import Kind
from closurescan.model.packages import ModuleProvider
from closurescan.model.paths import StorePath
from closurescan.nix.definitions import Definitions
from closurescan.nix.installable import Installable
from closurescan.scanner.jobs import store_for


class Providers:
    """Finds the attribute of a set that would supply a missing module."""

    def __init__(self, definitions: Definitions, closures: Closures) -> None:
        self._definitions = definitions
        self._closures = closures

    def provider_for(self, finding: Finding, package: Installable) -> ModuleProvider | None:
        """Find the package that was forgotten. Only code in the store can have forgotten one."""
        failure, user = finding.failure, finding.blame.cause or ""
        is_imported = failure.kind is Kind.MISSING_MODULE and failure.required_by != user
        if not is_imported or failure.clues.fault or not StorePath.containing(user):
            return None
        return self.provider_of(failure.soname or "", user, package)

    def provider_of(self, module: str, user: str, package: Installable) -> ModuleProvider | None:
        """Find the package with a module that the store path `user` lacks, in the set of `package`."""
        return self._definitions.provider_of(module, user, package, self._holder_among)

    def _holder_among(self, outputs: Sequence[str], module: str) -> str | None:
        """Find the output that has a module. The smallest come first, since each may be a download."""
        self._closures.gather(outputs)
        store = store_for(self._closures.store_config(for_other_machines=False))
        infos = filter(None, map(self._closures.infos.get, outputs))
        room = limits.PROVIDER_SEARCH_BYTES
        for info in sorted(infos, key=lambda info: info.nar_size):
            room -= info.nar_size
            if room < 0:
                break
            view = store.view([info])
            try:
                if Finder(view, ()).find(module, tuple(site_folders(view, info.path))):
                    return info.path
            except UnreadableError:
                continue
        return None
