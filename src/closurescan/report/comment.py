"""A diff as a comment on a pull request, for a contributor who has never heard of us."""

import re
from collections.abc import Iterable, Iterator, Sequence

from closurescan.history.causes import Cause
from closurescan.history.diff import Change
from closurescan.history.grouping import in_one_line, why_unchecked
from closurescan.history.news import news_in
from closurescan.history.public import PublicDiff
from closurescan.model.changes import Explanation
from closurescan.model.findings import Finding, Verdict
from closurescan.model.forecasts import ForecastCause
from closurescan.model.loading import Kind
from closurescan.model.paths import short_position, without_hashes
from closurescan.model.results import PackageResult, ReasonKind
from closurescan.model.runs import attribute_of
from closurescan.model.text import clipped, counted, listed, printable
from closurescan.nix.reasons import refusal_in
from closurescan.report import wording
from closurescan.report.forecasts import route_words
from closurescan.report.problems import (
    configurations_of,
    danger_of,
    lagging_sentences,
    reach_sentences,
    title_of,
)
from closurescan.report.runs import configuration_words, coverage_words
from closurescan.scanner.diagnosis.fixes import fix_for_pin

_CAUSES_IN_FULL = 5
_NAMES_IN_SIGHT = 5
_NAMES_FOLDED = 100
_ENTRIES_FOLDED = 40
_LONGEST_PATCH = 4000
_LONGEST_COMMENT = 60_000  # GitHub refuses more than 65,536 characters.
_ONE_COPY = "A process gets only one copy of a library: the first that is loaded."
_ADAPTER = "`useLibsFrom` keeps the pinned compiler, and links the libstdc++ that the rest has."


def comment(diff: PublicDiff) -> str:
    return _Comment(diff).text()


class _Comment:
    """Writes the sections of one comment."""

    def __init__(self, diff: PublicDiff) -> None:
        self._diff = diff
        self._causes = news_in(diff)
        self._unchecked = [*diff.packages[Change.NO_LONGER_CHECKED], *diff.changed_and_unchecked]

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
        doubtful = [p for p in diff.regressions if p.verdict is not Verdict.BROKEN]
        lists = {
            "will no longer evaluate": diff.packages[Change.EVALUATION_BROKEN],
            "will fail to load": broken,
            "may fail to load": [*doubtful, *diff.packages[Change.NEWLY_EXPOSED]],
            "cannot be built until those are mended": diff.packages[Change.BLOCKED],
            "could not be checked": self._unchecked,
        }
        hurt = {words: sum(not p.alias_of for p in found) for words, found in lists.items()}
        parts = [f"{counted(count, 'package')} {words}" for words, count in hurt.items() if count]
        if not parts and self._causes:
            return "some packages can no longer be imported together"
        if diff.compared_nothing and not parts:
            return "no package could be checked"
        if not parts and diff.review and not diff.coverage.changed:
            return "no package has changed in what was looked at"
        if not parts and diff.coverage.forecast and not diff.coverage.scanned:
            return "no new mix of runtimes is forecast, and not every import could be tried"
        return listed(parts) or "no new import or library failure was found"

    def _coverage(self) -> str:
        diff = self._diff
        info = diff.new.info
        if diff.review:
            sets, given = info.sets, configuration_words(info, with_sets=False)
            named = counted(len(sets), "attribute") if len(sets) > 3 else listed([*map(code, sets)])
            scope = f"{named or 'no attribute'}, in {configurations_of(diff)}"
            if given:
                scope += f" ({code(given)})"
        else:
            scope = code(configuration_words(info))
        return " ".join([f"For {scope}:", coverage_words(diff), *reach_sentences(diff, code)])

    def _news(self) -> Iterator[str]:
        for cause in self._causes[:_CAUSES_IN_FULL]:
            yield "\n\n".join(filter(None, self._in_full(cause)))
        if rest := self._causes[_CAUSES_IN_FULL:]:
            yield _fold(counted(len(rest), "more new cause"), list(map(self._in_brief, rest)))
        if self._unchecked:
            entries = [f"{self._name(p)}: {self._error(_why(p))}" for p in self._unchecked]
            shown = [f"- {entry}" for entry in entries[:_NAMES_IN_SIGHT]]
            yield "\n".join(["#### Not checked\n", *shown])
            if more := entries[_NAMES_IN_SIGHT:]:
                yield _fold(f"{len(more):,} more", more)

    def _lagging(self) -> Iterator[str]:
        """Only a change of the set's compiler has these, and then they are its list of work."""
        if pins := lagging_sentences(self._diff, code, self._position):
            yield _fold(f"Not new, but further behind the set: {counted(len(pins), 'pin')}", pins)

    def _background(self) -> Iterator[str]:
        diff = self._diff
        for summary, change in (
            ("Failing before this change too", Change.STILL_FAILING),
            ("Failing when first run, and perhaps before", Change.FIRST_SEEN_BY_RUN),
            ("Fixed", Change.NEWLY_FIXED),
        ):
            if packages := diff.packages[change]:
                entries = [self._name(p) + self._failure_of(p) for p in packages]
                yield _fold(f"{summary}: {counted(len(packages), 'package')}", entries)

    def _in_full(self, cause: Cause) -> Iterator[str | None]:
        known = self._diff.explanation_of(cause.id)
        pin = cause.pin or known.pin
        yield f"#### {title_of(cause, self._quoted)}"
        yield " ".join(self._what_fails(cause))
        yield "\n".join(f"- **{label}:** {text}" for label, text in self._rows(cause, known, pin))
        if len(cause.targets) > _NAMES_IN_SIGHT:
            names = [code(attribute_of(target), 80) for target in cause.targets]
            yield folded(counted(len(names), "package"), [listed(names, _NAMES_FOLDED)])
        if known.patch and len(known.patch) <= _LONGEST_PATCH:
            proof = "the mix is gone" if pin else "the package has the dependency"
            said = f"**Patch,** for `git apply`. Evaluation shows that with it {proof}."
            yield f"{said} {_ADAPTER}" if "useLibsFrom" in known.patch else said
            yield block(known.patch, "diff")
        elif fix := fix_for_pin(pin) if pin else cause.example and cause.example.fix:
            yield f"**To try,** though it is not proven: {self._quoted(fix, 600)}"

    def _what_fails(self, cause: Cause) -> Iterator[str]:
        if self._diff.is_from_cuda(*cause.packages):
            yield "This is with `cudaSupport` and `allowUnfree`."
        finding = cause.example
        if cause.complaint is not None:
            yield f"Nix says: {self._error(cause.complaint, 600)}"
        elif finding:
            yield f"{self._quoted(wording.example_words(finding, is_rehearsed=not cause.is_found), 600)}."
        if cause.pin:
            yield danger_of(cause.pin)
        elif finding and finding.failure.kind is Kind.MISSING_VERSION:
            yield _ONE_COPY
        if cause.complaint is None:
            yield _evidence(cause, finding)
        earlier = filter(None, map(self._diff.earlier, cause.packages))
        if cause.is_found and any(package.verdict is Verdict.UNKNOWN for package in earlier):
            yield "It could not be scanned before the change, so the failure may be older."

    def _rows(
        self, cause: Cause, known: Explanation, pin: ForecastCause | None
    ) -> Iterator[tuple[str, str]]:
        if line := known.line:
            place = f"{line.file}:{line.line}"
            yield (
                "Your line" if line.is_certain else "Probably your line",
                f"{code(place)}{', removed' * line.is_removed}: {code(line.text, 160)}",
            )
        if pin and pin.line_to_change and not (line and pin.line_to_change.endswith(f"/{place}")):
            yield "Pinned at" if pin.pin else "Defined at", self._position(pin.line_to_change)
        for sentence in self._diff.what_changed(cause)[:3]:
            yield "Changed", self._quoted(sentence)
        if route := route_words(pin) if pin else _loading_route(cause.example):
            words = code(route)
            if pin and pin.is_stdenv:
                words += ", which is built with it"
            yield "Route", words
        is_said = self._diff.is_from_cuda(*cause.packages)  # The cause's first words say so.
        if names := [self._name(p, with_configuration=not is_said) for p in cause.packages]:
            yield "Affects", listed(names, _NAMES_IN_SIGHT)
        if cause.blocks:
            yield (
                "Blocks",
                listed([code(attribute_of(name)) for name in cause.blocks], _NAMES_IN_SIGHT),
            )
        if orders := [
            code(f"import {', '.join(c.reproduction.imports or ())}") for c in cause.conflicts
        ]:
            yield "Fails together", listed(orders, 3)
        people = pin.maintainers if pin else cause.maintainers if cause.is_found else ()
        if people:
            yield "Maintainers of the cause", code(wording.handles(people))

    def _in_brief(self, cause: Cause) -> str:
        line = self._diff.explanation_of(cause.id).line
        said = f" ({self._error(cause.complaint, 200)})" if cause.complaint else ""
        if cause.is_found and cause.example:
            said = f" ({self._quoted(wording.example_words(cause.example), 300)})"
        where = f", by {code(f'{line.file}:{line.line}')}" if line else ""
        names = [code(attribute_of(target)) for target in cause.targets]
        return f"{title_of(cause, self._quoted)}{said}{where}: {listed(names, 2)}"

    def _name(self, package: PackageResult, *, with_configuration: bool = True) -> str:
        name = code(attribute_of(package.target))
        if with_configuration and self._diff.is_from_cuda(package):
            return f"{name} with CUDA"
        return name

    def _failure_of(self, package: PackageResult) -> str:
        first = next((finding for finding in package.findings if finding.stands), None)
        return f": {self._quoted(wording.example_words(first), 400)}" if first else ""

    def _position(self, position: str) -> str:
        return code(short_position(position))

    def _quoted(self, text: str, length: int = 300) -> str:
        return code(without_hashes(text), length)

    def _error(self, text: str, length: int = 300) -> str:
        return code(in_one_line(text) if refusal_in(text) else without_hashes(text), length)


def _evidence(cause: Cause, finding: Finding | None) -> str:
    if any(package.reason_kind is ReasonKind.BUILD_FAILED for package in cause.packages):
        return "The log of its build shows it."
    if cause.is_found and finding:
        return "A real run shows it." if finding.reproduction.confirmed else "Its binaries show it."
    if finding:
        return "It is not built yet: this was rehearsed on the binaries from before the change."
    return "This is a forecast from the derivations; it may also happen to work."


def _loading_route(finding: Finding | None) -> str | None:
    if finding is None or not finding.reproduction.imports:
        return None
    steps = (
        wording.package_words(path)
        for path in (finding.blame.cause, finding.failure.victim)
        if path
    )
    return " -> ".join(dict.fromkeys([f"import {', '.join(finding.reproduction.imports)}", *steps]))


def _why(package: PackageResult) -> str:
    """Of a package that is not built, the news is why it has no forecast either."""
    return (package.forecast and package.forecast.reason) or why_unchecked(package)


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
