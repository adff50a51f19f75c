"""Modules that load alone, and fail after another.

Pairs are never enumerated. Each shared object is loaded once by itself, to see which copy of a
contested library it brings, and once after each other copy. Only the modules behind what then
fails are traced, since a package may well load a good copy before it gets that far. Two traces are
played one after the other, and only a pair that fails so is imported together.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from closurescan.loader.process import Process
from closurescan.model.findings import Verdict
from closurescan.model.loading import Dlopen, Failure, Kind
from closurescan.model.paths import owner_of, short
from closurescan.model.results import ReasonKind
from closurescan.scanner.analysis.context import VERSIONS_ONLY, LiveProcess, ScanContext
from closurescan.scanner.analysis.evidence import Evidence, Reproducer
from closurescan.scanner.analysis.observer import Observation, Observer, import_steps

_CLASH_KINDS = (Kind.MISSING_VERSION, Kind.MISSING_SYMBOL, Kind.STATIC_TLS)
_LIKELIEST = 2

CopyId = tuple[str, str]  # a soname, and the real path of one copy of it
Victims = dict[str, Failure]  # the files of one package that fail to open, and how


class _Contest(NamedTuple):
    """One copy of a library, what brings it, and what fails with it."""

    copy: CopyId
    bringers: list[str]
    victims: list[Victims]


class ClashFinder:
    """Looks for modules that work alone, and fail after another."""

    def __init__(self, context: ScanContext, observer: Observer) -> None:
        self._context = context
        self._observer = observer
        self._python = observer.python
        self._base = observer.process.fork(VERSIONS_ONLY)

    def start_runs(self, own_imports: tuple[str, ...]) -> None:
        """Use the time of the package's own import to start the likeliest pairs."""
        victims = [failures for contest in self._contests for failures in contest.victims]
        for failures in victims[:_LIKELIEST]:
            modules = self._modules_reaching(list(failures))[:_LIKELIEST]
            self._observer.expect(map(import_steps, modules))
            for module in modules:
                alone = self._observe(module)
                if alone.works and not failures.keys().isdisjoint(alone.session.process.by_name):
                    self._observer.expect([import_steps(*own_imports, module)])
                    break

    def find(self) -> None:
        for copy, bringers, victims in self._contests:
            if first := self._bringer(copy, bringers, victims):
                self._start_pairs(first, victims, copy[1])
                for failures in victims:
                    self._confirm(first, failures, copy[1])

    def _start_pairs(self, first: LiveProcess, victims: list[Victims], provider: str) -> None:
        """One old copy can have hundreds of victims. Runs that start together share a sandbox."""
        modules = []
        for failures in victims:
            modules += self._modules_reaching(list(failures))[:1]
        self._observer.expect(map(import_steps, modules))
        pairs = []
        for module in modules:
            alone = self._observe(module)
            if alone.works and self._failure_after(first, alone, provider):
                pairs.append(_followed_by(first.steps, module).python_steps)
        self._observer.expect(pairs)

    def workaround(self, failure: Failure, modules: tuple[str, ...]) -> tuple[str, ...] | None:
        """An order of imports under which the failure does not happen."""
        for module in self._python.imports_reaching(failure.required_by):
            alone, order = self._observe(module), tuple(dict.fromkeys((module, *modules)))
            if not alone.works:
                continue
            names = alone.session.process.by_name
            holds_a_copy = failure.soname in names or failure.required_by in names
            if holds_a_copy and self._observe(*order).works:
                return order
        return None

    @cached_property
    def _contests(self) -> list[_Contest]:
        """List the copies that do harm. Only those are worth the import of what brings them."""
        brought, contests = self._copies_brought(), []
        for (soname, real_path), bringers in brought.items():
            candidates = []
            for (other_soname, other_path), files in brought.items():
                if other_soname == soname and other_path != real_path:
                    candidates += files
            if victims := self._victims(self._process_with(bringers[0]), candidates, real_path):
                contests.append(_Contest((soname, real_path), bringers, victims))
        return contests + self._contests_for_static_tls()

    def _contests_for_static_tls(self) -> list[_Contest]:
        """List the libraries that take so much static TLS that a later one does not fit."""
        room, view = self._base.tls_room, self._context.view
        known = {mapped.entry.path for mapped in self._base.objects}
        libraries = {p: f for p, f in self._context.linkage.files.items() if p not in known}
        if room is None or room.surely_holds(f for f in libraries.values() if f.is_library):
            return []
        users = {}  # with whether each cannot do without
        for path, facts in libraries.items():
            if not (facts.is_library and facts.tls_bytes):
                continue
            is_small = facts.tls_bytes <= room.optional
            if facts.demands_static_tls or (is_small and view.symbols(path).tls_uses):
                users[path] = facts.demands_static_tls

        brought: dict[CopyId, list[str]] = defaultdict(list)
        for file in filter(self._context.linkage.may_bring((), users), self._python.libraries):
            for mapped in self._process_with(file).objects:
                if mapped.entry.path in users:
                    brought[mapped.load.name, mapped.entry.path].append(file)
        demanding: dict[str, None] = {}
        for (_, path), files in brought.items():
            if users[path]:
                demanding |= dict.fromkeys(files)
        contests = []
        for copy, files in brought.items():
            if victims := self._victims(self._process_with(files[0]), list(demanding), copy[1]):
                contests.append(_Contest(copy, files, victims))
        return contests

    def _copies_brought(self) -> dict[CopyId, list[str]]:
        duplicated = self._context.linkage.duplicated
        contested = [soname for soname in duplicated if soname not in self._base.by_name]
        brought: dict[CopyId, list[str]] = defaultdict(list)
        if not contested:
            return brought
        may_bring = self._context.linkage.may_bring(contested)
        for file in filter(may_bring, self._python.libraries):
            by_name = self._process_with(file).by_name
            for soname in filter(by_name.__contains__, contested):
                brought[soname, by_name[soname].entry.path].append(file)
        return brought

    def _process_with(self, file: str) -> Process:
        process = self._base.fork(VERSIONS_ONLY._replace(binds=False))
        process.dlopen(Dlopen(file))
        return process

    def _victims(self, process: Process, files: list[str], provider: str) -> list[Victims]:
        by_package: dict[str, Victims] = defaultdict(dict)
        for file in files:
            for failure in process.fork(VERSIONS_ONLY).dlopen(Dlopen(file))[:1]:
                if self._is_caused_by(failure, provider):
                    by_package[self._owner(failure.required_by)][file] = failure
        judged = self._context.files.package.judged
        return [victims for owner, victims in by_package.items() if owner not in judged]

    def _bringer(
        self, copy: CopyId, files: list[str], victims: list[Victims]
    ) -> LiveProcess | None:
        """A process that holds the copy: the package's own, or else the shortest import."""
        for host in self._context.processes:
            loaded = host.session.process.by_name
            is_too_late = all(file in loaded for each in victims for file in each)
            if host.steps.imports and host.session.holds(*copy) and not is_too_late:
                return self._with_steps_to(copy, host)
        by_owner = defaultdict(list)
        for file in files:
            by_owner[self._owner(file)].append(file)
        for owned in by_owner.values():
            settled: set[str] = set()
            for module, alone in self._imports_reaching(owned, settled):
                if alone.session.holds(*copy):
                    return LiveProcess(alone.session, self._observer.importing(module))
                if copy[0] in alone.session.process.by_name:
                    settled.add(module)  # It brings another copy, before any module inside it.
        return None

    def _with_steps_to(self, copy: CopyId, host: LiveProcess) -> LiveProcess:
        """A file that was only opened on trial needs a step of its own."""
        opening = host.session.opening_of(host.session.process.by_name[copy[0]].load)
        if opening is None or not opening.is_speculative:
            return host
        if module := self._python.module_of(opening.request.file):
            steps = replace(host.steps, imports=(*(host.steps.imports or ()), module))
        else:
            steps = replace(host.steps, dlopens=(opening.request.file,))
        return LiveProcess(host.session, steps)

    def _confirm(self, first: LiveProcess, failures: Victims, provider: str) -> None:
        victims = tuple(dict.fromkeys(failure.required_by for failure in failures.values()))
        for module, alone in self._imports_reaching(list(failures), set()):
            predicted = self._failure_after(first, alone, provider)
            if predicted is None:
                continue
            steps = _followed_by(first.steps, module)
            pair = self._observer.observe(steps.python_steps)
            is_shown = pair.failure is not None and self._is_caused_by(pair.failure, provider)
            # Code may survive the failure, or another library may fail first and be told of apart.
            if pair.works or (pair.failure and pair.failure.provider and not is_shown):
                continue
            workaround = _reversed_order(module, alone, first)
            evidence = Evidence(predicted, Verdict.AT_RISK, steps, workaround=workaround)
            if pair.failure and is_shown:
                evidence.failure = pair.failure
                evidence.confirmed, evidence.error = pair.confirmed, pair.error
            if self._owner(evidence.failure.required_by) == self._owner(victims[0]):
                evidence.also_affects = victims
            guess = pair.trace.ending.guess
            if first.steps.dlopens:
                guess = f"its code opening {short(first.steps.dlopens[0])}"
            if guess:
                evidence.uncertain = f"the order depends on {guess}"
            self._context.evidence.append(evidence)
            return

    def _failure_after(
        self, first: LiveProcess, alone: Observation, provider: str
    ) -> Failure | None:
        session = first.session.fork(VERSIONS_ONLY)
        for opening in alone.trace.openings:
            if not opening.loaded:
                continue
            failure = session.open(opening)
            if failure and self._is_caused_by(failure, provider):
                return failure
        return None

    def _imports_reaching(
        self, files: list[str], settled: set[str]
    ) -> Iterator[tuple[str, Observation]]:
        """Yield each module that may load one of the files, and that works alone.

        Python imports a package before its modules, so those of a `settled` one are passed over.
        """
        for module in self._modules_reaching(files):
            if any(module.startswith(f"{package}.") for package in settled):
                continue
            alone = self._observe(module)
            if alone.works:
                yield module, alone
                continue
            settled.add(module)
            if alone.doubt and alone.doubt.kind is ReasonKind.DID_NOT_FINISH:
                self._context.undecided(
                    f"in the search for another order, import {module}", alone.doubt
                )

    def _modules_reaching(self, files: list[str]) -> list[str]:
        chains = [self._python.imports_reaching(file) for file in files]
        # Whole packages first, since those are what people import.
        ranked = [chain[0] for chain in chains if chain] + [m for chain in chains for m in chain]
        return list(dict.fromkeys(ranked))

    def _observe(self, *modules: str) -> Observation:
        return self._observer.observe(import_steps(*modules))

    def _is_caused_by(self, failure: Failure, provider: str) -> bool:
        if failure.kind not in _CLASH_KINDS or failure.provider is None:
            return False
        return self._context.view.real_path(failure.provider.path) == provider

    def _owner(self, file: str) -> str:
        return owner_of(self._context.view.real_path(file))


def _followed_by(steps: Reproducer, module: str) -> Reproducer:
    if steps.dlopens:
        return replace(steps, then_imports=(module,))
    return replace(steps, imports=(*(steps.imports or ()), module))


def _reversed_order(module: str, alone: Observation, first: LiveProcess) -> tuple[str, ...] | None:
    """The victim first, if all that the other loaded can still be loaded after it."""
    before = first.steps.imports or ()
    process = alone.session.process.fork(VERSIONS_ONLY)
    if module in before or any(process.dlopen(each.request) for each in first.session.openings):
        return None
    return (module, *before)
