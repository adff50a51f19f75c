"""Checks that mapped objects get the versions and symbols that they need."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import starmap

from closurescan.closure.elf.facts import ElfFacts
from closurescan.closure.elf.symbols import Reference
from closurescan.loader.objects import Mapped
from closurescan.loader.search import Search
from closurescan.model.loading import Failure, Kind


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


class Binder:
    """Binds the symbols of the objects that one step of a process has mapped."""

    def __init__(self, search: Search, scope: Sequence[Mapped]) -> None:
        self._search = search
        self._symbols = cache(search.view.symbols)
        self._scope = scope
        self._recent: list[Mapped] = []  # those that have defined a symbol, the latest first

    def unbound(self, mapped: Mapped, *, fully: bool) -> Iterator[tuple[Reference, Failure]]:
        """Unless `fully`, only what it would have found in the libraries that it was built for."""
        displaced = self._displaced(mapped)
        if not fully and not any(self._may_lose(mapped, s, f) for s, (_, f) in displaced.items()):
            return
        # A symbol without a version can be lost only in a library without versions.
        suspects = {*displaced, *(None for _, facts in displaced.values() if not facts.versions)}
        for reference in self._symbols(mapped.path).references:
            is_suspect = reference.library in suspects
            lost_in = self._lost_in(reference, mapped, displaced) if is_suspect else None
            if (fully or lost_in) and (failure := self._bind(reference, mapped, lost_in)):
                yield reference, failure

    def _displaced(self, mapped: Mapped) -> dict[str, tuple[str, ElfFacts]]:
        """For each need that another copy has answered, the copy that was meant."""
        displaced = {}
        for soname, got in mapped.needs.items():
            meant = self._search.intended(soname, mapped.facts, mapped.origin)
            if meant is None or meant.entry.identity == got.entry.identity:
                continue
            if isinstance(meant.binary, ElfFacts):
                displaced[soname] = (meant.path, meant.binary)
        return displaced

    def _may_lose(self, mapped: Mapped, soname: str, meant: ElfFacts) -> bool:
        if not meant.versions:
            return True
        got = self._symbols(mapped.needs[soname].path)
        return not all(
            starmap(got.defines, self._symbols(mapped.path).versioned_needs.get(soname, ()))
        )

    def _lost_in(
        self, reference: Reference, mapped: Mapped, displaced: dict[str, tuple[str, ElfFacts]]
    ) -> str | None:
        """The need whose intended copy has the symbol, while the copy in its place has not."""
        wanted = (reference.name, reference.version)
        for soname, (path, facts) in displaced.items():
            could_supply = reference.library == soname if reference.library else not facts.versions
            if (
                could_supply
                and not self._symbols(mapped.needs[soname].path).defines(*wanted)
                and self._symbols(path).defines(*wanted)
            ):
                return soname
        return None

    def _bind(self, reference: Reference, mapped: Mapped, lost_in: str | None) -> Failure | None:
        soname = reference.library or lost_in
        named = mapped.needs.get(soname or "")
        wanted = (reference.name, reference.version)
        trips_assertion = False
        if named and reference.version:
            table = self._symbols(named.path)
            if table.has_version_numbers and table.defines(*wanted):
                return None  # The usual case, which spares a search of the whole scope.
            trips_assertion = not table.has_version_numbers
        # Which file has a symbol does not matter here, and most symbols come from a few files.
        is_plain = not (trips_assertion or reference.copied)
        if is_plain and any(self._symbols(each.path).defines(*wanted) for each in self._recent):
            return None
        for candidate in self._scope:
            skipped = reference.copied and candidate is mapped
            if not skipped and self._symbols(candidate.path).defines(*wanted):
                if trips_assertion and candidate is named:
                    break
                self._recent.insert(0, candidate)
                return None
        return Failure(
            Kind.MISSING_SYMBOL,
            mapped.path,
            soname,
            reference.version,
            reference.name,
            named.load if named else None,
            libraries=tuple(need.path for need in mapped.needs.values()),
            injection=mapped.load.injection,
        )
