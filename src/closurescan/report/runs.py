"""Sweeps and their differences, for the terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence

from closurescan.history.causes import Cause, Culprit
from closurescan.history.diff import Change, Diff, Gap
from closurescan.history.grouping import forecast_causes, found_causes, why_unchecked
from closurescan.history.news import news_in
from closurescan.model.findings import Verdict
from closurescan.model.forecasts import Basis
from closurescan.model.paths import name_of, short_position, without_hashes
from closurescan.model.results import PackageResult
from closurescan.model.runs import Run, RunInfo
from closurescan.model.text import clipped, counted, listed
from closurescan.report import wording
from closurescan.report.causes import failing_orders, news_title, reach
from closurescan.report.coverage import configurations_of, coverage_words, lagging_sentences
from closurescan.report.forecasts import exposure_lines, likely_lines, outlook_tally
from closurescan.report.lines import (
    NAMES_SHOWN,
    VERDICT_STYLES,
    Line,
    labelled,
    overflow_lines,
    plain,
    table,
)
from closurescan.report.terminal import tally_line
from closurescan.report.wording import with_aside

_FIXES_SHOWN = 3
_ORDERS_SHOWN = 4


def sweep_lines(run: Run) -> Iterator[Line]:
    for cause in found_causes(run):
        yield from _cause_lines(cause, [])
        yield from _victim_lines(cause)
        yield plain()
    yield from exposure_lines(forecast_causes(run.packages))
    unknown = [p for p in run.packages if p.verdict is Verdict.UNKNOWN and not p.blocked_by]
    yield from _reason_lines("unknown", sorted(unknown, key=lambda p: p.forecast is not None))
    if foreseen := [package for package in run.packages if package.forecast]:
        yield [*outlook_tally(foreseen), (", of the packages that are not built", "")]
    bases = Counter(package.basis for package in run.packages)
    by_run, by_model = bases[Basis.RUN], bases[Basis.MODEL]
    if by_run or by_model:
        yield plain(f"{by_run:,} judged by a run, {by_model:,} by the model", "dim")
    recorded = with_aside(f"; recorded as run {run.info.id}", run.info.label)
    yield [*tally_line(run.packages), (recorded, "")]


def _victim_lines(cause: Cause) -> Iterator[Line]:
    for verdict in (Verdict.BROKEN, Verdict.AT_RISK):
        if victims := [package for package in cause.packages if package.verdict is verdict]:
            names = [p.target if p.open_findings else f"{p.target} (accepted)" for p in victims]
            yield labelled(verdict, listed(names, NAMES_SHOWN), 2, VERDICT_STYLES[verdict])
    if orders := failing_orders(cause):
        if len(orders) > _ORDERS_SHOWN:
            orders = [*orders[:_ORDERS_SHOWN], "…"]
        yield labelled("avoid", "; ".join(orders), 2)


def triage_lines(causes: Sequence[Cause], logs: Sequence[PackageResult]) -> Iterator[Line]:
    """Show what several logs have in common, the widest cause first."""
    for cause in causes:
        yield [(cause.title, "bold"), (f": {reach(cause)}", "")]
        for package in cause.packages[:NAMES_SHOWN]:
            finding = cause.findings_in(package)[0]
            yield plain(f"  {package.target}: {wording.example_words(finding)}")
            if package.position:
                owners = wording.handles(package.maintainers)
                yield labelled("at", f"{short_position(package.position)} ({owners})")
            yield labelled("fix", finding.fix or "", style="green")
        yield from overflow_lines(cause.packages, indent=2)
        yield plain()
    if unexplained := [log.target for log in logs if not log.findings]:
        yield plain(f"no known failure in {listed(unexplained, NAMES_SHOWN)}")


def diff_lines(diff: Diff) -> Iterator[Line]:
    for cause in diff.found_causes:
        yield from _cause_lines(cause, diff.what_changed(cause))
        for change in Change:
            if names := [_with_verdict(p) for p in cause.packages if diff.change_of(p) is change]:
                style = "" if change is Change.STILL_FAILING else "bold red"
                yield [(f"  {change.words}: ", style), (listed(names, NAMES_SHOWN), "")]
        yield plain()
    news = news_in(diff)
    yield from exposure_lines(news)
    yield from likely_lines(diff.packages[Change.NEWLY_EXPOSED])
    for cause in news:
        yield from _news_lines(cause, diff)
    for sentence in lagging_sentences(diff):
        yield [("further behind: ", "bold"), (sentence, "")]
    for change in (Change.NEWLY_FIXED, Change.NEW, Change.REMOVED):
        if names := [p.target for p in diff.packages[change]]:
            yield [(f"{change.words}: ", "bold"), (listed(names, NAMES_SHOWN), "")]
    yield from _reason_lines("no longer checked", diff.packages[Change.NO_LONGER_CHECKED])
    yield from _reason_lines("unchecked", diff.unchecked(Gap.CHANGED))
    covered = coverage_words(diff)
    if diff.review:
        covered = f"In {configurations_of(diff.review)}: {covered}"
    yield plain(covered, "dim")
    baseline = diff.old.info.name if diff.old else "nothing"
    yield plain(f"{baseline} → {diff.new.info.name}: {diff_tally(diff)}", "bold")


def _news_lines(cause: Cause, diff: Diff) -> Iterator[Line]:
    """Add what the lines about its cause have not said."""
    explanation = diff.explanation_of(cause.id)
    line, patch = explanation.line, explanation.patch
    if cause.complaint is None and not line and not patch:
        return
    heading = plain(news_title(cause), "bold")
    if diff.is_from_cuda(*cause.packages):
        heading += plain(" (with cudaSupport)")
    yield heading
    if cause.complaint is not None:
        yield labelled("error", clipped(cause.complaint, 400), 2)
        yield labelled("broken", listed(cause.targets, NAMES_SHOWN), 2, "bold red")
    if line:
        place = f"{line.file}:{line.line}"
        if line.is_removed:
            place += " (removed)"
        label = "line" if line.is_certain else "line?"
        yield labelled(label, f"{place}: {clipped(line.text, 160)}", 2)
    if patch:
        yield labelled("patch", "proven by evaluation:", 2)
        for text in patch.expandtabs().splitlines():
            yield plain(f"    {text}", "green")
    yield plain()


def diff_tally(diff: Diff) -> str:
    counts = [f"{len(found):,} {change.words}" for change, found in diff.packages.items() if found]
    if diff.new_conflicts:
        counts.append(counted(len(diff.new_conflicts), "new sibling conflict"))
    if diff.compared_nothing:
        counts.append("no binaries were compared")
    return ", ".join(counts) or "no change"


def history_lines(runs: Sequence[RunInfo]) -> list[Line]:
    rows = []
    for run in runs:
        started, revision = run.started[:16].replace("T", " "), (run.revision or "")[:12]
        sets = with_aside(" ".join(run.sets), run.configuration_name)
        rows.append([str(run.id), run.label or "", started, revision, sets, _outcome(run)])
    return table(["id", "label", "started (UTC)", "revision", "sets", "result"], rows)


def _outcome(run: RunInfo) -> str:
    if run.finished:
        return run.tally
    if run.failure:
        return f"failed: {clipped(run.failure, 60)}"
    return "unfinished"


def _cause_lines(cause: Cause, changes: list[str]) -> Iterator[Line]:
    accepted = " (accepted)" if cause.is_accepted else ""
    yield [(cause.title, "bold"), (f": {reach(cause)}{accepted}", "")]
    # One fix stands for all that link the library. A wrapper or a variable has its own.
    to_fix = [finding for finding in cause.findings() if not finding.is_brought_by_linking]
    if cause.example:
        yield labelled("example", wording.example_words(cause.example), 2)
        to_fix.insert(0, cause.example)
    for sentence in changes[:NAMES_SHOWN]:
        yield labelled("changed", sentence, 2)
    for culprit in cause.culprits[:NAMES_SHOWN]:
        yield labelled("cause", _culprit_words(culprit), 2)
    fixes = dict.fromkeys(finding.fix for finding in to_fix if finding.fix)
    for fix in list(fixes)[:_FIXES_SHOWN]:
        yield labelled("fix", fix, 2, "green")
    if cause.blocks:
        yield labelled("blocks", listed(cause.blocks, NAMES_SHOWN), 2)


def _culprit_words(culprit: Culprit) -> str:
    words = f"{name_of(culprit.path)} (no attribute was found)"
    if culprit.target:
        words = f"{culprit.target} ({wording.handles(culprit.maintainers)})"
    if culprit.position:
        words += f" at {culprit.position}"
    return words


def _reason_lines(label: str, packages: Sequence[PackageResult]) -> Iterator[Line]:
    for package in packages[:NAMES_SHOWN]:
        reason = clipped(without_hashes(why_unchecked(package)), 160)
        yield [(f"{label}: ", VERDICT_STYLES[Verdict.UNKNOWN]), (f"{package.target}: {reason}", "")]
    yield from overflow_lines(packages)


def _with_verdict(package: PackageResult) -> str:
    if package.open_findings:
        return f"{package.target} ({package.verdict})"
    return f"{package.target} ({package.verdict}, accepted)"
