"""A change's problems in words, for someone who has never heard of us.

Each function takes `quote`, which marks the text that comes from packages.
"""

from collections.abc import Callable

from closurescan.history.causes import Cause, name_of_pin
from closurescan.history.diff import Change, Diff
from closurescan.history.news import lagging_in
from closurescan.model.forecasts import ForecastCause
from closurescan.model.reviews import Configuration, Covered
from closurescan.model.runs import attribute_of
from closurescan.model.text import counted, listed

Quote = Callable[[str], str]
_CONFIGURATIONS = {
    Configuration.DEFAULT: "the default configuration",
    Configuration.CUDA: "the CUDA configuration",
    Configuration.GIVEN: "the given configuration",
}


def title_of(cause: Cause, quote: Quote) -> str:
    if cause.complaint is not None:
        names = [quote(attribute_of(target)) for target in cause.targets]
        return f"Nix can no longer evaluate {listed(names, 1)}"
    if cause.pin:
        return f"{quote(name_of_pin(cause.pin))} will link {runtime_words(cause.pin)}"
    if cause.packages:
        return f"{quote(cause.title)} breaks {counted(len(cause.packages), 'package')}"
    return f"{quote(cause.title)} keeps packages from being imported together"


def runtime_words(cause: ForecastCause) -> str:
    if cause.library == "libstdc++":
        return f"the libstdc++ of {cause.links}, while the rest has that of {cause.set_links}"
    rest = f"the libstdc++ of {cause.set_links}" if cause.library == "libc++" else cause.set_links
    return f"{cause.links}, while the rest has {rest}"


def danger_of(cause: ForecastCause) -> str:
    if cause.library == "libc++":
        return (
            "These two C++ runtimes name their types differently, so C++ calls between them fail"
            " with `undefined symbol`."
        )
    what, version = (
        ("C library", "GLIBC") if cause.library == "glibc" else ("C++ runtime", "GLIBCXX")
    )
    return (
        f"A process gets only one {cause.library} (the {what}): the first that is loaded. If that is"
        f" the older one, importing what needs the newer fails with `version {version}_… not found`."
    )


def lagging_sentences(diff: Diff, quote: Quote, place: Quote) -> list[str]:
    """Name the pins that are not new, and that the set has moved further away from."""
    sentences = []
    for cause in lagging_in(diff):
        if pin := cause.pin:
            where = f" at {place(pin.line_to_change)}" if pin.line_to_change else ""
            sentences.append(
                f"{quote(name_of_pin(pin))} stays on {pin.links}{where}, and the set moves to"
                f" {pin.set_links}: {counted(len(cause.packages), 'package')} exposed"
            )
    for each in diff.review.lagging_compilers if diff.review else ():
        names = listed([quote(attribute_of(name)) for name in each.builds_only], 3)
        sentences.append(f"{quote(each.compiler)} still builds {names}, with no mix of runtimes")
    return sentences


def configurations_of(diff: Diff) -> str:
    covered = diff.review.covered if diff.review else ()
    return listed([_CONFIGURATIONS[each.configuration] for each in covered])


def reach_sentences(diff: Diff) -> list[str]:
    """Say what a review has left out, and how far it went beyond the changed packages."""
    covered = diff.review.covered if diff.review else ()
    sentences = []
    if lacking := max((each.never_evaluate for each in covered), default=0):
        verb = "evaluates" if lacking == 1 else "evaluate"
        sentences.append(f"{counted(lacking, 'other package')} {verb} at neither revision.")
    if nested := max((each.nested_sets for each in covered), default=0):
        sentences.append(f"The review leaves out {counted(nested, 'nested set')}.")
    if covered and (removed := diff.packages[Change.REMOVED]):
        sentences.append(f"The change removes {counted(len(removed), 'package')}.")
    if covered and diff.coverage.changed > diff.coverage.unchecked:
        sentences.insert(0, _neighbour_words(max(covered, key=lambda c: c.neighbours.tried), diff))
    return sentences


def _neighbour_words(covered: Covered, diff: Diff) -> str:
    it = covered.neighbours
    if it.tried:
        rest = f"; {counted(it.untried, 'other')} had none and were left out" * bool(it.untried)
        return (
            f"They were also tried in one process with {counted(it.tried, 'unchanged package')},"
            f" {it.from_cache:,} of those from cached traces{rest}."
        )
    if not it.untried:
        why = "none was among those evaluated"
    else:
        why = "none has binaries here" if diff.coverage.scanned else "that takes their binaries"
    return f"They were not tried beside unchanged packages: {why}."
