"""The words in which runtimes and toolkits tell of a fault of packaging, and the fix for each."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from closurescan.model.findings import Finding
from closurescan.model.forecasts import release_number
from closurescan.model.loading import Fault, Kind
from closurescan.scanner.diagnosis.log_text import QUOTES, Passage, however_wrapped

_STORE_PATH = r"/[^\s'\":]*/[0-9a-z]{32}-[^\s'\":]+"
_VERSION = r"\d+(?:\.\d+)*(?:(?:a|b|rc|\.post|\.dev)\d+)*(?:\+[a-z\d.]+)?"
_REFUSED = r"(?i:read-only file system|permission denied)"


class Wording(NamedTuple):
    """One way in which a fault is told."""

    fault: Fault
    pattern: str  # Its group `name`, if it has one, is what the fault is about.
    # Only the text around one of these is searched. A wrapped line may split one, so give two.
    keywords: tuple[bytes, ...]


_PROTOBUF = (b"gencode", b"Gencode/", b"code is out of")
_WRITE = (b"ead-only file system", b"Permission denied")
WORDINGS = (
    Wording(
        Fault.INTERPRETER,
        r"bad interpreter: (?P<name>/[^\s:]+)",  # zsh
        (b"bad interpreter",),
    ),
    Wording(
        Fault.INTERPRETER,
        r"(?P<name>/[^\s:]+): bad interpreter(?!: /)",
        (b": bad in", b"erpreter:", b"bad interpreter"),
    ),
    Wording(
        Fault.INTERPRETER,
        rf"specified the interpreter {QUOTES}(?P<name>/[\w./+-]+)",  # fish
        (b"specified the interpreter",),
    ),
    Wording(
        Fault.OWN_FILE,
        rf"(?:can't open file|Can't open perl script) {QUOTES}(?P<name>{_STORE_PATH})",
        (b"n't open file", b"open perl script"),
    ),
    Wording(
        Fault.OWN_FILE,
        rf"Failed opening required {QUOTES}(?P<name>{_STORE_PATH})",  # PHP
        (b"opening required",),
    ),
    Wording(
        Fault.OWN_FILE,
        rf"line \d+: (?P<name>{_STORE_PATH}/[^\s:]+): No such file",
        (b": No such file",),
    ),
    Wording(
        Fault.INTERPRETER,
        r"[^\s:/]+: cannot execute: required file not found",
        (b"required file not found",),
    ),
    Wording(
        Fault.INTERPRETER, rf"\benv: {QUOTES}(?P<name>[\w.+^-]+){QUOTES}: No such file", (b"env: ",)
    ),
    Wording(
        Fault.TYPELIB, r"Namespace (?P<name>\w+?) not available", (b"amespace ", b" not available")
    ),
    Wording(Fault.TYPELIB, rf"Typelib file for namespace {QUOTES}(?P<name>\w+)", (b"ypelib file",)),
    Wording(
        Fault.TYPELIB,
        r"name (?P<name>\w+), introspection typelib not found",
        (b"typelib not found",),
    ),
    Wording(
        Fault.SCHEMA,
        rf"Settings schema {QUOTES}(?P<name>[\w.-]+){QUOTES} is not installed",
        (b"Settings schema", b"GLib-GIO-ERROR"),
    ),
    Wording(Fault.SCHEMA, r"GSettings schema (?P<name>[\w.-]+?) not found", (b"Settings schema",)),
    Wording(Fault.SCHEMA, r"No GSettings schemas are installed", (b"GSettings schemas",)),
    Wording(
        Fault.QT_PLUGIN,
        rf"Could not find the Qt platform plugin {QUOTES}(?P<name>[\w-]+)",
        (b"Could not find the", b"platform plugin"),
    ),
    Wording(
        Fault.STORE_WRITE,
        rf"{_REFUSED}(?:: b?|, \w+ | @ \w+ - ){QUOTES}(?P<name>{_STORE_PATH})",
        _WRITE,
    ),
    Wording(
        Fault.STORE_WRITE,
        rf"(?P<name>{_STORE_PATH}){QUOTES}(?:: | \()(?i:read-only file system)",
        _WRITE,
    ),
    Wording(
        Fault.STORE_WRITE,
        rf"cannot (?:create|touch)[a-z ]*{QUOTES}(?P<name>{_STORE_PATH}){QUOTES}: Permission denied",
        _WRITE,
    ),
    Wording(
        Fault.GENERATED_CODE,
        r"(?P<name>Descriptors) cannot (?:not )?be created directly",
        (b"Descriptors cannot",),
    ),
    Wording(Fault.GENERATED_CODE, r"(?P<name>generated code) is out of date", _PROTOBUF),
    Wording(Fault.GENERATED_CODE, r"Detected \w+ Protobuf (?P<name>Gencode)/Runtime", _PROTOBUF),
    Wording(
        Fault.NODE_MODULE,
        rf"Cannot find (?:module|package) {QUOTES}(?P<name>[\w@./-]+)",
        (b"Cannot find module", b"Cannot find package"),
    ),
    Wording(
        Fault.PERL_MODULE, r"Can\S+t locate (?P<name>[\w/]+?)\.p[ml] in @INC", (b"Can't locate",)
    ),
    Wording(
        Fault.PERL_MODULE,
        r"locate loadable object for module (?P<name>[\w:]+?) in @INC",
        (b"Can't locate",),
    ),
    Wording(
        Fault.PERL_MODULE,
        rf"Base class package {QUOTES}(?P<name>[\w:]+){QUOTES} is empty",
        (b"Base class package",),
    ),
    Wording(
        Fault.RUBY_MODULE,
        r"cannot load such file -- (?P<name>[\w/][\w./-]*)",  # A ./ is the user's own folder.
        (b"cannot load such file",),
    ),
    Wording(Fault.RUBY_MODULE, r"can\S+t find gem (?P<name>[\w.-]+?) \(", (b"t find gem",)),
    Wording(
        Fault.RUBY_MODULE, rf"Could not find gem {QUOTES}(?P<name>[\w.-]+)", (b"not find gem",)
    ),
    Wording(
        Fault.RUBY_MODULE,
        r"Could not find (?P<name>[\w.-]+?)-\d\S*(?:, \S+)* in (?:locally installed gems|any of the sources)",
        (b"installed gems", b"of the sources"),
    ),
    Wording(
        Fault.RUBY_MODULE,
        rf"Could not find {QUOTES}(?P<name>[\w.-]+){QUOTES} \([^)]*\) among",
        (b"total gem",),
    ),
    Wording(
        Fault.LUA_MODULE,
        rf"\d: module {QUOTES}(?P<name>[\w.-]+){QUOTES} not found:",
        (b"' not found:",),
    ),
    Wording(
        Fault.ABSENT_REQUIREMENT,
        r"- (?P<name>[A-Za-z][\w.-]*?) not installed",
        (b"Checking runtime dep", b" not installed"),
    ),
    Wording(
        Fault.UNMET_REQUIREMENT,
        r"- (?P<name>[A-Za-z][\w.-]*)[\[<>=!~]\S*? not satisfied by version " + _VERSION,
        (b"Checking runtime dep", b"satisfied by"),
    ),
    Wording(
        Fault.DUPLICATE,
        rf"duplicated packages in closure for dependency {QUOTES}(?P<name>[\w.-]+)",
        (b"Found duplicated", b"duplicated packages", b"in closure for"),
    ),
)
KEYWORDS = tuple(dict.fromkeys(keyword for each in WORDINGS for keyword in each.keywords))
PATTERNS = [(each.fault, however_wrapped(each.pattern)) for each in WORDINGS]
# The kind of finding that each is where no traceback shows it. Any other is an error at the start.
KINDS = {
    Fault.NODE_MODULE: Kind.MISSING_MODULE,
    Fault.PERL_MODULE: Kind.MISSING_MODULE,
    Fault.RUBY_MODULE: Kind.MISSING_MODULE,
    Fault.LUA_MODULE: Kind.MISSING_MODULE,
    Fault.ABSENT_REQUIREMENT: Kind.UNMET_REQUIREMENT,
    Fault.UNMET_REQUIREMENT: Kind.UNMET_REQUIREMENT,
    Fault.DUPLICATE: Kind.TWO_RELEASES,
}


class ToldFault(NamedTuple):
    """An error tells of this fault, and names what it is about."""

    fault: Fault
    name: str


def fault_in(error: str) -> ToldFault | None:
    for fault, pattern in PATTERNS:
        if found := re.search(pattern, error):
            return ToldFault(fault, name_in(fault, found))
    return None


def matches_in(passage: Passage, wanted: Collection[Fault]) -> list[tuple[Fault, re.Match[str]]]:
    """List where a passage tells of these faults, in its own order."""
    told = []
    for fault, pattern in PATTERNS:
        if fault in wanted:
            told += [(fault, found) for found in passage.matches(pattern)]
    return sorted(told, key=lambda pair: pair[1].start())


def name_in(fault: Fault, found: re.Match[str]) -> str:
    if fault is Fault.PERL_MODULE:
        return found["name"].replace("/", "::")
    return found.groupdict().get("name", "")


def with_fault(finding: Finding) -> Finding:
    told = fault_in(finding.failure.detail or "")
    if told is None:
        return finding
    clues = replace(finding.failure.clues, fault=told.fault, lacks=told.name or None)
    return finding.with_failure(clues=clues)


def _asks_for_newer(error: str) -> bool:
    least = re.search(r"[>=~]=?(\d[\d.]*)", error.replace("!=", "").replace("<=", ""))
    found = re.search(r"by version (\d[\d.]*)", error)
    if least is None or found is None:
        return False
    return release_number(found[1]) < release_number(least[1])


def fix_for_fault(fault: Fault, name: str, victim: str, error: str) -> str:
    match fault:
        case Fault.INTERPRETER if name.endswith("^M"):
            return (
                "remove the carriage returns from the script (dos2unix), before patchShebangs runs"
            )
        case Fault.INTERPRETER:
            return (
                f"give the script an interpreter from the store in place of {name or 'its own'}:"
                " put that in buildInputs, so that patchShebangs finds it"
            )
        case Fault.OWN_FILE:
            return f"see that the build installs {name}, or correct that path in {victim}"
        case Fault.NODE_MODULE | Fault.RUBY_MODULE if re.match(r"\.|/|[^/]*-\d[^/]*/", name):
            return f"see that the build makes {name}, a file of {victim} itself, and installs it"
        case Fault.TYPELIB:
            return (
                f"put the typelib {name} on the wrapper's GI_TYPELIB_PATH: add its library to"
                " buildInputs, with gobject-introspection and wrapGAppsHook3 (or 4) in"
                " nativeBuildInputs"
            )
        case Fault.SCHEMA:
            return (
                f"put the schema {name or 'that it needs'} on the wrapper's XDG_DATA_DIRS: install"
                " and compile it, or add its package to buildInputs, with glib and wrapGAppsHook3"
                " (or 4) in nativeBuildInputs"
            )
        case Fault.QT_PLUGIN:
            return (
                f"put the {name} plugin on the wrapper's QT_PLUGIN_PATH: wrapQtAppsHook does that,"
                " with qtbase in buildInputs, and qtwayland for Wayland"
            )
        case Fault.STORE_WRITE:
            return (
                f"the store is read-only: make {name} during the build, or patch {victim} to write"
                " under $XDG_CACHE_HOME or $XDG_STATE_HOME"
            )
        case Fault.GENERATED_CODE:
            return (
                f"regenerate the generated code of {victim} during its build, with the set's"
                " generator; or give it the release of the runtime that the code was made for"
            )
        case Fault.NODE_MODULE:
            return (
                f"install {name} in the node_modules of {victim}: see that it is built, and is among"
                " the dependencies that are not pruned (dontNpmPrune keeps them all)"
            )
        case Fault.PERL_MODULE if "loadable" in error:
            return (
                f"{name} is there, but not its compiled part: see that its build installs that, and"
                " that it is for the Perl which runs the script"
            )
        case Fault.PERL_MODULE:
            return (
                f"add the Perl package that has {name} to the script's path: perl.withPackages, or"
                " wrapProgram --prefix PERL5LIB with perlPackages.makeFullPerlPath"
            )
        case Fault.RUBY_MODULE:
            return f"add the gem that has {name} to the Gemfile of {victim}, and run bundix again"
        case Fault.LUA_MODULE:
            return (
                f"add the Lua package that has {name} to the script's path: lua.withPackages, or"
                " propagatedBuildInputs with wrapLuaPrograms"
            )
        case Fault.ABSENT_REQUIREMENT:
            return (
                f"add {name} to the dependencies of {victim}; or list it in pythonRemoveDeps, if it"
                " is not really needed"
            )
        case Fault.UNMET_REQUIREMENT:
            behind = name if _asks_for_newer(error) else victim
            return (
                f"update {behind}; or, if {victim} works with this release, set"
                f' pythonRelaxDeps = [ "{name}" ]'
            )
        case Fault.DUPLICATE:
            return (
                f"give all the dependencies of {victim} one {name}: drop the override or the"
                " versioned attribute that brings the other"
            )
