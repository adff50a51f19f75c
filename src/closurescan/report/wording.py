"""A finding in words, the same for the terminal, the site and Matrix."""

import re
from collections.abc import Iterable, Sequence
from enum import StrEnum

from closurescan.closure.runtimes.releases import library_name, major_release, release_of
from closurescan.model.findings import (
    Blame,
    CauseKind,
    DescribedFailure,
    Finding,
    Reproduction,
    Verdict,
)
from closurescan.model.forecasts import Basis
from closurescan.model.loading import FROM_OUTSIDE, PYTHONS_OWN, TOLD_BY_ERROR, Fault, Kind
from closurescan.model.packages import Maintainer
from closurescan.model.parts import Tried
from closurescan.model.paths import (
    StorePath,
    module_in_environment,
    name_of,
    package_name_of,
    short,
    short_position,
    without_hashes,
)
from closurescan.model.results import PackageResult
from closurescan.model.text import clipped, counted, listed

_FAULTS = {
    Fault.INTERPRETER: "has a #! line that asks for {}, which is not there",
    Fault.OWN_FILE: "needs {}, which is not installed",
    Fault.TYPELIB: "needs the typelib {}, which it is not given",
    Fault.SCHEMA: "needs the GSettings schema {}, which it is not given",
    Fault.QT_PLUGIN: "needs Qt's {} platform plugin, which it is not given",
    Fault.STORE_WRITE: "writes to {}, which is in the store",
    Fault.GENERATED_CODE: "has generated code that does not fit its runtime",
    Fault.NODE_MODULE: "needs the Node module {}, which is not installed",
    Fault.PERL_MODULE: "needs the Perl module {}, which it is not given",
    Fault.RUBY_MODULE: "needs the Ruby library {}, which it is not given",
    Fault.LUA_MODULE: "needs the Lua module {}, which it is not given",
    Fault.ABSENT_REQUIREMENT: "requires {}, which is not among its dependencies",
    Fault.UNMET_REQUIREMENT: "requires another release of {} than the set has",
    Fault.DUPLICATE: "has two builds of {} among its dependencies",
}
_FAULTS_WITHOUT_A_NAME = {
    Fault.INTERPRETER: "has a #! line that asks for a program that is not there",
    Fault.SCHEMA: "needs a GSettings schema, and is given none",
}


class Label(StrEnum):
    """A label says what one row of a finding is about."""

    FIRST = "first"
    THEN = "then"
    FILE = "file"
    WHY = "why"
    ERROR = "error"
    ALSO = "also"
    BEFORE = "before"
    UNIT = "unit"
    CAUSE = "cause"
    AT = "at"
    FIX = "fix"
    FOR_NOW = "for now"
    TRY = "try"
    UNSURE = "unsure"
    RUN = "run"
    ACCEPTED = "accepted"


def with_aside(text: str, aside: str | None) -> str:
    """`text (aside)`, or the text alone."""
    return f"{text} ({aside})" if aside else text


def package_words(path: str | None) -> str:
    """`scipy 1.9.3` for anything in python3.9-scipy-1.9.3."""
    if not path:
        return "something"
    if not StorePath.containing(path):
        return name_of(path)
    name = package_name_of(path)
    return f"{name} {name_of(path).partition(f'{name}-')[2]}".strip()


def handles(maintainers: Sequence[Maintainer]) -> str:
    return listed([f"@{person.handle.lstrip('@')}" for person in maintainers], 5) or "no maintainer"


def basis_words(result: PackageResult) -> str | None:
    if result.basis is None:
        return None
    tried = _tried_words(result.tried or Tried())
    if result.tried and not tried and not result.findings:
        return "its ELF files alone: it has nothing that could be imported or started"
    is_confirmed = any(finding.reproduction.confirmed for finding in result.findings)
    if result.basis is not Basis.RUN:
        basis = "the model, from reading its files"
    elif result.verdict is Verdict.OK or is_confirmed:
        return f"a run: {tried}" if tried else "a run"
    else:
        basis = "the model: what was run did not show this"
    return f"{basis}; {tried}" if tried else basis


def _tried_words(tried: Tried) -> str:
    """`212 modules imported, 3 programs started; 4 modules need extras`."""
    done, excused = [], []
    if tried.modules:
        done.append(f"{counted(tried.modules, 'module')} imported")
    if tried.programs:
        done.append(f"{counted(tried.programs, 'program')} started")
    if tried.excused_modules:
        excused.append(counted(tried.excused_modules, "module"))
    if tried.excused_programs:
        excused.append(counted(tried.excused_programs, "program"))
    parts = [", ".join(done)]
    if excused:
        verb = "needs" if tried.excused_modules + tried.excused_programs == 1 else "need"
        parts.append(f"{' and '.join(excused)} {verb} extras or a set-up")
    return "; ".join(filter(None, parts))


def _provider_words(failure: DescribedFailure) -> str:
    """`GCC 11's libstdc++`."""
    library = (failure.soname or "library").partition(".so")[0]
    if failure.gets_release and failure.gets_release != failure.needs_release:
        return f"{major_release(failure.gets_release)}'s {library}"
    if failure.provider is None:
        return f"an older {library}"
    if StorePath.containing(failure.provider):
        return f"the {library} of {name_of(failure.provider)}"
    return failure.provider


def version_words(version: str) -> str:
    """`GLIBCXX_3.4.30 (GCC 12)`. Those of glibc and libgcc name their release already."""
    if version.startswith(("GLIBC_2", "GCC_")):
        return version
    return with_aside(version, release_of(version))


def victim_words(failure: DescribedFailure) -> str:
    module = module_in_environment(failure.required_by or "")
    return module or package_words(failure.victim or failure.required_by)


def import_words(reproduction: Reproduction) -> str:
    return f"import {', '.join(reproduction.imports or ())}"


def problem(failure: DescribedFailure) -> str:
    """Say what is wrong, without saying how one meets it."""
    victim, clues = victim_words(failure), failure.clues
    if clues.fault in _FAULTS_WITHOUT_A_NAME and not clues.lacks:
        return f"{victim} {_FAULTS_WITHOUT_A_NAME[clues.fault]}"
    if clues.fault:
        return f"{victim} {_FAULTS[clues.fault].format(short(clues.lacks or ''))}"
    match failure.kind:
        case Kind.BUILD_ERROR:
            return f"the build of {victim} fails"
        case Kind.START_ERROR | Kind.UNMET_REQUIREMENT:
            return f"{victim} ends with an error"
        case Kind.MISSING_VERSION:
            need = with_aside(f"{victim} needs {failure.version}", failure.needs_release)
            return f"{need} and gets {_provider_words(failure)}"
        case Kind.MISSING_SYMBOL:
            symbol = with_aside(symbol_words(failure.symbol or "a symbol"), failure.version)
            if clues.other_package:
                return f"{victim} needs {symbol}, which {package_words(clues.other_package)} lacks"
            if failure.provider:
                return f"{victim} needs {symbol}, which {_provider_words(failure)} lacks"
            return f"{victim} needs {symbol}, which nothing defines"
        case Kind.MISSING_LIBRARY:
            return f"{victim} needs {failure.soname}, which is nowhere on its search path"
        case Kind.BAD_FILE:
            file = failure.provider or failure.required_by or failure.soname or "a file"
            return f"{short(file)} cannot be loaded"
        case Kind.EXECUTABLE_STACK:
            return f"{failure.soname or victim} needs an executable stack"
        case Kind.STATIC_TLS:
            return f"{failure.soname or victim} needs more static TLS than dlopen has left"
        case Kind.RELOCATION_OVERFLOW:
            return "a library's code and data span more than the 2 GiB that relocations can reach"
        case Kind.MISSING_MODULE:
            if (failure.required_by or "").endswith((".py", ".so")):
                return f"{victim} imports {failure.soname}, and there is no such module"
            return f"there is no module {failure.soname}"
        case Kind.IMPORT_ERROR if clues.other_package:
            return f"{victim} does not fit {package_words(clues.other_package)}"
        case Kind.IMPORT_ERROR:
            return f"{victim} raises an error"
        case Kind.STUB_LIBRARY:
            return f"{victim} gets a stub in place of {failure.soname}"
        case Kind.CRASH if failure.victim:
            return f"it crashes in {victim}"
        case Kind.CRASH:
            return "it crashes"
        case Kind.STUB_LOADER:
            return f"{victim} asks for the generic loader, which on NixOS is a stub"
        case Kind.OTHER_PYTHON:
            return f"{victim} is built for another Python"
        case Kind.TWO_RELEASES:
            library = library_name(failure.soname or "one library")
            return f"two releases of {library} are in one process"
        case Kind.MISSING_GPU_CODE:
            file = short(failure.required_by or victim)
            return f"{file} has no code that {failure.version} can run"


def headline(finding: Finding, *, is_rehearsed: bool = False) -> str:
    """`import jax fails: scipy 1.9.3 needs …`."""
    failure, reproduction = finding.failure, finding.reproduction
    action = _action(finding)
    if action is None:
        return problem(failure)
    if failure.kind in (Kind.TWO_RELEASES, Kind.STUB_LIBRARY) and not reproduction.confirmed:
        return f"after {action}, calls may fail: {problem(failure)}"  # Both load without complaint.
    if not finding.stands:
        fails = "was predicted to fail"
    elif reproduction.uncertain and not reproduction.confirmed:
        fails = "may fail"
    elif is_rehearsed:
        fails = "will fail"
    else:
        fails = "fails"
    return f"{action} {fails}: {problem(failure)}"


def _action(finding: Finding) -> str | None:
    """Say what one does to meet the failure."""
    reproduction = finding.reproduction
    if reproduction.plugin:
        return f"loading {name_of_file(reproduction.plugin)}"
    if reproduction.program and finding.severity is Verdict.BROKEN:
        return f"starting {name_of_file(reproduction.program)}"
    if reproduction.imports and not (reproduction.trigger and reproduction.trigger.opens):
        return import_words(reproduction)
    if reproduction.reproducer and finding.failure.required_by:
        return f"loading {name_of_file(finding.failure.required_by)}"
    return None


def example_words(finding: Finding, *, is_rehearsed: bool = False) -> str:
    """A headline that stands alone, so with the error where only that says what is wrong."""
    words = headline(finding, is_rehearsed=is_rehearsed)
    error = finding.reproduction.error or finding.failure.detail
    if finding.failure.kind in TOLD_BY_ERROR and error:
        return f"{words}: {clipped(without_hashes(error), 400)}"
    return words


def name_of_file(path: str) -> str:
    return short(path).rpartition("/")[2]


def symbol_words(symbol: str) -> str:
    """Without its parameters, which can run to a page."""
    return clipped(re.sub(r"(?<=[\w>\]])(?<!operator)\(.*", "", symbol), 100)


def blame_words(blame: Blame) -> str | None:
    if blame.cause is None:
        return None
    match blame.cause_kind:
        case CauseKind.WRAPPER:
            return f"the wrapper {short(blame.cause)}"
        case CauseKind.VARIABLE:
            return f"{blame.cause} in the environment"
        case CauseKind.PRELOAD_FILE:
            return f"the preload file {blame.cause}"
    return short(blame.cause)


def rows(finding: Finding, alike: Sequence[Finding] = ()) -> list[tuple[Label, str]]:
    """Give the details under a headline. `alike` are findings of the same cause, to mention."""
    failure, blame, reproduction = finding.failure, finding.blame, finding.reproduction
    first_load = _first_load(failure, blame)
    texts = {
        Label.FIRST: first_load,
        Label.THEN if first_load else Label.FILE: _failing_file(failure),
        Label.WHY: failure.detail,
        Label.ERROR: _unsaid_error(failure, reproduction.error or ""),
        Label.ALSO: _other_victims(failure, [each.failure for each in alike]),
        Label.BEFORE: "it worked" if reproduction.worked_before else None,
        Label.UNIT: listed(reproduction.units, 6),
        Label.CAUSE: _culprits(finding),
        Label.AT: _definition(blame),
        Label.FIX: finding.fix,
        Label.FOR_NOW: _workaround(reproduction.workaround or ()),
        Label.TRY: reproduction.command or reproduction.reproducer,
    }
    if reproduction.confirmed:
        texts[Label.RUN] = "confirmed"
    elif finding.stands:
        texts[Label.UNSURE] = reproduction.uncertain
    else:
        texts[Label.RUN] = "not reproduced"
    if accepted := finding.accepted:
        texts[Label.ACCEPTED] = accepted.reason
        if accepted.until:
            texts[Label.ACCEPTED] = f"{accepted.reason} (until {accepted.until})"
    return [(label, text) for label, text in texts.items() if text]


def by_provider(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Group the findings of which one may be told for all."""
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        failure = finding.failure
        if failure.kind in PYTHONS_OWN:  # These share no provider, and each has a fix of its own.
            source = finding.fingerprint
        else:
            source = failure.provider or failure.soname or failure.required_by
        key = (failure.kind, source, finding.stands, finding.accepted)
        groups.setdefault(key, []).append(finding)
    return list(groups.values())


def _first_load(failure: DescribedFailure, blame: Blame) -> str | None:
    if failure.provider is None or failure.kind is Kind.BAD_FILE:
        return None
    provider = short(failure.provider)
    if failure.via in FROM_OUTSIDE and blame.cause_kind is CauseKind.WRAPPER:
        return f"{blame_words(blame)} brings in {provider} ({failure.via})"
    if failure.via in FROM_OUTSIDE:
        return f"{blame_words(blame)} brings in {provider}"
    if blame.loaded_by is None:
        return f"the process gets {provider}"
    return with_aside(f"{short(blame.loaded_by)} loads {provider}", failure.via)


def _failing_file(failure: DescribedFailure) -> str:
    file = short(failure.required_by or "")
    has_need = failure.kind in (Kind.MISSING_VERSION, Kind.MISSING_SYMBOL, Kind.MISSING_LIBRARY)
    if not file or not has_need:
        return file
    need = symbol_words(failure.symbol or "") or failure.version or failure.soname
    if len(failure.symbols) > 1:
        return f"{file} needs {need} and {len(failure.symbols) - 1} more"
    return f"{file} needs {need}"


def _unsaid_error(failure: DescribedFailure, error: str) -> str | None:
    """Give the real error, unless the other rows say the same."""
    names = (failure.version, failure.soname, failure.symbol)
    if error in (failure.detail or "") or any(name in error for name in names if name):
        return None
    return without_hashes(error)


def _other_victims(failure: DescribedFailure, alike: Sequence[DescribedFailure]) -> str:
    parts = []
    if failure.also_affects:
        files = counted(len(failure.also_affects), "more file")
        parts.append(f"{files} of {package_words(failure.victim)}")
    victims = [other.victim for other in alike if other.victim != failure.victim]
    parts += dict.fromkeys(map(package_words, victims))
    return listed(parts, 6)


def _culprits(finding: Finding) -> str | None:
    blame = finding.blame
    names = dict.fromkeys(map(name_of, blame.brought_by))  # Two builds may share a name.
    others = [name for name in names if name != name_of(blame.cause or "")]
    if others and blame.cause is None:
        return f"one of those that link it: {listed(others, 6)}"
    if others and finding.is_brought_by_linking:
        return f"{blame_words(blame)} (it is also linked by {listed(others, 3)})"
    module = finding.failure.unowned_submodule
    if module and blame.cause == finding.failure.victim:
        return f"the package that has {module}"
    return blame_words(blame)


def _definition(blame: Blame) -> str | None:
    if blame.cause_attribute is None:
        return None
    where = blame.cause_attribute
    if blame.cause_position:
        where += f", {short_position(blame.cause_position)}"
    return f"{where} ({handles(blame.cause_maintainers)})"


def _workaround(order: Sequence[str]) -> str | None:
    if len(order) < 2:
        return None
    return f"import {order[0]} before {', '.join(order[1:])}"
