"""What `fix` has done, in words."""

from collections.abc import Iterator

from closurescan.model.paths import short_position
from closurescan.model.repairs import Proof, Repair
from closurescan.model.text import counted

_PROOFS = {
    Proof.EVALUATED: "it evaluates, and the forecast is clear; --build builds and imports it",
    Proof.BUILT: "it was built, scanned and really imported",
}


def repair_sentences(target: str, repair: Repair) -> Iterator[str]:
    for cause in repair.cured:
        where = (
            f"; the lasting change belongs at {short_position(cause.position)}"
            if cause.position
            else ""
        )
        yield f"cured: {cause.attribute or cause.name}{where}"
    for each in repair.unfixed:
        where = f" ({short_position(each.position)})" if each.position else ""
        yield f"not cured: {each.name}{where}: {each.reason}"
    if repair.rebuilds:
        yield f"{counted(repair.rebuilds.count, 'package')} of {repair.rebuilds.among} would rebuild"
    if repair.proof:
        yield f"proof: {_PROOFS[repair.proof]}"
    elif not repair.unfixed:
        yield f"{target} has nothing to cure"
