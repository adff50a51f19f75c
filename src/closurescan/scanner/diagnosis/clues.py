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
from closurescan.model.loading import FROM_OUTSIDE, Failure, Kind
from closurescan.model.paths import StorePath, owner_of, short
from closurescan.model.results import Clues
from closurescan.scanner.diagnosis.string_abi import string_abi_mismatch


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
