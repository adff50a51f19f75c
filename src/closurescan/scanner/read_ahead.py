"""Fills the facts cache with the outlines that a scan is about to ask for.

Following imports cannot be split between cores, but a third of it is outlining files, and a
rough walk of import lines can guess which. A wrong guess costs nothing but a spare core's time.
"""

import os
import re
from collections.abc import Iterator

from closurescan.elf.facts import ElfFacts
from closurescan.scanner.jobs import ScanJob, store_for
from closurescan.store.store import StoreConfig
from closurescan.store.view import View

_OUTLINES_PER_WRITE = 12
_IMPORT = re.compile(
    r"^ {0,4}(?:import ([\w.]+)|from (\.*)([\w.]*) import (\([^)]*|.*))", re.MULTILINE
)


def read_ahead(config: StoreConfig, job: ScanJob) -> None:
    from closurescan.imports.finder import Finder, Form, Spec
    from closurescan.imports.installation import site_folders

    store = store_for(config)
    view = store.view(job.closure)
    sites = [site for root in view.roots for site in site_folders(view, root)]
    path = (*sites, *map(os.path.dirname, sites))  # The standard library is above its own site.
    finder = Finder(view, ())
    own = (site for site in sites if site.startswith(job.package.outputs))
    given = job.options.imports or job.package.import_checks
    first = given or [module for site in own for module in finder.top_level_modules(site)]
    specs: dict[str, Spec | None] = {}
    pending = _as_stack([*first, *_likely_victims(view)])
    outlined = 0
    while pending:
        name = pending.pop()
        if name in specs:
            continue
        above, _, last = name.rpartition(".")
        parent = specs.get(above)
        locations = (parent and parent.locations) if above else path
        spec = specs[name] = finder.find(last, locations) if locations else None
        if spec and spec.file and spec.form is Form.SOURCE:
            imported = _imported_by(view.outline(spec.file).body, name if spec.locations else above)
            pending += _as_stack(list(imported))
            if (outlined := outlined + 1) % _OUTLINES_PER_WRITE == 0:
                store.cache.flush()
    store.cache.flush()


def _as_stack(names: list[str]) -> list[str]:
    """They come off in the order of their import, each after the packages above it."""
    return [name.rsplit(".", up)[0] for name in names[::-1] for up in range(name.count(".") + 1)]


def _likely_victims(view: View) -> Iterator[str]:
    """The search for a clash imports what needs a version that some library in reach lacks."""
    binaries = [pair for root in view.roots for pair in view.index(root).binaries.items()]
    files = [(name, facts) for name, facts in binaries if isinstance(facts, ElfFacts)]
    in_all: dict[str | None, frozenset[str]] = {}
    for _, facts in files:
        in_all[facts.soname] = in_all.get(facts.soname, facts.versions) & facts.versions
    for name, facts in files:
        needs = facts.version_needs.items()
        if any(not in_all[s].issuperset(versions) for s, versions in needs if s in in_all):
            yield ".".join(name.partition("/site-packages/")[2].split("/")[:-1][:2])


def _imported_by(body: str, package: str) -> Iterator[str]:
    for plain, dots, module, members in _IMPORT.findall(body):
        base = package.rsplit(".", len(dots) - 1)[0] if dots else ""
        name = plain or ".".join(filter(None, (base, module)))
        yield name
        yield from (f"{name}.{member}" for member in re.findall(r"\w+", members))
