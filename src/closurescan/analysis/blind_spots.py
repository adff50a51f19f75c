"""Says what an import did that could not be followed, so that no gap passes in silence."""

from collections.abc import Sequence

from closurescan.analysis.context import ScanContext
from closurescan.imports.state import BlindSpots
from closurescan.model.loading import Failure, Kind
from closurescan.model.paths import short
from closurescan.model.results import NoteKind
from closurescan.model.text import listed


def note_blind_spots(
    context: ScanContext, blind: BlindSpots, asked: Sequence[str], failure: Failure | None
) -> None:
    for file, may_load in blind.unparsed.items():
        message = f"parts of {short(file)} do not parse, so imports in them may be missed"
        if may_load:
            context.gaps.append(message)
        elif context.is_own(file):
            context.note(NoteKind.UNPARSED_SOURCE, message, path=file)
    if blind.sourceless:
        files = listed([short(file) for file in blind.sourceless])
        message = f"there is only bytecode for {files}, so imports in it are missed"
        # Other scans try every order anyway; with one copy of each library, none matters.
        if context.options.imports and context.linkage.duplicated:
            context.gaps.append(message)
        else:
            context.note(NoteKind.UNPARSED_SOURCE, message, path=blind.sourceless[0])
    for file in blind.unseen_loads:
        message = (
            f"{short(file)} opens a library whose name only running it gives; --verify runs it"
        )
        context.note(NoteKind.UNFOLLOWED_LOAD, message, path=file)
    for file in filter(context.is_own, blind.unseen_imports):
        message = (
            f"{short(file)} imports a module whose name only running it gives; --verify runs it"
        )
        context.note(NoteKind.UNFOLLOWED_LOAD, message, path=file)
    for soname, file in blind.drivers.items():
        if context.is_own(file):
            message = f"{soname} is left for the machine's driver to supply"
            context.note(NoteKind.DRIVER_LIBRARY, message, soname)
    if failure is None or failure.kind is not Kind.MISSING_MODULE:
        _note_missing_modules(context, blind, asked)


def _note_missing_modules(context: ScanContext, blind: BlindSpots, asked: Sequence[str]) -> None:
    absent = [name for name in blind.missing if any(f"{m}.".startswith(f"{name}.") for m in asked)]
    if absent:
        context.gaps.append(f"there is no module {listed(absent)} to import")
    others = [name for name in blind.missing if name not in absent]
    whole_packages = [name for name in others if "." not in name]
    if whole_packages and asked and context.files.is_bare_store_path:
        context.gaps.append(
            f"it imports {listed(whole_packages)}, which its closure lacks; they may be behind a"
            " dev output, so scan the attribute or the .drv"
        )
    elif others:
        action = f"import {', '.join(asked)}" if asked else "its script"
        fails = "fails" if blind.surely_missing.intersection(others) else "may fail"
        context.note(
            NoteKind.MISSING_MODULE, f"{action} {fails}: there is no module {listed(others)}"
        )
