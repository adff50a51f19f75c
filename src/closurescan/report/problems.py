"""A change's problems in words, for someone who has never heard of us.

Each function takes `quote`, which marks the text that comes from packages.
"""

from collections.abc import Callable, Sequence

from closurescan.history.causes import Cause, name_of_pin
from closurescan.history.diff import Change, Diff
from closurescan.history.news import lagging_in
from closurescan.model.changes import Configuration, Covered
from closurescan.model.forecasts import ForecastCause
from closurescan.model.paths import stem_of
from closurescan.model.results import PackageResult
from closurescan.model.runs import attribute_of
from closurescan.model.text import counted, listed
from closurescan.nix.reasons import refusal_in
from closurescan.report.wording import handles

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
        words = f"{quote(cause.title)} breaks {counted(len(cause.packages), 'package')}"
        return f"{words}, and blocks {len(cause.blocks):,} more" if cause.blocks else words
    return f"{quote(cause.title)} keeps packages from being imported together"


def runtime_words(cause: ForecastCause) -> str:
    if cause.library == "libstdc++":
        return f"the libstdc++ of {cause.links}, while the rest has that of {cause.set_links}"
    rest = f"the libstdc++ of {cause.set_links}" if cause.library == "libc++" else cause.set_links
    return f"{cause.links}, while the rest has {rest}"


def danger_of(cause: ForecastCause) -> str:
    if not cause.is_of_a_toolchain:
        return (
            f"A process can use only one release of {cause.library}, so whatever was made for the"
            " other may fail to import or misbehave."
        )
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
            if pin.maintainers:
                where += f" ({quote(handles(pin.maintainers))})"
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


def reach_sentences(diff: Diff, quote: Quote = str) -> list[str]:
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
    if marked := diff.packages[Change.MARKED_BROKEN]:
        sentences.append(_marked_words(marked, quote))
    dropped = sorted({name for each in covered for name in each.dropped})
    if dropped and diff.coverage.forecast:
        sentences.append(
            f"It takes {listed([*map(quote, dropped)], 5)} out of some dependencies. Without"
            " binaries only runtimes were compared, so an import of that may now fail."
        )
    if covered and not any(each.changed for each in covered):
        sentences.append(
            f"Only {listed([*map(quote, diff.new.info.sets)], 3)} was looked at; --set ATTR or --changed FILE"
            " looks further."
        )
    if covered and diff.coverage.changed > diff.coverage.unchecked:
        sentences.insert(0, _neighbour_words(max(covered, key=lambda c: c.neighbours.tried), diff))
    return sentences


def _marked_words(packages: Sequence[PackageResult], quote: Quote) -> str:
    """Nix names the package that it refuses, also where that is only a dependency."""
    refusals = (refusal_in(package.reason or "") for package in packages)
    marked = sorted({stem_of(refusal.package) for refusal in refusals if refusal})
    names = [attribute_of(package.target) for package in packages if not package.alias_of]
    others = [name for name in names if name.rpartition(".")[2] not in marked]
    if not marked:
        return f"It marks {listed([*map(quote, names)], 5)} as broken."
    words = f"It marks {listed([*map(quote, marked)], 5)} as broken"
    return (
        f"{words}, which takes {listed([*map(quote, others)], 5)} with it."
        if others
        else f"{words}."
    )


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
