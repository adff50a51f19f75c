"""What `fix` has done, in words."""

from collections.abc import Iterator
from dataclasses import replace

from closurescan.model.changes import Proof, Repair
from closurescan.model.paths import short_position
from closurescan.model.text import counted
from closurescan.report.wording import with_aside

_PROOFS = {
    Proof.EVALUATED: "it evaluates, and the forecast is clear; --build builds and imports it",
    Proof.BUILT: "it was built, scanned and really imported",
}


def repair_sentences(target: str, repair: Repair) -> Iterator[str]:
    for cause in repair.cured:
        sentence = f"cured: {cause.attribute or cause.name}"
        if cause.line_to_change and not repair.patch:
            sentence += f"; the lasting change belongs at {short_position(cause.line_to_change)}"
        yield sentence
    for added in repair.added:
        yield f"added: {added.dependency}, to the dependencies of {added.to}"
    for each in repair.unfixed:
        subject = with_aside(each.name, short_position(each.position or ""))
        yield f"not cured: {subject}: {each.reason}"
    if repair.rebuilds:
        yield f"{counted(repair.rebuilds.count, 'package')} of {repair.rebuilds.among} would rebuild"
    if repair.proof:
        yield f"proof: {_PROOFS[repair.proof]}"
        if repair.patch_root:
            yield f"apply it with `git apply` in {repair.patch_root}, or in a checkout of that tree"
    elif not repair.unfixed:
        yield f"{target} has nothing to cure"


def patch_sentences(target: str, repair: Repair) -> Iterator[str]:
    """Where there is no patch, what is cured and proven is the overlay's work."""
    if repair.overlay:
        yield from repair_sentences(target, replace(repair, cured=(), proof=None))
        yield "there is no patch, but an overlay is proven: run the same command without --patch"
    else:
        yield from repair_sentences(target, repair)
