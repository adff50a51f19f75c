"""Which settings of a run are harmless, and what is said in place of an error that is withheld."""

import re
from collections.abc import Sequence
from dataclasses import replace

from closurescan.closure.runtimes.systems import DRIVER_FOLDER
from closurescan.model.paths import StorePath, lies_in
from closurescan.model.results import PackageResult, ReasonKind
from closurescan.model.runs import NIGHTLY, Argument, RunInfo
from closurescan.nix.reasons import is_breakage, is_our_limit, kind_of_error, refusal_in

WITHHELD = "its text is private"
NOTHING_CHECKED = "no package could be checked"  # A stored failure of a sweep may begin with this.
_SHOWN_SETTINGS = (
    *("name", "system", "imports", "symbols", "build", "run", "quick", "verify", "impure"),
    *("verify_timeout", "eval_timeout", "eval_memory", "build_timeout"),
)
# Their values are not shown, but they give the packages nothing that an error could print.
_INERT_SETTINGS = (NIGHTLY, "file", "from_cache", "nix", "store")
_ARGUMENT_FLAGS = ("arg", "argstr", "env", "option")
_INERT_OPTIONS = re.compile(
    r"(?:extra-)?(?:substituters|trusted-public-keys|experimental-features)|netrc-file|require-sigs"
    r"|max-jobs|cores|sandbox|allow-import-from-derivation|flake-registry|download-attempts"
)
_HARMLESS_CONFIG = re.compile(
    r"(?:cuda|rocm|pulseaudio)Support|pulseaudio|cudaCapabilities|cudaForwardCompat|checkMeta"
    r"|allow(?:Aliases|Broken|Unfree|UnsupportedSystem|Variants|NonSource)|inHydra"
    r"|(?:contentAddressed|doCheck|enableParallelBuilding|strictDeps|structuredAttrs)ByDefault"
)
_PLAIN_VALUE = re.compile(r'true|false|null|\[(?: "\d[\d.]*[af]?")* \]|\{ \}')
# Python and the loader write these themselves, of nothing but names in the code.
_PLAIN_ERROR = re.compile(
    r"""\w+Error:\ (?:
        No\ module\ named\ '[\w.]+'
        | cannot\ import\ name\ '\w+'\ from\ (?:partially\ initialized\ module\ )?'[\w.]+'
        | module\ '[\w.]+'\ has\ no\ attribute\ '\w+'
        | name\ '\w+'\ is\ not\ defined
    )""",
    re.VERBOSE,
)
_KIND_OF_ENDING = re.compile(r"\w+(?:Error|Exception)\b|SIG[A-Z]+\b|exit status \d+")
_OUR_OWN_REASONS = (
    ReasonKind.NOT_BUILT,
    ReasonKind.BUILD_FAILED,
    ReasonKind.NOT_A_PACKAGE,
    ReasonKind.OTHER_PLATFORM,
)
_IN_PLACE_OF = {
    ReasonKind.REMOVED: "it has been removed",
    ReasonKind.NOT_ALLOWED: "these settings do not allow it",
    ReasonKind.NEEDS_MORE: "its import needs more than the sandbox has",
    ReasonKind.DID_NOT_FINISH: "its import did not finish",
    ReasonKind.FLAKY: "its import fails only now and then",
    ReasonKind.NOT_FOLLOWED: "not all that it does could be followed",
    ReasonKind.NO_SANDBOX: "there was no sandbox to run it in",
}


def may_hold_secrets(info: RunInfo) -> bool:
    if any(public_argument(each) != each and not _is_inert(each) for each in info.arguments):
        return True
    for name, value in info.configuration.items():
        if name == "include" and re.fullmatch(r"nixpkgs=\S+", value):
            continue
        if name not in (*_SHOWN_SETTINGS, *_INERT_SETTINGS, *_ARGUMENT_FLAGS, "plugins"):
            return True
    return names_local_files(info)


def names_local_files(info: RunInfo) -> bool:
    """Whether its processes were given variables or files from outside the store."""
    plugins = info.configuration.get("plugins", "").split()
    if not all(StorePath.containing(path) or lies_in(path, [DRIVER_FOLDER]) for path in plugins):
        return True
    return not info.configuration.keys().isdisjoint(("env", "python", "preload_file", "shell"))


def public_argument(argument: Argument) -> Argument:
    if argument.flag != "arg":
        return replace(argument, value="…")
    from closurescan.nix.syntax import bindings_in  # It needs tree-sitter.

    if argument.value in ("{ }", "[ ]"):
        return argument
    bindings = bindings_in(argument.value)
    if bindings is None:
        return replace(argument, value="…")
    shown = []
    for name, value in bindings.items():
        is_harmless = _HARMLESS_CONFIG.fullmatch(name) and _PLAIN_VALUE.fullmatch(value)
        shown.append(f"{name} = {value if is_harmless else '…'};")
    return replace(argument, value=" ".join(["{", *shown, "}"]))


def public_configuration(info: RunInfo, arguments: Sequence[Argument]) -> dict[str, str]:
    """`arguments` are the public ones."""
    public = {}
    for name, value in info.configuration.items():
        if name in _SHOWN_SETTINGS:
            public[name] = value
        elif name in _ARGUMENT_FLAGS:
            public[name] = " ".join(f"{a.name} {a.value}" for a in arguments if a.flag == name)
        elif name != NIGHTLY:
            public[name] = "…"
    return public


def reason_of(package: PackageResult, position: str | None) -> str:
    """A diff must take these words for the same kind of reason as the real ones."""
    kind, text = package.reason_kind, package.reason or ""
    if kind in _OUR_OWN_REASONS:
        return text
    if package.outputs or kind is ReasonKind.REMOVED:
        return _IN_PLACE_OF.get(kind or ReasonKind.UNREADABLE, "its files could not be read")
    if is_breakage(kind, text):
        where = f" at {position}" if position else ""
        return f"it could not be evaluated: Nix has met {kind_of_error(text)}{where}; {WITHHELD}"
    if is_our_limit(text):
        return "it could not be evaluated: Nix did not finish within the limits of this sweep"
    if refusal := refusal_in(text):
        return f"Package '{refusal.package}' in the set {refusal.ground}"
    if kind is ReasonKind.REFUSED:
        return "it is marked as broken or unsupported"
    return _IN_PLACE_OF.get(kind or ReasonKind.UNREADABLE, WITHHELD)


def reason_of_forecast(reason: str) -> str:
    """Only one of them quotes Nix."""
    start, is_quoted, _ = reason.partition("could not be read")
    return start + is_quoted


def failure_of_sweep(failure: str) -> str:
    if failure.startswith(NOTHING_CHECKED):
        return NOTHING_CHECKED
    return f"it has met {kind_of_error(failure)}; {WITHHELD}"


def error_of(error: str) -> str:
    """Keep of a run's error what cannot hold a value."""
    if plain := _PLAIN_ERROR.match(error):
        return plain[0]
    kind = _KIND_OF_ENDING.match(error)
    return f"{kind[0] if kind else 'an error'}; {WITHHELD}"


def _is_inert(argument: Argument) -> bool:
    return argument.flag == "option" and _INERT_OPTIONS.fullmatch(argument.name) is not None
