"""Sums up a package's dealings with versioned libraries, for comparing it with others."""

from collections import defaultdict

from closurescan.closure.runtimes.releases import CXX_RUNTIME, greatest_need, release_of_copy
from closurescan.model.paths import owner_of
from closurescan.model.results import Link
from closurescan.model.usage import Brought, Need, Runtime, RuntimeUse
from closurescan.scanner.analysis.context import ScanContext


def links_of(context: ScanContext, usage: RuntimeUse) -> tuple[Link, ...]:
    own = [facts for path, facts in context.files.elf_files.items() if context.files.is_own(path)]
    return tuple(
        Link(
            runtime.soname,
            runtime.path,
            release_of_copy(runtime.path, runtime.versions),
            greatest_need(
                {v for facts in own for v in facts.version_needs.get(runtime.soname, ())}
            ),
        )
        for runtime in usage.linked
    )


def usage_of(context: ScanContext) -> RuntimeUse:
    linked: dict[str, Runtime] = {}
    for path, facts in context.files.elf_files.items():
        for soname in sorted(facts.needed) if context.files.is_own(path) else ():
            copy = context.linkage.intended_by(context.view.real_path(path), facts, soname)
            if copy and copy.facts.versions:
                linked.setdefault(copy.real_path, copy.runtime)

    held: dict[str, Runtime] = {}
    needs: dict[tuple[str, str], set[str]] = defaultdict(set)
    at_start = context.interpreter.by_name if context.interpreter else {}
    for session, steps in context.processes:
        for mapped in session.process.objects if steps.imports else ():
            soname, facts = mapped.facts.soname or "", mapped.facts
            if facts.versions and soname not in at_start:
                versions = tuple(sorted(facts.versions))
                held.setdefault(mapped.entry.path, Runtime(soname, mapped.path, versions))
            for library, needed in facts.version_needs.items():
                if library not in at_start:
                    needs[owner_of(mapped.entry.path), library].update(needed)
    return RuntimeUse(
        linked=tuple(sorted(linked.values(), key=lambda runtime: runtime.soname)),
        brought=tuple(
            Brought(owner, copy.runtime)
            for copy in context.linkage.copies(CXX_RUNTIME)
            for owner in sorted(set(map(owner_of, copy.users)) - {owner_of(copy.real_path)})
        ),
        held=tuple(held.values()),
        needs=tuple(Need(*key, tuple(sorted(versions))) for key, versions in needs.items()),
        interpreter=context.python.launch.program if context.python else None,
    )
