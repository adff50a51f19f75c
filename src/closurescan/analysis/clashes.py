"""Modules that load alone, and fail after another.

Pairs are never tried. Each shared object is loaded once by itself, to see which copy of a
contested library it brings, and once after each other copy. Only what then fails is played
through as real imports, since a package may well load a good copy before it gets that far.
"""

from collections import defaultdict
from dataclasses import replace
from functools import cache

from closurescan.analysis.context import VERSIONS_ONLY, LiveProcess, ScanContext
from closurescan.analysis.evidence import Evidence
from closurescan.imports.process import SimulatedProcess
from closurescan.imports.setup import PythonSetup
from closurescan.loader.process import Process
from closurescan.model.loading import Dlopen, Failure, Kind
from closurescan.model.paths import owner_of, short
from closurescan.model.results import Verdict

_CLASH_KINDS = (Kind.MISSING_VERSION, Kind.MISSING_SYMBOL)
_TRIES_PER_PACKAGE = 12

CopyId = tuple[str, str]  # a soname, and the real path of one copy of it


class ClashFinder:
    def __init__(self, context: ScanContext, python: PythonSetup, bare: LiveProcess) -> None:
        self._context = context
        self._python = python
        self._bare = bare
        self._base = bare.session.process.fork(VERSIONS_ONLY)
        self._after_import = cache(self._import_alone)

    def find(self) -> None:
        brought = self._copies_brought()
        for (soname, real_path), bringers in brought.items():
            others = (files for (s, r), files in brought.items() if s == soname and r != real_path)
            candidates = [file for files in others for file in files]
            victims = self._victims(self._with(bringers[0]), candidates, real_path)
            # Only a copy that does harm is worth the import of those that bring it.
            if victims and (first := self._bringer((soname, real_path), bringers)):
                for failures in victims.values():
                    self._confirm(first, failures, real_path)

    def workaround(self, failure: Failure, modules: tuple[str, ...]) -> tuple[str, ...] | None:
        """An order of imports under which the failure does not happen."""
        for module in self._python.imports_reaching(failure.required_by):
            session = self._after_import(module)
            holds_a_copy = session and failure.soname in session.process.by_name
            if session and holds_a_copy and not session.fork().import_all(modules):
                return tuple(dict.fromkeys((module, *modules)))
        return None

    def _copies_brought(self) -> dict[CopyId, list[str]]:
        duplicated = self._context.linkage.duplicated
        contested = [soname for soname in duplicated if soname not in self._base.by_name]
        brought: dict[CopyId, list[str]] = defaultdict(list)
        for file in self._python.libraries if contested else ():
            is_involved = any(map(self._base.would_map(file).__contains__, contested))
            by_name = self._with(file).by_name if is_involved else {}
            for soname in filter(by_name.__contains__, contested):
                brought[soname, by_name[soname].entry.path].append(file)
        return brought

    def _with(self, file: str) -> Process:
        process = self._base.fork()
        process.dlopen(Dlopen(file))
        return process

    def _victims(
        self, process: Process, files: list[str], provider: str
    ) -> dict[str, dict[str, Failure]]:
        """By the package that suffers: each file that fails to open, and how."""
        victims: dict[str, dict[str, Failure]] = defaultdict(dict)
        for file in files:
            for failure in process.fork().dlopen(Dlopen(file))[:1]:
                if self._is_caused_by(failure, provider):
                    victims[self._owner(failure.required_by)][file] = failure
        return victims

    def _bringer(self, copy: CopyId, files: list[str]) -> LiveProcess | None:
        """A process that holds the copy: the package's own, or else the shortest import."""
        for host in self._context.processes:
            if host.steps.imports and host.session.holds(*copy):
                opening = host.session.opening_of(host.session.process.by_name[copy[0]].load)
                if opening is None or not opening.is_speculative:
                    return host
                file = opening.request.file
                if module := self._python.module_of(file):
                    steps = replace(host.steps, imports=(*host.steps.imports, module))
                else:
                    steps = replace(host.steps, dlopens=(file,))
                return LiveProcess(host.session, steps)
        by_owner = defaultdict(list)
        for file in files:
            by_owner[self._owner(file)].append(file)
        for owned in by_owner.values():
            for module in self._modules_reaching(owned):
                session = self._after_import(module)
                if session and session.holds(*copy):
                    return LiveProcess(session, replace(self._bare.steps, imports=(module,)))
        return None

    def _confirm(self, first: LiveProcess, failures: dict[str, Failure], provider: str) -> None:
        victims = tuple(dict.fromkeys(failure.required_by for failure in failures.values()))
        before = first.steps.imports or ()
        for module in self._modules_reaching(list(failures)):
            session = first.session.fork()
            failure = session.import_all([module])
            if failure and self._is_caused_by(failure, provider) and self._after_import(module):
                guess = session.guess_behind(failure)
                if first.steps.dlopens:
                    steps = replace(first.steps, then_imports=(module,))
                    guess = f"its code opening {short(first.steps.dlopens[0])}"
                else:
                    steps = replace(first.steps, imports=(*before, module))
                is_same_package = self._owner(failure.required_by) == self._owner(victims[0])
                evidence = Evidence(
                    failure,
                    Verdict.AT_RISK,
                    steps,
                    uncertain=guess and f"the order depends on {guess}",
                    also_affects=victims if is_same_package else (),
                    workaround=self._reversed_order(module, first, before),
                )
                self._context.evidence.append(evidence)
                return

    def _reversed_order(
        self, module: str, first: LiveProcess, before: tuple[str, ...]
    ) -> tuple[str, ...] | None:
        """The victim first, if all that the other loaded can still be loaded after it."""
        session = self._after_import(module)
        if session is None or module in before:
            return None
        process = session.process.fork(VERSIONS_ONLY)
        if any(process.dlopen(opening.request) for opening in first.session.openings):
            return None
        return (module, *before)

    def _import_alone(self, module: str) -> SimulatedProcess | None:
        session = self._bare.session.fork()
        return None if session.import_all([module]) else session

    def _modules_reaching(self, files: list[str]) -> list[str]:
        chains = [self._python.imports_reaching(file) for file in files]
        # Whole packages first, since those are what people import.
        ranked = [chain[0] for chain in chains if chain] + [m for chain in chains for m in chain]
        return list(dict.fromkeys(ranked))[:_TRIES_PER_PACKAGE]

    def _is_caused_by(self, failure: Failure, provider: str) -> bool:
        if failure.kind not in _CLASH_KINDS or failure.provider is None:
            return False
        return self._context.view.real_path(failure.provider.path) == provider

    def _owner(self, file: str) -> str:
        return owner_of(self._context.view.real_path(file))
