"""Explains a real import that did not work: by a failure of the package, or by what it lacked."""

import os
import re
import sys
from collections.abc import Callable

from closurescan.diagnosis import endings
from closurescan.diagnosis.messages import LoggedError
from closurescan.diagnosis.python_errors import failure_in, looks_like_a_packages, may_follow_from
from closurescan.imports.setup import PythonSetup
from closurescan.loader.process import Process
from closurescan.loader.replay import Replay
from closurescan.loader.stubs import stubs_in
from closurescan.model.loading import Failure, Kind, Load, Via
from closurescan.model.paths import owner_of
from closurescan.model.results import Reason, ReasonKind
from closurescan.model.traces import ImportTrace, Opening, Outcome
from closurescan.running.capacity import has_memory_limit
from closurescan.runtimes.drivers import is_driver_library
from closurescan.store.package_files import PackageFiles

_LACKED_DEPENDENCY = re.compile(
    r"No module named '([\w.]+)'|No package metadata was found for (\S+)"
)
_OPENS_FOR_OTHERS = re.compile(r".*/(?:_cffi_backend|_ctypes)\.[^/]*")


class FailedRun:
    """One run that did not work, with the loads that the loader refused in it."""

    def __init__(
        self, files: PackageFiles, python: PythonSetup, process: Process, trace: ImportTrace
    ) -> None:
        self._files = files
        self._python = python
        self._session = Replay(process.fork())
        self._trace = trace
        self._ending = trace.ending
        failure = failure_in(trace.ending, self._is_a_packages)
        self._in_python = failure._replace(required_by=failure.required_by or files.main_root)
        self._file_at_fault = self._in_python.required_by
        self._refusals = self._replay()

    def explanation(self, foreseen: Callable[[], Failure | None]) -> Failure | Reason:
        """`foreseen` asks the model of Python, which can follow a failure that code has reworded."""
        ending = self._ending
        withheld = endings.withheld_from(
            ending,
            is_writable=not self._files.is_from_the_store,
            has_memory_limit=has_memory_limit(),
        )
        if withheld:
            return self._lacking(withheld)
        if found := self._load_failure() or self._stub():
            return found
        if self._in_python.kind is Kind.MISSING_MODULE:
            return self._missing_module(self._in_python.soname or "", foreseen)
        lacked = map("".join, _LACKED_DEPENDENCY.findall(ending.all_errors))
        if names := list(filter(self._files.comes_without, lacked)):
            return Reason(ReasonKind.NEEDS_MORE, self._files.words_for_lack_of(names[:1]))
        if ending.outcome is Outcome.CRASHED:
            said = endings.messages_within(ending.all_errors)
            mixed = (each.soname or "a library" for each in said if each.kind is Kind.TWO_RELEASES)
            return self._in_python._replace(other_package=next(mixed, None))
        if ending.outcome is Outcome.EXITED and ending.error == "0":
            return Reason(ReasonKind.NOT_FOLLOWED, "ends the process, with status 0")
        if (failure := foreseen()) and self._agrees_with(failure):
            return failure
        return self._hidden_load() or self._in_python._replace(other_package=self._other_package)

    def _hidden_load(self) -> Failure | None:
        """Find a library of the failing package that did not load, though `except` let that pass."""
        loaded = {each.request.file for each in self._trace.openings if each.loaded}
        for opening, failure in reversed(self._refusals):
            file = opening.request.file
            is_there = self._files.view.is_file(file) and file not in loaded
            if failure and is_there and may_follow_from(self._in_python, file):
                if is_driver_library(failure.soname or ""):
                    continue
                return failure._replace(other_package=self._other_package)
        return None

    def _stub(self) -> Failure | None:
        if re.search(r"(?i)stub", self._ending.all_errors):
            return next(stubs_in(self._session.process), None)
        return None

    @property
    def _other_package(self) -> str | None:
        """Give the package that an error names by its module, if it is one that is installed."""
        name = self._in_python.other_package
        if name is None or name.startswith("/") or name in sys.stdlib_module_names:
            return name
        for spelling in (name, name.lower(), name.lower().replace("-", "_")):
            if spec := self._python.finder.find(spelling, self._python.installation.path):
                file = spec.file or next(iter(spec.locations or ()), None)
                return owner_of(self._files.view.real_path(file)) if file else name
        return name

    def _load_failure(self) -> Failure | Reason | None:
        if self._ending.outcome is Outcome.CRASHED:
            # What it printed need not be why it crashed. But the loader dies of a truncated file.
            is_opening = self._refusals and not self._trace.openings[-1].loaded
            last = self._refusals[-1][1] if is_opening else None
            return last if last and last.kind is Kind.BAD_FILE else None
        refused = [failure for _, failure in self._refusals if failure]
        # A function that is bound only when it is called ends the process, and refuses no dlopen.
        failure = endings.fatal_failure(self._ending, [*refused, *self._session.process.deferred])
        told = endings.loader_errors_in(self._ending.all_errors)
        # The loader model sees all of this machine, so it can open what the sandbox hides.
        hidden = [opening for opening, refusal in self._refusals if refusal is None]
        absent = next((error for error in told if error.kind is Kind.MISSING_LIBRARY), None)
        soname = failure.soname if failure else absent.soname if absent else None
        if is_driver_library(os.path.basename(soname or "")) and not self._dies_of(soname or ""):
            return None
        if absent and hidden and not failure:
            return self._lacking(endings.HIDDEN_FILE)
        if failure or not told:
            return failure
        if hidden and not (told[0].symbol and told[0].provider):
            return self._as_told(told[0], hidden[-1].source or hidden[-1].request.file)
        return self._as_told(told[0], self._file_at_fault) if told[0].symbol else None

    def _dies_of(self, soname: str) -> bool:
        """Code that has looked for a driver in vain often goes on, and fails of something else."""
        return self._ending.is_on_purpose or soname in self._ending.error

    def _missing_module(
        self, name: str, foreseen: Callable[[], Failure | None]
    ) -> Failure | Reason:
        view, last = self._files.view, name.rpartition(".")[2]
        namesakes = (path for path in self._python.libraries if f"/{last}.cpython-" in path)
        failure = foreseen() if self._refusals or any(namesakes) else None
        if failure and failure.kind is not Kind.MISSING_MODULE and self._agrees_with(failure):
            return failure
        if self._files.comes_without(name):
            return Reason(ReasonKind.NEEDS_MORE, self._files.words_for_lack_of([name]))
        hidden = tuple(filter(view.is_folder, self._ending.absent_folders))
        if self._python.finder.find(name.partition(".")[0], hidden):
            return self._lacking(endings.HIDDEN_FILE)
        return self._hidden_load() or self._in_python

    def _agrees_with(self, foreseen: Failure) -> bool:
        """Whether the run shows what the model predicts, and not only fails as well."""
        if foreseen.kind is Kind.OTHER_PYTHON:
            return bool(re.search(r"(?m)^(?:ModuleNotFound|Import)Error", self._ending.all_errors))
        if foreseen.kind is Kind.MISSING_MODULE:
            return f"No module named '{foreseen.soname}'" in self._ending.all_errors
        refused = {(f.kind, f.soname) for _, f in self._refusals if f}
        searched = owner_of(foreseen.required_by) == owner_of(self._file_at_fault)
        return (foreseen.kind, foreseen.soname) in refused or (
            foreseen.required_by.endswith(".py") and searched
        )

    def _as_told(self, error: LoggedError, opened: str) -> Failure:
        """The loader model has no reason for it, so the loader's own words have to do."""
        file = error.required_by or opened
        load = Load(error.provider, error.provider, file, Via.DIRECT) if error.provider else None
        return Failure(
            error.kind, file, error.soname, error.version, error.symbol, load, error.detail
        )

    def _lacking(self, want: str) -> Reason:
        return Reason(ReasonKind.NEEDS_MORE, f"needs {want}: {self._ending.words}")

    def _replay(self) -> list[tuple[Opening, Failure | None]]:
        """List each refused dlopen, with the loader model's reason if it has one."""
        refusals = []
        for opening in self._trace.openings:
            if opening.loaded:
                self._session.admit(opening)
            else:
                refusals.append((opening, self._session.refusal_of(self._with_source(opening))))
        return refusals

    def _with_source(self, opening: Opening) -> Opening:
        """cffi does not say who calls it, so that is taken to be the code that then fails."""
        is_for_another = _OPENS_FOR_OTHERS.fullmatch(opening.request.caller or "")
        if opening.source or not is_for_another:
            return opening
        callers = filter(self._is_a_packages, (frame.file for frame in self._ending.frames))
        return opening._replace(source=next(callers, None))

    def _is_a_packages(self, file: str) -> bool:
        is_ours = looks_like_a_packages(file) and not self._python.installation.is_standard(file)
        return is_ours and file.startswith("/") and self._files.view.is_file(file)
