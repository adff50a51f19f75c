"""Explains a real import that did not work: by a failure of the package, or by what it lacked."""

import os
import re
import sys

from closurescan.closure.runtimes.releases import library_name
from closurescan.closure.runtimes.systems import is_driver_library
from closurescan.closure.store.package_files import PackageFiles
from closurescan.imports.installation import site_folders, version_in
from closurescan.imports.running.capacity import has_memory_limit
from closurescan.imports.setup import PythonSetup
from closurescan.loader.process import Process
from closurescan.loader.replay import Replay
from closurescan.loader.stubs import stubs_in
from closurescan.model.loading import Failure, Kind, Load, Via
from closurescan.model.paths import owner_of
from closurescan.model.results import Reason, ReasonKind
from closurescan.model.traces import ImportTrace, Opening, Outcome
from closurescan.scanner.diagnosis import endings
from closurescan.scanner.diagnosis.messages import LoggedError
from closurescan.scanner.diagnosis.python_errors import (
    failure_in,
    finds_something_absent,
    looks_like_package_code,
    may_follow_from,
)

_LACKED_DEPENDENCY = re.compile(
    r"No module named '([\w.]+)'|No package metadata was found for (\S+)"
)
_OPENS_FOR_OTHERS = re.compile(r".*/(?:_cffi_backend|_ctypes)\.[^/]*")


class FailedRun:
    """One run that did not work, with the loads that the loader refused in it."""

    def __init__(
        self,
        files: PackageFiles,
        python: PythonSetup,
        process: Process,
        trace: ImportTrace,
        since: int = 0,
    ) -> None:
        """The openings before the number `since` belong to imports that have ended."""
        self._since = since
        self._files = files
        self._python = python
        self._session = Replay(process.fork())
        self._trace = trace
        self._ending = trace.ending
        failure = failure_in(trace.ending, self._is_package_code)
        self._python_error = failure._replace(required_by=failure.required_by or files.main_root)
        self._file_at_fault = self._python_error.required_by
        self._refusals = self._replay()

    def explanation(self) -> Failure | Reason:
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
        if self._python_error.kind is Kind.MISSING_MODULE:
            return self._missing_module(self._python_error.soname or "")
        lacked = map("".join, _LACKED_DEPENDENCY.findall(ending.all_errors))
        if names := list(filter(self._files.comes_without, lacked)):
            return Reason(ReasonKind.NEEDS_MORE, self._files.words_for_lack_of(names[:1]))
        if ending.outcome is Outcome.CRASHED:
            said = endings.messages_within(ending.all_errors)
            mixed = (each.soname or "a library" for each in said if each.kind is Kind.TWO_RELEASES)
            return self._python_error._replace(other_package=next(mixed, None))
        if ending.outcome is Outcome.EXITED and ending.error == "0":
            return Reason(ReasonKind.NOT_FOLLOWED, "ends the process, with status 0")
        hidden = self._hidden_load() or self._vain_search()
        return hidden or self._python_error._replace(other_package=self._other_package)

    def _vain_search(self) -> Failure | None:
        """Find the library that the failing code has looked for by name, before it gave up."""
        ending = self._ending
        is_unbound = "undefined symbol" in ending.error  # ctypes has opened Python itself.
        if not (ending.is_on_purpose or is_unbound or finds_something_absent(self._python_error)):
            return None
        on_the_stack = {frame.file for frame in ending.frames}
        found = {library_name(os.path.basename(m.path)) for m in self._session.process.objects}
        misses = []
        for opening, failure in self._refusals:
            if failure is None or not opening.source:
                continue
            is_its_own = owner_of(opening.source) == owner_of(self._file_at_fault)
            name = os.path.basename(failure.soname or "")
            is_lacked = library_name(name) not in found and not is_driver_library(name)
            if is_lacked and (is_its_own or opening.source in on_the_stack):
                misses.append(failure)
        # Code that only looks for files leaves no trace but its own words.
        for name in re.findall(r"\blib[\w+-]+\.so\b", ending.error):
            if library_name(name) not in found and not is_driver_library(name) and not is_unbound:
                misses.append(Failure(Kind.MISSING_LIBRARY, self._file_at_fault, name))
        return max(misses, key=self._weight, default=None)

    def _weight(self, miss: Failure) -> tuple[bool, ...]:
        return (*miss.weight, self._is_named(miss))

    def _is_named(self, miss: Failure) -> bool:
        stem = library_name(miss.soname or "").removeprefix("lib")
        word = rf"(?i)(?<![a-z])(?:lib)?{re.escape(stem)}(?![a-z])"
        return re.search(word, self._ending.all_errors) is not None

    def _hidden_load(self) -> Failure | None:
        """Find a library of the failing package that did not load, though `except` let that pass."""
        loaded = {each.request.file for each in self._trace.openings if each.loaded}
        for opening, failure in reversed(self._refusals):
            file = opening.request.file
            is_there = self._files.view.is_file(file) and file not in loaded
            if failure and is_there and may_follow_from(self._python_error, file):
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
        name = self._python_error.other_package
        if name is None or name.startswith("/") or name in sys.stdlib_module_names:
            return name
        for spelling in (name, name.lower(), name.lower().replace("-", "_")):
            if spec := self._python.finder.find(spelling, self._python.installation.path):
                file = spec.file or next(iter(spec.locations or ()), None)
                return owner_of(self._files.view.real_path(file)) if file else name
        return name

    def _load_failure(self) -> Failure | Reason | None:
        if self._ending.outcome is Outcome.CRASHED:
            return self._load_behind_crash()
        refused = [failure for _, failure in self._refusals if failure]
        # A function that is bound only when it is called ends the process, and refuses no dlopen.
        failure = endings.fatal_failure(self._ending, [*refused, *self._session.process.deferred])
        told = endings.loader_errors_in(self._ending.all_errors)
        # The loader model sees all of this machine, so it can open what the sandbox hides.
        hidden = [opening for opening, refusal in self._refusals if refusal is None]
        absent = next((error for error in told if error.kind is Kind.MISSING_LIBRARY), None)
        first = failure or absent
        soname = (first and first.soname) or ""
        if is_driver_library(os.path.basename(soname)) and not self._dies_of(soname):
            return None
        if absent and hidden and not failure:
            return self._lacking(endings.HIDDEN_FILE)
        if failure or not told:
            return failure
        error = told[0]
        is_lookup_by_name = error.symbol and error.provider
        if hidden and not is_lookup_by_name:
            return failure_as_told(error, hidden[-1].source or hidden[-1].request.file)
        if is_lookup_by_name and (miss := self._vain_search()):
            return miss
        if error.symbol:
            return failure_as_told(error, self._file_at_fault)
        return None

    def _load_behind_crash(self) -> Failure | None:
        """What it printed need not be why it crashed, unless that tells of its last dlopen."""
        if not self._refusals or self._trace.openings[-1].loaded:
            return None
        opening, last = self._refusals[-1]
        if last is None or last.kind is Kind.BAD_FILE:  # The loader dies of a truncated file.
            return last
        is_absent = last.kind is Kind.MISSING_LIBRARY and not is_driver_library(last.soname or "")
        # Python code that misses a library raises an error, or goes on without it.
        if is_absent and not opening.source and self._is_named(last):
            return last
        return None

    def _dies_of(self, soname: str) -> bool:
        """Code that has looked for a driver in vain often goes on, and fails of something else."""
        return self._ending.is_on_purpose or soname in self._ending.error

    def _missing_module(self, name: str) -> Failure | Reason:
        view = self._files.view
        if failure := self._python.for_other_python(name) or self._in_other_site(name):
            return failure
        if self._files.comes_without(name):
            return Reason(ReasonKind.NEEDS_MORE, self._files.words_for_lack_of([name]))
        hidden = tuple(filter(view.is_folder, self._ending.absent_folders))
        if self._python.finder.find(name.partition(".")[0], hidden):
            return self._lacking(endings.HIDDEN_FILE)
        return self._hidden_load() or self._python_error

    def _in_other_site(self, name: str) -> Failure | None:
        """Find a module that the package has installed for another release of Python."""
        view, ours = self._files.view, self._python.installation.version
        for site in (site for root in self._files.roots for site in site_folders(view, root)):
            spec = self._python.finder.resolve(name, (site,))
            if spec and spec.file and version_in(site) != ours:
                theirs, its = (".".join(map(str, each)) for each in (version_in(site), ours))
                detail = f"it is installed for Python {theirs}, and this is Python {its}"
                return Failure(Kind.OTHER_PYTHON, spec.file, detail=detail)
        return None

    def _lacking(self, want: str) -> Reason:
        return Reason(ReasonKind.NEEDS_MORE, f"needs {want}: {self._ending.words}")

    def _replay(self) -> list[tuple[Opening, Failure | None]]:
        """List each refused dlopen, with the loader model's reason if it has one."""
        refusals: list[tuple[Opening, Failure | None]] = []
        openings = self._trace.openings
        if self._since and all(opening.loaded for opening in openings[self._since :]):
            return refusals  # Most submodules fail for Python's own reasons.
        for number, opening in enumerate(openings):
            if opening.loaded:
                self._session.admit(opening)
            elif number < self._since:
                continue
            elif opening.is_search:
                miss = Failure(Kind.MISSING_LIBRARY, opening.source or "", opening.request.file)
                refusals.append((opening, miss))
            else:
                refusals.append((opening, self._session.refusal_of(self._with_source(opening))))
        return refusals

    def _with_source(self, opening: Opening) -> Opening:
        """cffi does not say who calls it, so that is taken to be the code that then fails."""
        is_for_another = _OPENS_FOR_OTHERS.fullmatch(opening.request.caller or "")
        if opening.source or not is_for_another:
            return opening
        callers = filter(self._is_package_code, (frame.file for frame in self._ending.frames))
        return opening._replace(source=next(callers, None))

    def _is_package_code(self, file: str) -> bool:
        is_ours = looks_like_package_code(file) and not self._python.installation.is_standard(file)
        return is_ours and file.startswith("/") and self._files.view.is_file(file)


def failure_as_told(error: LoggedError, file: str) -> Failure:
    """Take the loader's own words, where the model has no reason. `file` is the likely victim."""
    file = error.required_by or file
    load = None
    if error.provider:
        load = Load(error.provider, error.provider, file, Via.DIRECT)
    return Failure(error.kind, file, error.soname, error.version, error.symbol, load, error.detail)
