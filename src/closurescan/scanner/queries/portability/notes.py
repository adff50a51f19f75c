"""What is worth knowing about a shipment, though nothing is sure to fail."""

import os
from collections.abc import Iterator
from contextlib import suppress

from closurescan.closure.runtimes.drivers import is_driver_library
from closurescan.closure.runtimes.releases import newest
from closurescan.closure.runtimes.systems import is_base_runtime
from closurescan.closure.store.view import View
from closurescan.errors import UnreadableError
from closurescan.loader.search import Search
from closurescan.loader.system import System
from closurescan.model.loading import Via
from closurescan.model.paths import short
from closurescan.model.results import Note, NoteKind
from closurescan.model.text import listed
from closurescan.scanner.queries.portability.hosts import HostSystem
from closurescan.scanner.queries.portability.shipment import HostNeed, Shipment


def about_the_bundle(shipment: Shipment) -> Iterator[Note]:
    takes_more = shipment.host_loaders or any(is_base_runtime(n.soname) for n in shipment.needs)
    for loader in sorted(shipment.own_loaders):
        rest = (
            "but not all else" if takes_more else "so it needs nothing of the host's but the kernel"
        )
        yield Note(
            NoteKind.OWN_LOADER, f"it brings its own loader, {short(loader)}, {rest}", path=loader
        )
    for path, user in shipment.fixed_paths.items():
        message = f"{short(user)} finds {path} by its absolute path, so that must stay the same"
        yield Note(NoteKind.FIXED_PATH, message, path=path)
    for soname, users in _by_soname([n for n, fatal in shipment.unreached.items() if not fatal]):
        message = (
            f"it holds {soname}, out of reach of {_files(users)}: its code must load that first"
        )
        yield Note(NoteKind.OPTIONAL_LIBRARY, message, soname, users[0].file)


def about_host_libraries(needs: list[HostNeed], host: HostSystem | None) -> Iterator[Note]:
    for soname, users in _by_soname([need for need in needs if not is_base_runtime(need.soname)]):
        supplier = "the host's driver" if is_driver_library(soname) else "the host"
        version = newest(version for need in users for version in need.versions)
        wanted = f"{soname} (with {version})" if version else soname
        message = f"{supplier} has to supply {wanted}, for {_files(users)}"
        with suppress(UnreadableError):
            if host and host.has_files:
                message += (
                    f"; {host.name} {'has' if host.has(users[0].abi, soname) else 'lacks'} it"
                )
        yield Note(NoteKind.HOST_LIBRARY, message, soname, users[0].file)


def about_a_lone_file(view: View, shipment: Shipment) -> Iterator[Note]:
    """Whoever names one file of a bundle may have meant the whole."""
    for need in shipment.needs:
        facts = shipment.files[need.file]
        found = Search(view, System(facts.abi)).intended(
            need.name, facts, os.path.dirname(need.file)
        )
        if found and found.via is not Via.DIRECT:
            message = (
                f"here its {found.via} leads to {short(found.path)}, which counts as bundled only"
                " if the target is a folder or a package that holds both"
            )
            yield Note(NoteKind.HOST_LIBRARY, message, need.soname, found.path)
            return


def _by_soname(needs: list[HostNeed]) -> list[tuple[str, list[HostNeed]]]:
    groups: dict[str, list[HostNeed]] = {}
    for need in needs:
        groups.setdefault(need.soname, []).append(need)
    return sorted(groups.items())


def _files(needs: list[HostNeed]) -> str:
    return listed(list(dict.fromkeys(short(need.file) for need in needs)), 1)
