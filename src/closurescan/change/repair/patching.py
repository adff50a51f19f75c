"""Finds a patch to the user's tree that cures a package, by trying amendments on copies."""

import os
from collections.abc import Sequence
from contextlib import suppress

from closurescan.change.repair.amendments import adding, amendments_at
from closurescan.change.repair.overlays import can_keep_compiler
from closurescan.change.repair.patch import Amendment, amended, diff_of, root_of
from closurescan.change.repair.search import Search
from closurescan.errors import ClosurescanError
from closurescan.model.changes import Unfixed
from closurescan.model.findings import Finding
from closurescan.model.forecasts import ForecastCause
from closurescan.model.packages import Role
from closurescan.model.paths import Position, lies_in, name_of, short_position
from closurescan.model.progress import Progress
from closurescan.model.runs import attribute_of
from closurescan.nix.command import Nix
from closurescan.nix.edited import EditedTree
from closurescan.nix.evaluate import evaluate_package
from closurescan.nix.installable import (
    Installable,
    evaluation_flags,
    file_expression,
    split_attribute,
)
from closurescan.nix.syntax import NixFile
from closurescan.scanner.scanner import Scanner


class Patcher:
    """Tries amendments on copies of a tree, and keeps those that cure."""

    def __init__(
        self,
        nix: Nix,
        scanner: Scanner,
        source: Installable,
        causes: Sequence[ForecastCause],
        folder: str,
    ) -> None:
        self._nix = nix
        self._scanner = scanner
        self._source = source
        self._tree = EditedTree(source, nix.options, folder)
        self._search = Search(nix, scanner.forecaster, self._target_with, causes)

    @property
    def patched(self) -> Installable | None:
        return self._target_with(self._search.kept) if self._search.kept else None

    def diff(self) -> tuple[str, str]:
        """Return the patch, and the folder in which it applies."""
        files = amended(self._search.kept)
        root = root_of(files, self._source_folder())
        return diff_of(files, root), root

    def diff_within(self, root: str) -> str | None:
        """Return the patch, if there is one and it changes no file outside the folder."""
        files = amended(self._search.kept)
        if files and all(lies_in(file.path, [root]) for file in files):
            return diff_of(files, root)
        return None

    def cure_pin(self, cause: ForecastCause, progress: Progress) -> None:
        if site := self._scanner.forecaster.locator.site_of(cause):
            progress.stage(f"trying changes to {short_position(site.position)}")
            uses_cuda = self._scanner.forecaster.uses_cuda(cause.derivation)
            amendments = amendments_at(
                site, keeps_compiler=can_keep_compiler(cause), uses_cuda=uses_cuda
            )
            self._search.cure(cause, amendments)

    def cure_pins(self, progress: Progress) -> list[Unfixed]:
        for cause in self._search.causes:
            self.cure_pin(cause, progress)
        return self._search.unfixed(_why_not)

    def add_dependency(self, finding: Finding) -> str | None:
        """Return the attribute that was added, if the package then has it among its dependencies."""
        provider = self._scanner.providers.provider_for(finding, self._source)
        path, line = Position.parse(finding.blame.cause_position)
        # A host would make a cycle or take the users' choice away, and a dependency is there.
        if provider is None or provider.role in (Role.HOST, Role.DEPENDENCY) or line is None:
            return None
        attribute = split_attribute(attribute_of(provider.attribute))
        with suppress(OSError, ClosurescanError):
            wanted = evaluate_package(self._nix, self._source.at(*attribute))[1].name
            amendment = adding(attribute[-1], NixFile(path), line)
            if amendment is None:
                return None
            tried = self._search.evaluated(amendment)
            if tried and wanted in map(name_of, tried.package.dependencies):
                self._search.kept.append(amendment)
                return provider.attribute
        return None

    def _target_with(self, amendments: list[Amendment]) -> Installable:
        return self._tree.with_files(amended(amendments)).at(*self._source.attribute)

    def _source_folder(self) -> str | None:
        if self._source.file is None:
            return None
        flags = ("--raw", "--impure", *evaluation_flags(self._nix.options))
        expression = f"toString ({file_expression(self._source.file)})"
        path = self._nix.run("nix", "eval", *flags, "--expr", expression)
        return path if os.path.isdir(path) else os.path.dirname(path)


def _why_not(cause: ForecastCause) -> str:
    return "no edit of its pin is proven" if cause.pin else "no line was found that pins it"
