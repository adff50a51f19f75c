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

_NEW_ABI = re.compile(r"__cxx11|B5cxx11")
_NAME_START = re.compile(r"_Z(N[KVRO]*)?")


def clues_to(
    view: View, failure: Failure, env: Environment, program: str | None
) -> tuple[Clues, str | None]:
    """Return the clues, and the same in words."""
    facts = view.facts(failure.required_by)
    if mismatch := string_abi_mismatch(view, failure):
        return Clues(other_string_abi=True), mismatch
    if failure.kind is Kind.MISSING_LIBRARY and "/" not in (failure.soname or "/"):
        started = view.facts(program or "")
        through_nix_ld = bool(started and starts_through_nix_ld(view, started, env.values))
        clues, words = _to_missing_library(view, failure, env, through_nix_ld=through_nix_ld)
        return replace(clues, through_nix_ld=through_nix_ld), words
    if facts and failure.provider and failure.provider.via in FROM_OUTSIDE:
        files = (f"{folder}/{failure.soname}" for folder in own_folders(view, failure.required_by))
        if meant := next((file for file in files if view.facts(file)), None):
            return Clues(
                shadowed=meant
            ), f"it shadows {short(meant)}, which the file was linked against"
    return Clues(other_package=_meant_to_define(view, failure)), None


def _meant_to_define(view: View, failure: Failure) -> str | None:
    """Find the other package whose library has names like the one that is missing."""
    prefix = re.match(r"_Z\w*?N[KVR]*(\d{1,3})|_*[A-Za-z]\w+?_", failure.symbol or "")
    if failure.kind is not Kind.MISSING_SYMBOL or failure.provider or not prefix:
        return None
    family = (failure.symbol or "")[: prefix.end() + int(prefix[1] or 0)]
    owners = ((owner_of(view.real_path(file)), file) for file in failure.libraries)
    victim = owner_of(view.real_path(failure.required_by))
    others = (
        pair
        for pair in owners
        if pair[0] != victim and not is_base_runtime(os.path.basename(pair[1]))
    )
    return next((owner for owner, file in others if view.symbols(file).defined_names(family)), None)


def _to_missing_library(
    view: View, failure: Failure, env: Environment, *, through_nix_ld: bool
) -> tuple[Clues, str | None]:
    soname, asker = failure.soname or "", view.facts(failure.required_by)
    searched = [*_listed(env, "LD_LIBRARY_PATH"), *own_folders(view, failure.required_by)]
    for file in (f"{folder}/{soname}" for folder in searched):
        if asker and (other := view.facts(file)) and other.abi.bits != asker.abi.bits:
            words = (
                f"{short(file)} is {other.abi.bits}-bit, and the process is {asker.abi.bits}-bit"
            )
            return Clues(other_word_size=file), words
    for folder in () if through_nix_ld else _listed(env, "NIX_LD_LIBRARY_PATH"):
        if view.facts(f"{folder}/{soname}"):
            words = "NIX_LD_LIBRARY_PATH has it, but this program does not start through nix-ld"
            return Clues(in_nix_ld=folder), words
    beside = f"{os.path.dirname(view.real_path(failure.required_by))}/{soname}"
    if (
        asker
        and not view.is_mounted(beside)
        and not StorePath.containing(beside)
        and view.facts(beside)
    ):
        words = f"the host has {beside}, but RUNPATH is not inherited and Nix's loader looks nowhere else"
        return Clues(beside_host_library=beside), words
    for folder in searched:
        names = (
            name for name in view.listdir(folder) if library_name(name) == library_name(soname)
        )
        for facts in filter(None, (view.facts(f"{folder}/{name}") for name in names)):
            if facts.soname and facts.soname != soname:
                file = f"{folder}/{facts.soname}"
                return Clues(
                    renamed_to=file
                ), f"its search path has {short(file)}, so the soname has changed"
    return Clues(), None


def _listed(env: Environment, variable: str) -> list[str]:
    return [folder for folder in env.values.get(variable, "").split(":") if folder[:1] == "/"]


def string_abi_mismatch(view: View, failure: Failure) -> str | None:
    """Looks for the same function, mangled for libstdc++'s other ABI, in the victim's libraries."""
    symbol = failure.symbol or ""
    if failure.version or not (name := _qualified_name(symbol)):
        return None
    wants_new = bool(_NEW_ABI.search(symbol))
    for library in failure.libraries:
        twins = view.symbols(library).defined_names(name)
        if any(bool(_NEW_ABI.search(twin)) != wants_new for twin in twins):
            return (
                f"it was built with _GLIBCXX_USE_CXX11_ABI={int(wants_new)},"
                f" and {os.path.basename(library)} with {int(not wants_new)}"
            )
    return None


def _qualified_name(symbol: str) -> str | None:
    """A mangled name up to its parameters and ABI tags: each part is a length and that many bytes."""
    start = _NAME_START.match(symbol)
    if start is None:
        return None
    end = start.end()
    while length := re.match(r"\d{1,4}", symbol[end : end + 4]):
        end += length.end() + int(length[0])
        if not start[1]:
            break
    return symbol[:end] if end > start.end() else None


def with_python_clues(view: View, finding: Finding) -> Finding:
    site, is_installed, inside = (finding.failure.required_by or "").rpartition("-packages/")
    if not is_installed:
        return finding
    site += "-packages"
    if finding.failure.kind is Kind.MISSING_MODULE and _is_bound_later(view, site, finding):
        parent, _, name = (finding.failure.soname or "").rpartition(".")
        detail = f"it imports {name} from {parent}, which has not defined that at the time"
        return finding.with_failure(kind=Kind.IMPORT_ERROR, soname=None, detail=detail)
    if source := _source_hidden_by(view, site, inside):
        detail = f"no installed package lists it, and it hides {short(source)}"
        return finding.with_failure(
            detail=detail, clues=replace(finding.failure.clues, hidden_source=source)
        )
    return finding


def _is_bound_later(view: View, site: str, finding: Finding) -> bool:
    """Whether what looks like a missing submodule is a name that its package itself defines."""
    *packages, name = (finding.failure.soname or "").split(".")
    source = view.text(f"{site}/{'/'.join(packages)}/__init__.py") if packages else ""
    binding = (
        rf"(?:def|class) +{name}\b|{name} *(?::.*)?=|import +\S+ +as +{name}\b"
        rf"|from +(?!(?:\.|{'[.]'.join(packages)}) )\S+ +import +(?:\([^)]*|.*)\b{name}\b"
    )
    return name.isidentifier() and re.search(rf"(?m)^ *(?:{binding})", source) is not None


def _source_hidden_by(view: View, site: str, extension: str) -> str | None:
    """Find the module in whose place an extension of an earlier release is loaded."""
    folder, name = os.path.split(extension)
    source = os.path.join(folder, name.partition(".")[0] + ".py")
    if (
        not name.endswith(".so")
        or StorePath.containing(site)
        or not view.is_file(f"{site}/{source}")
    ):
        return None
    infos = (entry for entry in view.listdir(site) if entry.endswith(".dist-info"))
    records = "\n" + "\n".join(view.text(f"{site}/{info}/RECORD") for info in infos)
    is_left_over = f"\n{source}," in records and f"\n{extension}," not in records
    return f"{site}/{source}" if is_left_over else None
