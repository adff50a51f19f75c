"""What a diff has covered, and what it has left out, in words."""

from collections.abc import Iterator, Sequence

from closurescan.history.causes import name_of_pin
from closurescan.history.diff import Change, Diff
from closurescan.history.news import lagging_in
from closurescan.model.changes import Configuration, Covered, Review
from closurescan.model.paths import short_position, stem_of
from closurescan.model.results import PackageResult
from closurescan.model.runs import RunInfo, attribute_of
from closurescan.model.text import counted, listed
from closurescan.nix.reasons import refused_name
from closurescan.report.causes import Quote
from closurescan.report.wording import handles

_CONFIGURATIONS = {
    Configuration.DEFAULT: "the default configuration",
    Configuration.CUDA: "the CUDA configuration",
    Configuration.GIVEN: "the given configuration",
}
_SETTINGS_SHOWN = (
    *("name", "system", "arg", "argstr", "override_input"),
    *("imports", "env", "plugins", "shell"),
)


def configuration_words(run: RunInfo) -> str:
    """Say what was swept, and with which settings."""
    return f"{' '.join(run.sets)}; {settings_words(run) or 'default configuration'}"


def settings_words(run: RunInfo) -> str:
    """Name those of a run's settings that change packages."""
    given = run.configuration
    shown = [name for name in _SETTINGS_SHOWN if name in given]
    return "; ".join(given[name] if name == "arg" else f"{name} {given[name]}" for name in shown)


def configurations_of(review: Review) -> str:
    return listed([_CONFIGURATIONS[each.configuration] for each in review.covered])


def coverage_words(diff: Diff, quote: Quote = str) -> str:
    """Count the changed packages by how they were judged, and add the limits of a review."""
    coverage = diff.coverage
    counts = {
        f"scanned ({coverage.ran:,} by running their imports)": coverage.scanned,
        "rehearsed on earlier binaries": coverage.rehearsed,
        "forecast from derivations": coverage.forecast,
        "unchecked": coverage.unchecked,
    }
    words = f"{counted(coverage.changed, 'package')} changed"
    if judged := [f"{count:,} {how}" for how, count in counts.items() if count]:
        words += f"; {', '.join(judged)}"
    sentences = [f"{words}."]
    if diff.review and diff.review.covered:
        sentences += _limits(diff, diff.review.covered, quote)
    return " ".join(sentences)


def _limits(diff: Diff, covered: Sequence[Covered], quote: Quote) -> Iterator[str]:
    """Say how far a review went beyond the changed packages, and what it has left out."""
    if diff.coverage.changed > diff.coverage.unchecked:
        yield _neighbour_words(max(covered, key=lambda each: each.neighbours.tried), diff)
    if lacking := max(each.never_evaluate for each in covered):
        others = counted(lacking, "other package evaluates", "other packages evaluate")
        yield f"{others} at neither revision."
    if nested := max(each.nested_sets for each in covered):
        yield f"The review leaves out {counted(nested, 'nested set')}."
    if removed := diff.packages[Change.REMOVED]:
        yield f"The change removes {counted(len(removed), 'package')}."
    if marked := diff.packages[Change.MARKED_BROKEN]:
        yield _marked_words(marked, quote)
    if diff.coverage.rehearsed:
        yield (
            "A rehearsal runs the earlier code, and imports no submodule; --build tries what has"
            " changed in it."
        )
    dropped = sorted({name for each in covered for name in each.dropped})
    taken = f"It takes {listed([*map(quote, dropped)], 5)} out of some dependencies"
    if dropped and diff.coverage.forecast:
        yield (
            f"{taken}. Without binaries only runtimes were compared, so an import of that may now"
            " fail."
        )
    elif dropped and diff.coverage.rehearsed:
        yield f"{taken}, which a submodule may still need."
    if not any(each.changed for each in covered):
        sets = listed([*map(quote, diff.new.info.sets)], 3)
        yield f"Only {sets} was looked at; --set ATTR or --changed FILE looks further."


def _marked_words(packages: Sequence[PackageResult], quote: Quote) -> str:
    """Nix names the package that it refuses, also where that is only a dependency."""
    refused = (refused_name(package.reason or "") for package in packages)
    marked = sorted({stem_of(name) for name in refused if name})
    names = [attribute_of(package.target) for package in packages if not package.alias_of]
    others = [name for name in names if name.rpartition(".")[2] not in marked]
    words = f"It marks {listed([*map(quote, marked or names)], 5)} as broken"
    if marked and others:
        words += f", which takes {listed([*map(quote, others)], 5)} with it"
    return f"{words}."


def _neighbour_words(covered: Covered, diff: Diff) -> str:
    neighbours = covered.neighbours
    if neighbours.tried:
        words = (
            f"They were also tried in one process with {counted(neighbours.tried, 'unchanged package')},"
            f" {neighbours.from_cache:,} of those from cached traces"
        )
        if neighbours.untried:
            words += f"; {counted(neighbours.untried, 'other')} had none and were left out"
        return f"{words}."
    if not neighbours.untried:
        why = "none was among those evaluated"
    elif diff.coverage.scanned:
        why = "none has binaries here"
    else:
        why = "that takes their binaries"
    return f"They were not tried beside unchanged packages: {why}."


def lagging_sentences(diff: Diff, quote: Quote = str) -> Iterator[str]:
    """Name the pins that are not new, and that the set has moved further away from."""
    for cause in lagging_in(diff):
        if pin := cause.pin:
            words = f"{quote(name_of_pin(pin))} stays on {pin.links}"
            if pin.line_to_change:
                words += f" at {quote(short_position(pin.line_to_change))}"
            if pin.maintainers:
                words += f" ({quote(handles(pin.maintainers))})"
            exposed = counted(len(cause.packages), "package")
            yield f"{words}, and the set moves to {pin.set_links}: {exposed} exposed"
    if diff.review:
        for each in diff.review.lagging_compilers:
            names = listed([quote(attribute_of(name)) for name in each.builds_only], 3)
            yield f"{quote(each.compiler)} still builds {names}, with no mix of runtimes"
