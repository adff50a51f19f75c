"""A finding in words, the same for the terminal, the site and Matrix."""

import re
from collections.abc import Iterable, Sequence

from closurescan.closure.runtimes.releases import library_name, major_release, release_of
from closurescan.model.findings import (
    CauseKind,
    Finding,
    Verdict,
)
from closurescan.model.forecasts import Basis
from closurescan.model.loading import FROM_OUTSIDE, PYTHONS_OWN, TOLD_BY_ERROR, Fault, Kind
from closurescan.model.packages import Maintainer
from closurescan.model.parts import Tried
from closurescan.model.paths import (
    StorePath,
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
    tried = result.tried and tried_words(result.tried)
    if not tried and result.tried and not result.findings:
        return "its ELF files alone: it has nothing that could be imported or started"
    if result.basis is not Basis.RUN:
        return "the model, from reading its files" + (f"; {tried}" if tried else "")
    if result.verdict is Verdict.OK or any(
        finding.reproduction.confirmed for finding in result.findings
    ):
        return f"a run: {tried}" if tried else "a run of its imports"
    return "the model: what was run did not show this" + (f"; {tried}" if tried else "")


def tried_words(tried: Tried) -> str:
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


def library_words(finding: Finding) -> str:
    """`GCC 11's libstdc++`."""
    library = (finding.failure.soname or "library").partition(".so")[0]
    if (
        finding.failure.gets_release
        and finding.failure.gets_release != finding.failure.needs_release
    ):
        return f"{major_release(finding.failure.gets_release)}'s {library}"
    if finding.failure.provider is None:
        return f"an older {library}"
    in_store = StorePath.containing(finding.failure.provider)
    return (
        f"the {library} of {name_of(finding.failure.provider)}"
        if in_store
        else finding.failure.provider
    )


def version_words(version: str) -> str:
    """`GLIBCXX_3.4.30 (GCC 12)`. Those of glibc and libgcc name their release already."""
    release = None if version.startswith(("GLIBC_2", "GCC_")) else release_of(version)
    return f"{version} ({release})" if release else version


def problem(finding: Finding) -> str:
    victim = package_words(finding.failure.victim or finding.failure.required_by)
    release = f" ({finding.failure.needs_release})" if finding.failure.needs_release else ""
    if fault := finding.failure.clues.fault:
        return f"{victim} {_FAULTS[fault].format(short(finding.failure.clues.lacks or ''))}"
    match finding.failure.kind:
        case Kind.BUILD_ERROR:
            return f"the build of {victim} fails"
        case Kind.START_ERROR | Kind.UNMET_REQUIREMENT:
            return f"{victim} ends with an error"
        case Kind.MISSING_VERSION:
            return f"{victim} needs {finding.failure.version}{release} and gets {library_words(finding)}"
        case Kind.MISSING_SYMBOL:
            symbol = symbol_words(finding.failure.symbol or "a symbol")
            version = f" ({finding.failure.version})" if finding.failure.version else ""
            lacker = (
                f"{library_words(finding)} lacks" if finding.failure.provider else "nothing defines"
            )
            if other := finding.failure.clues.other_package:
                lacker = f"{package_words(other)} lacks"
            return f"{victim} needs {symbol}{version}, which {lacker}"
        case Kind.MISSING_LIBRARY:
            return f"{victim} needs {finding.failure.soname}, which is nowhere on its search path"
        case Kind.BAD_FILE:
            file = finding.failure.provider or finding.failure.required_by or finding.failure.soname
            return f"{short(file or 'a file')} cannot be loaded"
        case Kind.EXECUTABLE_STACK:
            return f"{finding.failure.soname or victim} needs an executable stack"
        case Kind.STATIC_TLS:
            return f"{finding.failure.soname or victim} needs more static TLS than dlopen has left"
        case Kind.RELOCATION_OVERFLOW:
            return "a library's code and data span more than the 2 GiB that relocations can reach"
        case Kind.MISSING_MODULE:
            if (finding.failure.required_by or "").endswith((".py", ".so")):
                return f"{victim} imports {finding.failure.soname}, and there is no such module"
            return f"there is no module {finding.failure.soname}"
        case Kind.IMPORT_ERROR if other := finding.failure.clues.other_package:
            return f"{victim} does not fit {package_words(other)}"
        case Kind.STUB_LIBRARY:
            return f"{victim} gets a stub in place of {finding.failure.soname}"
        case Kind.IMPORT_ERROR:
            return f"{victim} raises an error"
        case Kind.CRASH:
            return f"it crashes in {victim}" if finding.failure.victim else "it crashes"
        case Kind.STUB_LOADER:
            return f"{victim} asks for the generic loader, which on NixOS is a stub"
        case Kind.OTHER_PYTHON:
            return f"{victim} is built for another Python"
        case Kind.TWO_RELEASES:
            library = library_name(finding.failure.soname or "one library")
            return f"two releases of {library} are in one process"
        case Kind.MISSING_GPU_CODE:
            file = short(finding.failure.required_by or victim)
            return f"{file} has no code that {finding.failure.version} can run"


def headline(finding: Finding, *, is_rehearsed: bool = False) -> str:
    fails = "will fail" if is_rehearsed else "fails"
    if finding.reproduction.uncertain and not finding.reproduction.confirmed:
        fails = "may fail"
    if not finding.stands:
        fails = "was predicted to fail"
    if finding.reproduction.plugin:
        action = f"loading {name_of_file(finding.reproduction.plugin)}"
    elif finding.reproduction.program and finding.severity is Verdict.BROKEN:
        action = f"starting {name_of_file(finding.reproduction.program)}"
    elif finding.reproduction.imports and not (
        finding.reproduction.trigger and finding.reproduction.trigger.opens
    ):
        action = f"import {', '.join(finding.reproduction.imports)}"
    elif finding.reproduction.reproducer and finding.failure.required_by:
        action = f"loading {name_of_file(finding.failure.required_by)}"
    else:
        return problem(finding)
    if (
        finding.failure.kind in (Kind.TWO_RELEASES, Kind.STUB_LIBRARY)
        and not finding.reproduction.confirmed
    ):
        return f"after {action}, calls may fail: {problem(finding)}"  # Both load without complaint.
    return f"{action} {fails}: {problem(finding)}"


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


def cause_words(finding: Finding) -> str | None:
    if finding.blame.cause is None:
        return None
    match finding.blame.cause_kind:
        case CauseKind.WRAPPER:
            return f"the wrapper {short(finding.blame.cause)}"
        case CauseKind.VARIABLE:
            return f"{finding.blame.cause} in the environment"
        case CauseKind.PRELOAD_FILE:
            return f"the preload file {finding.blame.cause}"
    return short(finding.blame.cause)


def rows(finding: Finding, alike: Sequence[Finding] = ()) -> list[tuple[str, str]]:
    """Label and text. `alike` are other findings of the same cause, which get a mention."""
    symbol = (
        symbol_words(finding.failure.symbol)
        if finding.failure.symbol
        else finding.failure.version or finding.failure.soname
    )
    more = (
        f" and {len(finding.failure.symbols) - 1} more" if len(finding.failure.symbols) > 1 else ""
    )
    needs = finding.failure.kind in (
        Kind.MISSING_VERSION,
        Kind.MISSING_SYMBOL,
        Kind.MISSING_LIBRARY,
    )
    victim = short(finding.failure.required_by or "")
    first = _first(finding)
    candidates = [
        ("first", first),
        (
            "then" if first else "file",
            victim and (f"{victim} needs {symbol}{more}" if needs else victim),
        ),
        ("why", finding.failure.detail),
        ("error", _error(finding)),
        ("also", _also(finding, alike)),
        ("before", "it worked" if finding.reproduction.worked_before else None),
        ("unit", listed(finding.reproduction.units, 6)),
        ("cause", _cause(finding)),
        ("at", _definition(finding)),
        ("fix", finding.fix),
        ("for now", _workaround(finding)),
        ("try", finding.reproduction.command or finding.reproduction.reproducer),
        (
            "unsure",
            finding.reproduction.uncertain if finding.reproduction.confirmed is None else None,
        ),
        (
            "run",
            {True: "confirmed", False: "not reproduced", None: None}[
                finding.reproduction.confirmed
            ],
        ),
        ("accepted", _acceptance(finding)),
    ]
    return [(label, text) for label, text in candidates if text]


def by_provider(findings: Iterable[Finding]) -> list[list[Finding]]:
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        source = finding.failure.provider or finding.failure.soname or finding.failure.required_by
        # Python's own errors have no provider in common, and each has a fix of its own.
        source = finding.fingerprint if finding.failure.kind in PYTHONS_OWN else source
        key = (finding.failure.kind, source, finding.stands, finding.accepted)
        groups.setdefault(key, []).append(finding)
    return list(groups.values())


def _error(finding: Finding) -> str | None:
    """Give the real error, unless the other rows say the same."""
    error = finding.reproduction.error or ""
    said = filter(None, (finding.failure.version, finding.failure.soname, finding.failure.symbol))
    is_said = error in (finding.failure.detail or "") or any(word in error for word in said)
    return None if is_said else without_hashes(error)


def _first(finding: Finding) -> str | None:
    if finding.failure.provider is None or finding.failure.kind is Kind.BAD_FILE:
        return None
    provider = short(finding.failure.provider)
    if finding.failure.via in FROM_OUTSIDE:
        variable = (
            f" ({finding.failure.via})" if finding.blame.cause_kind is CauseKind.WRAPPER else ""
        )
        return f"{cause_words(finding)} brings in {provider}{variable}"
    if finding.blame.loaded_by is None:
        return f"the process gets {provider}"
    via = f" ({finding.failure.via})" if finding.failure.via else ""
    return f"{short(finding.blame.loaded_by)} loads {provider}{via}"


def _also(finding: Finding, alike: Sequence[Finding]) -> str | None:
    parts = []
    if finding.failure.also_affects:
        files = counted(len(finding.failure.also_affects), "more file")
        parts.append(f"{files} of {package_words(finding.failure.victim)}")
    parts += dict.fromkeys(
        package_words(f.failure.victim) for f in alike if f.failure.victim != finding.failure.victim
    )
    return listed(parts, 6) or None


def _cause(finding: Finding) -> str | None:
    names = dict.fromkeys(map(name_of, finding.blame.brought_by))  # Two builds may share a name.
    others = [name for name in names if name != name_of(finding.blame.cause or "")]
    if finding.blame.cause is None:
        return f"one of those that link it: {listed(others, 6)}" if others else None
    if others and finding.is_brought_by_linking:
        return f"{cause_words(finding)} (it is also linked by {listed(others, 3)})"
    return cause_words(finding)


def _definition(finding: Finding) -> str | None:
    if finding.blame.cause_attribute is None:
        return None
    position = (
        f", {short_position(finding.blame.cause_position)}" if finding.blame.cause_position else ""
    )
    return f"{finding.blame.cause_attribute}{position} ({handles(finding.blame.cause_maintainers)})"


def _workaround(finding: Finding) -> str | None:
    if not finding.reproduction.workaround or len(finding.reproduction.workaround) < 2:
        return None
    first, *rest = finding.reproduction.workaround
    return f"import {first} before {', '.join(rest)}"


def _acceptance(finding: Finding) -> str | None:
    accepted = finding.accepted
    if accepted is None:
        return None
    return accepted.reason + (f" (until {accepted.until})" if accepted.until else "")
