"""Looks around a failure for what explains it better than the loader's message does."""

import os
import re
from dataclasses import replace

from closurescan.closure.runtimes.releases import library_name
from closurescan.closure.runtimes.systems import is_base_runtime
from closurescan.closure.store.view import View
from closurescan.loader.launch.environment import Environment
from closurescan.loader.search import own_folders
from closurescan.loader.system import starts_through_nix_ld
from closurescan.model.findings import Clues, Finding
from closurescan.model.loading import FROM_OUTSIDE, Failure, Kind
from closurescan.model.paths import StorePath, owner_of, short

_NAME_START = re.compile(r"_Z(N[KVRO]*)?")


def clues_to(
    view: View, failure: Failure, env: Environment, program: str | None
) -> tuple[Clues, str | None]:
    """Return the clues, and the same in words."""
    if mismatch := _string_abi_mismatch(view, failure):
        return Clues(other_string_abi=True), mismatch
    if failure.kind is Kind.MISSING_LIBRARY and failure.soname and "/" not in failure.soname:
        started = view.facts(program or "")
        through_nix_ld = bool(started and starts_through_nix_ld(view, started, env.values))
        clues, words = _to_missing_library(view, failure, env, through_nix_ld=through_nix_ld)
        return replace(clues, through_nix_ld=through_nix_ld), words
    is_from_outside = failure.provider and failure.provider.via in FROM_OUTSIDE
    if is_from_outside and view.facts(failure.required_by):
        for folder in own_folders(view, failure.required_by):
            if view.facts(meant := f"{folder}/{failure.soname}"):
                words = f"it shadows {short(meant)}, which the file was linked against"
                return Clues(shadowed=meant), words
    return Clues(other_package=_meant_to_define(view, failure)), None


def _meant_to_define(view: View, failure: Failure) -> str | None:
    """Find the other package whose library has names like the one that is missing."""
    symbol = failure.symbol or ""
    prefix = re.match(r"_Z\w*?N[KVR]*(\d{1,3})|_*[A-Za-z]\w+?_", symbol)
    if failure.kind is not Kind.MISSING_SYMBOL or failure.provider or not prefix:
        return None
    namespace_length = int(prefix[1] or 0)
    family = symbol[: prefix.end() + namespace_length]
    victim = owner_of(view.real_path(failure.required_by))
    for library in failure.libraries:
        owner = owner_of(view.real_path(library))
        is_another = owner != victim and not is_base_runtime(os.path.basename(library))
        if is_another and view.symbols(library).defined_names(family):
            return owner
    return None


def _to_missing_library(
    view: View, failure: Failure, env: Environment, *, through_nix_ld: bool
) -> tuple[Clues, str | None]:
    soname, asker = failure.soname or "", view.facts(failure.required_by)
    searched = [*_folders_in(env, "LD_LIBRARY_PATH"), *own_folders(view, failure.required_by)]
    for folder in searched:
        file = f"{folder}/{soname}"
        if asker and (other := view.facts(file)) and other.abi.bits != asker.abi.bits:
            sizes = f"{other.abi.bits}-bit, and the process is {asker.abi.bits}-bit"
            return Clues(other_word_size=file), f"{short(file)} is {sizes}"
    for folder in _folders_in(env, "NIX_LD_LIBRARY_PATH"):
        if not through_nix_ld and view.facts(f"{folder}/{soname}"):
            words = "NIX_LD_LIBRARY_PATH has it, but this program does not start through nix-ld"
            return Clues(in_nix_ld=folder), words
    beside = f"{os.path.dirname(view.real_path(failure.required_by))}/{soname}"
    is_the_hosts = not view.is_mounted(beside) and not StorePath.containing(beside)
    if asker and is_the_hosts and view.facts(beside):
        words = f"the host has {beside}, but RUNPATH is not inherited and Nix's loader looks nowhere else"
        return Clues(beside_host_library=beside), words
    if renamed := _under_another_soname(view, soname, searched):
        words = f"its search path has {short(renamed)}, so the soname has changed"
        return Clues(renamed_to=renamed), words
    return Clues(), None


def _under_another_soname(view: View, soname: str, folders: list[str]) -> str | None:
    for folder in folders:
        for name in view.listdir(folder):
            if library_name(name) != library_name(soname):
                continue
            facts = view.facts(f"{folder}/{name}")
            if facts and facts.soname and facts.soname != soname:
                return f"{folder}/{facts.soname}"
    return None


def _folders_in(env: Environment, variable: str) -> list[str]:
    return [folder for folder in env.values.get(variable, "").split(":") if folder.startswith("/")]


def _string_abi_mismatch(view: View, failure: Failure) -> str | None:
    """Look for the same function, mangled for libstdc++'s other ABI, in the victim's libraries."""
    symbol = failure.symbol or ""
    if failure.version or not (name := _qualified_name(symbol)):
        return None
    wanted = _string_abi_of(symbol)
    for library in failure.libraries:
        for abi in map(_string_abi_of, view.symbols(library).defined_names(name)):
            if abi != wanted:
                other = os.path.basename(library)
                return f"it was built with _GLIBCXX_USE_CXX11_ABI={wanted}, and {other} with {abi}"
    return None


def _string_abi_of(symbol: str) -> int:
    return 1 if "__cxx11" in symbol or "B5cxx11" in symbol else 0


def _qualified_name(symbol: str) -> str | None:
    """Cut a mangled name before its parameters and tags. A part is a length and that many bytes."""
    start = _NAME_START.match(symbol)
    if start is None:
        return None
    end = start.end()
    while length := re.match(r"\d{1,4}", symbol[end : end + 4]):
        end += length.end() + int(length[0])
        if not start[1]:  # Only a nested name has several parts.
            break
    return symbol[:end] if end > start.end() else None


def with_python_clues(view: View, finding: Finding) -> Finding:
    """Add what the files that are installed beside the failing one show."""
    failure = finding.failure
    site, is_installed, inside = (failure.required_by or "").rpartition("-packages/")
    if not is_installed:
        return finding
    site += "-packages"
    module = failure.soname or ""
    if failure.kind is Kind.MISSING_MODULE and _is_bound_later(view, site, module):
        parent, _, name = module.rpartition(".")
        detail = f"it imports {name} from {parent}, which has not defined that at the time"
        return finding.with_failure(kind=Kind.IMPORT_ERROR, soname=None, detail=detail)
    if source := _source_hidden_by(view, site, inside):
        detail = f"no installed package lists it, and it hides {short(source)}"
        clues = replace(failure.clues, hidden_source=source)
        return finding.with_failure(detail=detail, clues=clues)
    return finding


def _is_bound_later(view: View, site: str, module: str) -> bool:
    """Whether what looks like a missing submodule is a name that its package itself defines."""
    *packages, name = module.split(".")
    if not packages or not name.isidentifier():
        return False
    source = view.text(f"{site}/{'/'.join(packages)}/__init__.py")
    binding = (
        rf"(?:def|class) +{name}\b|{name} *(?::.*)?=|import +\S+ +as +{name}\b"
        rf"|from +(?!(?:\.|{'[.]'.join(packages)}) )\S+ +import +(?:\([^)]*|.*)\b{name}\b"
    )
    return re.search(rf"(?m)^ *(?:{binding})", source) is not None


def _source_hidden_by(view: View, site: str, extension: str) -> str | None:
    """Find the module in whose place an extension of an earlier release is loaded."""
    folder, name = os.path.split(extension)
    source = os.path.join(folder, name.partition(".")[0] + ".py")
    is_extension = name.endswith(".so")
    if not is_extension or StorePath.containing(site) or not view.is_file(f"{site}/{source}"):
        return None
    infos = (entry for entry in view.listdir(site) if entry.endswith(".dist-info"))
    records = "\n" + "\n".join(view.text(f"{site}/{info}/RECORD") for info in infos)
    is_left_over = f"\n{source}," in records and f"\n{extension}," not in records
    return f"{site}/{source}" if is_left_over else None
