"""Checks that mapped objects get the versions and symbols that they need."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from closurescan.closure.elf.facts import ElfFacts
from closurescan.closure.elf.symbols import Reference
from closurescan.closure.runtimes.systems import is_part_of_glibc
from closurescan.loader.objects import Mapped
from closurescan.loader.search import Search
from closurescan.model.loading import Failure, Kind, Via


def missing_versions(mapped: Mapped, by_name: Mapping[str, Mapped]) -> Iterator[Failure]:
    for soname, versions in mapped.facts.version_needs.items():
        provider = by_name.get(soname) or mapped.needs.get(soname)
        if provider is None:
            if soname not in mapped.waived:
                detail = "it needs versions from a library that it does not load"
                yield Failure(Kind.BAD_FILE, mapped.path, soname, detail=detail)
            continue
        defined = provider.facts.versions
        if defined and not defined.issuperset(versions):  # Defining none draws only a warning.
            for version in versions:
                if version not in defined:
                    yield Failure(
                        Kind.MISSING_VERSION,
                        mapped.path,
                        soname,
                        version,
                        provider=provider.load,
                        injection=mapped.load.injection,
                    )


class _Displaced(NamedTuple):
    """The copy of a library that a file was built for, where the process has given it another."""

    soname: str
    path: str
    has_versions: bool


class Binder:
    """Binds the symbols of the objects that one step of a process has mapped."""

    def __init__(self, search: Search, scope: Sequence[Mapped]) -> None:
        self._search = search
        self._symbols = cache(search.view.symbols)
        self._scope = scope

    def unbound(self, mapped: Mapped, *, fully: bool) -> Iterator[tuple[Reference, Failure]]:
        """Unless `fully`, only what it would have found in the libraries that it was built for."""
        displaced = self._displaced(mapped)
        undefined = []
        if fully:
            files = (each.path for each in (mapped, *mapped.needs.values(), *self._scope))
            undefined = self._search.view.unbound(
                files, lambda: self._undefined(mapped, self._doubtful(mapped))
            )
        elif any(self._may_lose(mapped, copy) for copy in displaced):
            references = self._symbols(mapped.path).references
            lost = [each for each in references if self._lost_in(each, mapped, displaced)]
            undefined = self._undefined(mapped, lost)
        for reference in undefined:
            soname = reference.library or self._lost_in(reference, mapped, displaced)
            named = mapped.needs.get(soname or "")
            failure = Failure(
                Kind.MISSING_SYMBOL,
                mapped.path,
                soname,
                reference.version,
                reference.name,
                named.load if named else None,
                libraries=tuple(need.path for need in mapped.needs.values()),
                injection=mapped.load.injection,
            )
            yield reference, failure

    def _displaced(self, mapped: Mapped) -> list[_Displaced]:
        displaced = []
        for soname, got in mapped.needs.items():
            meant = self._search.intended(soname, mapped.facts, mapped.origin)
            if meant is None or meant.entry.identity == got.entry.identity:
                continue
            if isinstance(meant.binary, ElfFacts):
                displaced.append(_Displaced(soname, meant.path, bool(meant.binary.versions)))
        return displaced

    def _may_lose(self, mapped: Mapped, meant: _Displaced) -> bool:
        # What a program copies from a library is not among its needs.
        if not meant.has_versions or mapped.load.via is Via.PROGRAM:
            return True
        got = self._symbols(mapped.needs[meant.soname].path)
        for (version, library), needs in self._symbols(mapped.path).needs.items():
            if library == meant.soname and got.lacking(needs, version):
                return True
        return False

    def _lost_in(
        self, reference: Reference, mapped: Mapped, displaced: list[_Displaced]
    ) -> str | None:
        """Name the need whose intended copy has the symbol, while the copy in its place has not."""
        wanted = (reference.name, reference.version)
        for soname, path, has_versions in displaced:
            # A symbol without a version can be lost only in a library without versions.
            could_supply = reference.library == soname if reference.library else not has_versions
            if not could_supply or self._symbols(mapped.needs[soname].path).defines(*wanted):
                continue
            if self._symbols(path).defines(*wanted):
                return soname
        return None

    def _doubtful(self, mapped: Mapped) -> list[Reference]:
        """List the few references that need a close look. For most, any definition will do."""
        absent = self._absent_names(mapped)
        unversioned = self._unversioned(mapped)
        if not (absent or unversioned or mapped.load.via is Via.PROGRAM):
            return []
        return [
            each
            for each in self._symbols(mapped.path).references
            if each.name in absent or each.copied or each.library in unversioned
        ]

    def _absent_names(self, mapped: Mapped) -> set[str]:
        absent: set[str] = set()
        # The file's own needs are in the scope too, but are far likelier to have the name.
        candidates = list(dict.fromkeys([*mapped.needs.values(), *self._scope]))
        # A name without a version is hardly ever glibc's.
        glibc_last = sorted(candidates, key=lambda each: is_part_of_glibc(each.facts.soname or ""))
        for (version, library), needs in self._symbols(mapped.path).needs.items():
            pending, likeliest_first = needs, glibc_last
            if library in mapped.needs:
                likeliest_first = [mapped.needs[library], *candidates]
            for candidate in likeliest_first:
                if not pending:
                    break
                pending = self._symbols(candidate.path).lacking(pending, version)
            absent.update(os.fsdecode(name) for name, _ in pending)
        return absent

    def _undefined(self, mapped: Mapped, references: list[Reference]) -> list[Reference]:
        """Keep the references that the loader cannot bind, in their order."""
        unversioned, undefined = self._unversioned(mapped), []
        for reference in references:
            definer = self._definer(reference, mapped)
            if definer is None or definer is unversioned.get(reference.library or ""):
                undefined.append(reference)
        return undefined

    def _unversioned(self, mapped: Mapped) -> dict[str, Mapped]:
        """glibc fails an assertion if it finds a version's symbol in a library that has none."""
        return {
            soname: need
            for soname, need in mapped.needs.items()
            if soname in mapped.facts.version_needs
            and not self._symbols(need.path).has_version_numbers
        }

    def _definer(self, reference: Reference, mapped: Mapped) -> Mapped | None:
        for candidate in self._scope:
            if reference.copied and candidate is mapped:
                continue
            if self._symbols(candidate.path).defines(reference.name, reference.version):
                return candidate
        return None
