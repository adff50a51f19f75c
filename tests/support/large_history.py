"""Made-up nights of the size of nixpkgs, with hundreds of failed imports from scores of causes."""

from dataclasses import replace

from closurescan.history.grouping import causes_of
from closurescan.history.history import History
from closurescan.history.triage import Mute, Triage
from closurescan.model.results import PackageResult, Reason, ReasonKind
from tests.support.runs import by_run, clash, exposed, package, record, run

PACKAGES, CAUSES, FAILING = 11_000, 80, 400
ADVICE = " You can install it anyway by allowing this package, using the following methods." * 12


def refused(name, at_fault):
    text = (
        f"Refusing to evaluate package 'python3.13-{at_fault}-0.19.1' in"
        f" /src/pkgs/{at_fault}/default.nix:43 because it is marked as insecure Known issues:{ADVICE}"
    )
    return PackageResult.without_package(
        f"python3Packages.{name}", Reason(ReasonKind.NOT_ALLOWED, text)
    )


def night(fixed=(), culprits_maintainer=None):
    """The package `lib7` is a cause, and `owner7` maintains it."""

    def member(number):
        name, by, cause = f"p{number}", [f"person{number % 2500}"], number % CAUSES
        if number < FAILING and cause not in fixed:
            return by_run(name, "broken", by=by, cause=f"lib{cause}", victim=f"lib{cause}")
        if FAILING <= number < FAILING + 100:
            return exposed(name, cause=f"pinned{number % 7}", by=[f"owner{number % 7}"])
        return replace(by_run(name, by=by), name=f"python3.13-{name}-1.0")

    owners = {n: f"owner{n}" for n in range(CAUSES)} | {CAUSES - 1: culprits_maintainer or "last"}
    return run(
        *map(member, range(PACKAGES)),
        *(by_run(f"lib{number}", by=[owner]) for number, owner in owners.items()),
        *(refused("beaker", "beaker"), *(refused(f"signs{n}", "ecdsa") for n in range(22))),
        *(package(name) for name in ("numpy", "scikit-learn", "contourpy", "torchvision")),
        package("torch", by=["cuda-team"]),
        conflicts=(
            clash(
                "torch",
                "at-risk",
                victim="contourpy",
                imports=("torch", "contourpy"),
                between=("python3Packages.torch", "python3Packages.contourpy"),
            ),
        ),
    )


def record_nights(db=None):
    """Two causes are fixed in the second night. One of the rest is claimed, and one is muted."""
    first, last = night(), night(fixed=(3, 4))
    record(first, last, db=db)
    claimed, muted, *_ = causes_of(last)
    with History(db and str(db)) as history:
        triage = Triage(history.database)
        triage.set_claim(claimed.id, "@owner0:localhost")
        triage.set_mute(muted.id, Mute("@admin:localhost", "2999-01-01", "upstream has a fix"))
