"""Imports every public module of a package in one process, and judges those that fail."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from closurescan.imports.setup import PythonSetup
from closurescan.model.loading import Failure, Kind
from closurescan.model.parts import Part
from closurescan.model.results import ReasonKind
from closurescan.model.traces import Ending, ImportTrace, Outcome
from closurescan.scanner.analysis.context import ScanContext
from closurescan.scanner.analysis.observer import Observation, Observer, import_steps
from closurescan.scanner.analysis.promises import excuse_for

_NOT_PUBLIC = frozenset(
    """bench benchmark benchmarks conftest demo demos doc docs example examples selftest setup test
    testdata testing tests testsuite unittests""".split()  # noqa: SIM905
)


def public_submodules(python: PythonSetup, package: str) -> Iterator[str]:
    if spec := python.finder.resolve(package, tuple(python.own_sites)):
        yield from _public_modules_in(python, package, spec.locations or ())


def _public_modules_in(python: PythonSetup, package: str, folders: Sequence[str]) -> Iterator[str]:
    for folder in folders:
        for name, spec in python.finder.modules_in(folder):
            # A folder without __init__.py is as often one of scripts or of templates.
            if not _is_public(name) or spec.file is None:
                continue
            yield f"{package}.{name}"
            below = [each for each in spec.locations or () if not python.finder.is_loop(each)]
            yield from _public_modules_in(python, f"{package}.{name}", below)


def _is_public(name: str) -> bool:
    name = name.lower()
    is_test = name.startswith("test_") or name.endswith(("_test", "_tests"))
    return not (name.startswith("_") or name in _NOT_PUBLIC or is_test)


def _fails_to_shut_down(trace: ImportTrace) -> bool:
    is_abnormal = trace.ending.outcome in (Outcome.CRASHED, Outcome.EXITED)
    return is_abnormal and bool(trace.attempts) and trace.attempts[-1].ending != trace.ending


class Survey:
    """Tries modules after one of the package's own imports."""

    def __init__(self, context: ScanContext, observer: Observer, first: Sequence[str]) -> None:
        self._context = context
        self._observer = observer
        self._first = first
        self._counted: set[Failure] = set()

    def run(self, modules: list[str]) -> None:
        """A module that ends the process costs only itself: the rest get a new one."""
        while modules:
            trace = self._observer.survey(import_steps(*self._first), modules)
            if trace is None:
                return
            if _fails_to_shut_down(trace):
                self._narrow_down(modules)
                return
            failed = [attempt for attempt in trace.attempts if attempt.ending]
            reached = modules
            if trace.attempts and trace.attempts[-1].ending == trace.ending:
                reached = modules[: modules.index(trace.attempts[-1].module) + 1]
            elif not trace.attempts and trace.ending.outcome is not Outcome.WORKED:
                self._context.cannot_tell(f"its submodules were not imported: {trace.ending.words}")
                return
            inside_failed = tuple(f"{attempt.module}." for attempt in failed)
            imported = (name for name in reached if not f"{name}.".startswith(inside_failed))
            self._context.tally.modules.update(imported)
            self._take_in(trace)
            modules = [m for m in modules[len(reached) :] if not m.startswith(inside_failed)]

    def _take_in(self, trace: ImportTrace) -> None:
        ends = [*(attempt.first_opening for attempt in trace.attempts[1:]), len(trace.openings)]
        for attempt, end in zip(trace.attempts, ends, strict=False):
            if attempt.ending:
                so_far = replace(trace, openings=trace.openings[:end], ending=attempt.ending)
                seen = self._observer.explained(so_far, since=attempt.first_opening)
                self._judge(attempt.module, seen)
                continue
            for opening in trace.openings[attempt.first_opening : end]:
                self._observer.python.importers.setdefault(opening.request.file, attempt.module)

    def _narrow_down(self, modules: list[str]) -> None:
        """Halve the modules until one is left after which Python does not shut down cleanly."""
        if len(modules) == 1:
            alone = import_steps(*self._imports_for(modules[0]))
            self._judge(modules[0], self._observer.observe(alone))
            return
        half = len(modules) // 2
        self.run(modules[:half])
        self.run(modules[half:])

    def _judge(self, module: str, seen: Observation) -> None:
        context = self._context
        was_working = module in context.files.package.must_work
        excuse = self._excuse(module, seen)
        if excuse and not was_working:
            context.tally.excuse_module(module, excuse)
            return
        if seen.failure in self._counted:
            return

        # What came before it in that process may be to blame.
        steps = self._observer.importing(*self._imports_for(module))
        alone = self._observer.make_sure(steps.python_steps)
        if alone.is_clear:
            context.tally.modules.add(module)
            return
        excuse = self._excuse(module, alone)
        is_flaky = alone.doubt is not None and alone.doubt.kind is ReasonKind.FLAKY
        if excuse and (is_flaky or not was_working):
            context.tally.excuse_module(module, excuse)
            return
        if alone.failure is None:
            alone = self._as_failure(module, alone)
        context.count(steps, alone, Part.SUBMODULE, was_working=excuse is not None)
        self._counted.update(filter(None, [seen.failure]))

    def _imports_for(self, module: str) -> tuple[str, ...]:
        """Importing a module imports its packages, so those need not be named."""
        top = module.partition(".")[0]
        others = [name for name in self._first if name.partition(".")[0] != top]
        return (*others, module)

    def _excuse(self, module: str, seen: Observation) -> str | None:
        if seen.doubt:
            return seen.doubt.text
        return excuse_for(self._context, Part.SUBMODULE, seen, module)

    def _as_failure(self, module: str, seen: Observation) -> Observation:
        """A module that used to work and now hangs or exits has no error to go by."""
        python = self._observer.python
        spec = python.finder.resolve(module, tuple(python.own_sites))
        file = (spec and spec.file) or self._context.files.main_root
        words = f"it {seen.doubt.text}" if seen.doubt else seen.trace.ending.words
        failure = Failure(Kind.IMPORT_ERROR, file, detail=words)
        ending = Ending(Outcome.FAILED, words, failure=failure)
        return Observation(replace(seen.trace, ending=ending), seen.start)
