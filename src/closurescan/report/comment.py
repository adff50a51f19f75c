"""A diff as a comment on a pull request, for a contributor who has never heard of us."""

import re
from collections.abc import Iterable, Iterator, Sequence

from closurescan.history.causes import Cause
from closurescan.history.diff import Change, Gap
from closurescan.history.grouping import in_one_line, why_unchecked
from closurescan.history.news import news_in
from closurescan.history.public import PublicDiff
from closurescan.model.changes import ChangedLine
from closurescan.model.findings import Verdict
from closurescan.model.forecasts import ForecastCause
from closurescan.model.loading import Kind
from closurescan.model.paths import short_position, without_hashes
from closurescan.model.results import PackageResult, ReasonKind
from closurescan.model.runs import attribute_of
from closurescan.model.text import clipped, counted, listed, printable
from closurescan.nix.reasons import refusal_in
from closurescan.report import wording
from closurescan.report.causes import danger_of, failing_orders, news_title, route_words
from closurescan.report.coverage import (
    configuration_words,
    configurations_of,
    coverage_words,
    lagging_sentences,
    settings_words,
)
from closurescan.scanner.diagnosis.fixes import fix_for_pin

_CAUSES_IN_FULL = 5
_NAMES_IN_SIGHT = 5
_NAMES_FOLDED = 100
_ENTRIES_FOLDED = 40
_LONGEST_PATCH = 4000
_LONGEST_COMMENT = 60_000  # GitHub refuses more than 65,536 characters.
_ONE_COPY = "A process gets only one copy of a library: the first that is loaded."
_ADAPTER = "`useLibsFrom` keeps the pinned compiler, and links the libstdc++ that the rest has."
_UNPROVEN = "**To try,** though it is not proven:"


def comment(diff: PublicDiff) -> str:
    return _Comment(diff).text()


class _Comment:
    """A comment is written section by section, the most urgent first."""

    def __init__(self, diff: PublicDiff) -> None:
        self._diff = diff
        self._causes = news_in(diff)
        self._unchecked = [*diff.packages[Change.NO_LONGER_CHECKED], *diff.unchecked(Gap.CHANGED)]

    def text(self) -> str:
        sections = [*self._lagging(), *self._news(), *self._background()]
        if not sections and not self._diff.exit_status:
            return f"**closurescan:** {self._outcome()}. {self._coverage()}\n"
        text = f"### closurescan: {self._outcome()}\n\n"
        for section in sections:
            if len(text) + len(section) > _LONGEST_COMMENT:
                text += "There is more than fits in a comment: see `--json`.\n\n"
                break
            text += f"{section}\n\n"
        return f"{text}**What was checked:** {self._coverage()}\n"

    def _outcome(self) -> str:
        diff = self._diff
        broken = [p for p in diff.regressions if p.verdict is Verdict.BROKEN]
        unbuilt = [p for p in broken if p.reason_kind is ReasonKind.BUILD_FAILED]
        unloadable = [p for p in broken if p.reason_kind is not ReasonKind.BUILD_FAILED]
        doubtful = [p for p in diff.regressions if p.verdict is not Verdict.BROKEN]
        lists = {
            "will no longer evaluate": diff.packages[Change.EVALUATION_BROKEN],
            "will fail to build": unbuilt,
            "will fail to load": unloadable,
            "may fail to load": [*doubtful, *diff.packages[Change.NEWLY_EXPOSED]],
            "cannot be built until those are mended": diff.packages[Change.BLOCKED],
            "could not be checked": self._unchecked,
        }
        parts = []
        for fate, packages in lists.items():
            if count := sum(not package.alias_of for package in packages):
                parts.append(f"{counted(count, 'package')} {fate}")
        if parts:
            return listed(parts)
        if self._causes:
            return "some packages can no longer be imported together"
        if diff.compared_nothing:
            return "no package could be checked"
        if diff.review and not diff.coverage.changed:
            return "no package has changed in what was looked at"
        if diff.coverage.forecast and not diff.coverage.scanned:
            return "no new mix of runtimes is forecast, and not every import could be tried"
        if diff.coverage.rehearsed and not diff.coverage.scanned:
            return "a rehearsal shows no new failure, but the changed code was not run"
        return "no new import or library failure was found"

    def _coverage(self) -> str:
        return f"For {self._scope()}: {coverage_words(self._diff, code)}"

    def _scope(self) -> str:
        run, review = self._diff.new.info, self._diff.review
        if not review:
            return code(configuration_words(run))
        if len(run.sets) > 3:
            sets = counted(len(run.sets), "attribute")
        else:
            sets = listed([*map(code, run.sets)]) or "no attribute"
        scope = f"{sets}, in {configurations_of(review)}"
        if settings := settings_words(run):
            scope += f" ({code(settings)})"
        return scope

    def _news(self) -> Iterator[str]:
        for cause in self._causes[:_CAUSES_IN_FULL]:
            yield "\n\n".join(self._in_full(cause))
        if rest := self._causes[_CAUSES_IN_FULL:]:
            yield _fold(counted(len(rest), "more new cause"), list(map(self._in_brief, rest)))
        if self._unchecked:
            entries = [f"{self._name(p)}: {_quoted_error(_why(p))}" for p in self._unchecked]
            shown = [f"- {entry}" for entry in entries[:_NAMES_IN_SIGHT]]
            yield "\n".join(["#### Not checked\n", *shown])
            if more := entries[_NAMES_IN_SIGHT:]:
                yield _fold(f"{len(more):,} more", more)

    def _lagging(self) -> Iterator[str]:
        """Only a change of the set's compiler has these, and then they are its list of work."""
        if pins := list(lagging_sentences(self._diff, code)):
            yield _fold(f"Not new, but further behind the set: {counted(len(pins), 'pin')}", pins)

    def _background(self) -> Iterator[str]:
        diff = self._diff
        for summary, change in (
            ("Failing before this change too", Change.STILL_FAILING),
            ("Failing when first run, and perhaps before", Change.FIRST_SEEN_BY_RUN),
            ("Fixed", Change.NEWLY_FIXED),
        ):
            if packages := diff.packages[change]:
                entries = [self._name(p) + _first_failure(p) for p in packages]
                yield _fold(f"{summary}: {counted(len(packages), 'package')}", entries)

    def _in_full(self, cause: Cause) -> Iterator[str]:
        explanation = self._diff.explanation_of(cause.id)
        pin = cause.pin or explanation.pin
        yield f"#### {news_title(cause, _quoted)}"
        yield " ".join(self._what_fails(cause))
        rows = [*_place_rows(explanation.line, pin), *self._effect_rows(cause, pin)]
        if rows:
            yield "\n".join(f"- **{label}:** {text}" for label, text in rows)
        if len(cause.targets) > _NAMES_IN_SIGHT:
            names = [code(attribute_of(target), 80) for target in cause.targets]
            yield folded(counted(len(names), "package"), [listed(names, _NAMES_FOLDED)])
        yield from _remedy(cause, pin, explanation.patch)

    def _what_fails(self, cause: Cause) -> Iterator[str]:
        if self._diff.is_from_cuda(*cause.packages):
            yield "This is with `cudaSupport` and `allowUnfree`."
        finding = cause.example
        if cause.complaint is not None:
            yield f"Nix says: {_quoted_error(cause.complaint, 600)}"
        elif finding:
            example = wording.example_words(finding, is_rehearsed=not cause.is_found)
            yield f"{_quoted(example, 600)}."
        if cause.pin:
            yield danger_of(cause.pin)
        elif finding and finding.failure.kind is Kind.MISSING_VERSION:
            yield _ONE_COPY
        if cause.complaint is None:
            yield _evidence(cause)
        earlier = filter(None, map(self._diff.earlier, cause.packages))
        if cause.is_found and any(package.verdict is Verdict.UNKNOWN for package in earlier):
            yield "It could not be scanned before the change, so the failure may be older."

    def _effect_rows(self, cause: Cause, pin: ForecastCause | None) -> Iterator[tuple[str, str]]:
        for sentence in self._diff.what_changed(cause)[:3]:
            yield "Changed", _quoted(sentence)
        if route := _route(cause, pin):
            yield "Route", route
        is_said = self._diff.is_from_cuda(*cause.packages)  # The cause's first words say so.
        if names := [self._name(p, with_configuration=not is_said) for p in cause.packages]:
            yield "Affects", listed(names, _NAMES_IN_SIGHT)
        if blocked := [code(attribute_of(name)) for name in cause.blocks]:
            yield "Blocks", listed(blocked, _NAMES_IN_SIGHT)
        if orders := failing_orders(cause):
            yield "Fails together", listed([*map(code, orders)], 3)
        people = (pin or cause).maintainers
        if people and (pin or cause.is_found):
            yield "Maintainers of the cause", code(wording.handles(people))

    def _in_brief(self, cause: Cause) -> str:
        words = news_title(cause, _quoted)
        if cause.is_found and cause.example:
            words += f" ({_quoted(wording.example_words(cause.example))})"
        elif cause.complaint:
            words += f" ({_quoted_error(cause.complaint, 200)})"
        if line := self._diff.explanation_of(cause.id).line:
            words += f", by {code(f'{line.file}:{line.line}')}"
        names = [code(attribute_of(target)) for target in cause.targets]
        return f"{words}: {listed(names, 2)}"

    def _name(self, package: PackageResult, *, with_configuration: bool = True) -> str:
        name = code(attribute_of(package.target))
        if with_configuration and self._diff.is_from_cuda(package):
            return f"{name} with CUDA"
        return name


def _place_rows(line: ChangedLine | None, pin: ForecastCause | None) -> Iterator[tuple[str, str]]:
    if line:
        place = f"{line.file}:{line.line}"
        label = "Your line" if line.is_certain else "Probably your line"
        removed = ", removed" if line.is_removed else ""
        yield label, f"{code(place)}{removed}: {code(line.text, 160)}"
        if pin and (pin.line_to_change or "").endswith(f"/{place}"):
            return
    if pin and pin.pin:
        yield "Pinned at", code(short_position(pin.pin))
    elif pin and pin.position:
        yield "Defined at", code(short_position(pin.position))


def _remedy(cause: Cause, pin: ForecastCause | None, patch: str | None) -> Iterator[str]:
    if patch and len(patch) <= _LONGEST_PATCH:
        proof = "the mix is gone" if pin else "the package has the dependency"
        words = f"**Patch,** for `git apply`. Evaluation shows that with it {proof}."
        if "useLibsFrom" in patch:
            words += f" {_ADAPTER}"
        yield words
        yield block(patch, "diff")
    elif pin:
        yield f"{_UNPROVEN} {_quoted(fix_for_pin(pin), 600)}"
    elif cause.example and cause.example.fix:
        yield f"{_UNPROVEN} {_quoted(cause.example.fix, 600)}"


def _first_failure(package: PackageResult) -> str:
    if findings := package.standing_findings:
        return f": {_quoted(wording.example_words(findings[0]), 400)}"
    return ""


def _evidence(cause: Cause) -> str:
    if any(package.reason_kind is ReasonKind.BUILD_FAILED for package in cause.packages):
        return "The log of its build shows it."
    if cause.example is None:
        return "This is a forecast from the derivations; it may also happen to work."
    if not cause.is_found:
        return "It is not built yet: this was rehearsed on the binaries from before the change."
    if cause.example.reproduction.confirmed:
        return "A real run shows it."
    return "Its binaries show it."


def _route(cause: Cause, pin: ForecastCause | None) -> str | None:
    """Show how the pinned package is depended on, or else how an import comes to the failure."""
    if pin:
        route = route_words(pin)
        if not route:
            return None
        return f"{code(route)}, which is built with it" if pin.is_stdenv else code(route)
    finding = cause.example
    if finding is None or not finding.reproduction.imports:
        return None
    paths = filter(None, (finding.blame.cause, finding.failure.victim))
    steps = [wording.import_words(finding.reproduction), *map(wording.package_words, paths)]
    return code(" -> ".join(dict.fromkeys(steps)))


def _why(package: PackageResult) -> str:
    """Of a package that is not built, the news is why it has no forecast either."""
    if package.forecast and package.forecast.reason:
        return package.forecast.reason
    return why_unchecked(package)


def _quoted(text: str, length: int = 300) -> str:
    return code(without_hashes(text), length)


def _quoted_error(text: str, length: int = 300) -> str:
    if refusal_in(text):
        return code(in_one_line(text), length)
    return _quoted(text, length)


def _fold(summary: str, entries: Sequence[str]) -> str:
    shown = list(entries[:_ENTRIES_FOLDED])
    if more := len(entries) - len(shown):
        shown.append(f"and {more:,} more, which `--json` lists")
    return folded(summary, (f"- {entry}" for entry in shown))


def code(text: str, length: int = 300) -> str:
    """A code span, in which no markup works and no @name pings."""
    text = clipped(printable(text), length)
    ticks = _longer_than_any_in(text)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def block(text: str, language: str) -> str:
    fence = _longer_than_any_in(text).rjust(3, "`")
    lines = ("\t".join(map(printable, line.split("\t"))) for line in text.splitlines())
    return "\n".join([fence + language, *lines, fence])


def folded(summary: str, lines: Iterable[str]) -> str:
    """The summary is HTML, so it must be our own words."""
    return "\n".join([f"<details><summary>{summary}</summary>", "", *lines, "", "</details>"])


def _longer_than_any_in(text: str) -> str:
    return "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
