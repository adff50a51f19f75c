"""Sweeps and their differences, for the terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence

from closurescan.history.causes import Cause, Culprit
from closurescan.history.diff import Change, Diff
from closurescan.history.grouping import forecast_causes, found_causes, why_unchecked
from closurescan.history.news import news_in
from closurescan.model.findings import Verdict
from closurescan.model.forecasts import Basis
from closurescan.model.paths import name_of, short_position, without_hashes
from closurescan.model.results import PackageResult
from closurescan.model.runs import Run, RunInfo
from closurescan.model.text import clipped, counted, listed
from closurescan.report import wording
from closurescan.report.forecasts import exposure_lines, likely_lines, outlook_tally
from closurescan.report.lines import VERDICT_STYLES, Line, labelled, plain, table
from closurescan.report.problems import (
    configurations_of,
    lagging_sentences,
    reach_sentences,
    title_of,
)
from closurescan.report.terminal import tally_line

_NAMES_SHOWN = 12
_FIXES_SHOWN = 3
_SETTINGS_SHOWN = (
    *("name", "system", "arg", "argstr", "override_input"),
    *("imports", "env", "plugins", "shell"),
)


def reach(cause: Cause) -> str:
    parts = [counted(len(cause.packages), "package")] if cause.packages else []
    parts += [counted(len(cause.conflicts), "sibling conflict")] if cause.conflicts else []
    if cause.blocks:
        return f"{' and '.join(parts)}, and blocks {len(cause.blocks):,} more"
    return " and ".join(parts) + (" by forecast" if cause.pin else "")


def maintainers_of(culprit: Culprit) -> str:
    return wording.handles(culprit.maintainers) if culprit.target else "no attribute was found"


def sweep_lines(run: Run) -> Iterator[Line]:
    for cause in found_causes(run):
        yield from _cause_lines(cause, [])
        for verdict in (Verdict.BROKEN, Verdict.AT_RISK):
            if names := [
                p.target + " (accepted)" * (not p.open_findings)
                for p in cause.packages
                if p.verdict is verdict
            ]:
                yield labelled(verdict, listed(names, _NAMES_SHOWN), 2, VERDICT_STYLES[verdict])
        if orders := [f"import {', '.join(f.reproduction.imports or ())}" for f in cause.conflicts]:
            yield labelled("avoid", "; ".join(orders[:4]) + "; …" * (len(orders) > 4), 2)
        yield plain()
    yield from exposure_lines(forecast_causes(run.packages))
    unknown = [package for package in run.packages if package.verdict is Verdict.UNKNOWN]
    unknown = [package for package in unknown if not package.blocked_by]
    yield from _reason_lines("unknown", sorted(unknown, key=lambda p: p.forecast is not None))
    if foreseen := [package for package in run.packages if package.forecast]:
        yield [*outlook_tally(foreseen), (", of the packages that are not built", "")]
    bases = Counter(package.basis for package in run.packages)
    if bases[Basis.RUN] or bases[Basis.MODEL]:
        yield plain(
            f"{bases[Basis.RUN]:,} judged by a run, {bases[Basis.MODEL]:,} by the model", "dim"
        )
    yield [*tally_line(run.packages), (f"; recorded as {_names(run.info)}", "")]


def triage_lines(causes: Sequence[Cause], logs: Sequence[PackageResult]) -> Iterator[Line]:
    """Show what several logs have in common, the widest cause first."""
    for cause in causes:
        yield [(cause.title, "bold"), (f": {reach(cause)}", "")]
        for package in cause.packages[:_NAMES_SHOWN]:
            finding = cause.findings_in(package)[0]
            yield plain(f"  {package.target}: {wording.example_words(finding)}")
            if package.position:
                owners = wording.handles(package.maintainers)
                yield labelled("at", f"{short_position(package.position)} ({owners})")
            yield labelled("fix", finding.fix or "", style="green")
        if len(cause.packages) > _NAMES_SHOWN:
            yield plain(f"  and {len(cause.packages) - _NAMES_SHOWN:,} more, in --json", "dim")
        yield plain()
    if unexplained := [log.target for log in logs if not log.findings]:
        yield plain(f"no known failure in {listed(unexplained, _NAMES_SHOWN)}")


def diff_lines(diff: Diff) -> Iterator[Line]:
    for cause in diff.found_causes:
        yield from _cause_lines(cause, diff.what_changed(cause))
        for change in Change:
            if names := [_with_verdict(p) for p in cause.packages if diff.change_of(p) is change]:
                style = "" if change is Change.STILL_FAILING else "bold red"
                yield [(f"  {change.words}: ", style), (listed(names, _NAMES_SHOWN), "")]
        yield plain()
    news = news_in(diff)
    yield from exposure_lines(news)
    yield from likely_lines(diff.packages[Change.NEWLY_EXPOSED])
    for cause in news:
        yield from _news_lines(cause, diff)
    for sentence in lagging_sentences(diff, str, short_position):
        yield [("further behind: ", "bold"), (sentence, "")]
    for change in (Change.NEWLY_FIXED, Change.NEW, Change.REMOVED):
        if names := [p.target for p in diff.packages[change]]:
            yield [(f"{change.words}: ", "bold"), (listed(names, _NAMES_SHOWN), "")]
    yield from _reason_lines("no longer checked", diff.packages[Change.NO_LONGER_CHECKED])
    yield from _reason_lines("unchecked", diff.changed_and_unchecked)
    covered = [coverage_words(diff), *reach_sentences(diff)]
    if diff.review:
        covered.insert(0, f"In {configurations_of(diff)}:")
    yield plain(" ".join(covered), "dim")
    yield plain(
        f"{diff.old.info.name if diff.old else 'nothing'} → {diff.new.info.name}: {diff_tally(diff)}",
        "bold",
    )


def _news_lines(cause: Cause, diff: Diff) -> Iterator[Line]:
    """Add what the lines about its cause have not said."""
    known = diff.explanation_of(cause.id)
    if not (cause.complaint is not None or known.line or known.patch):
        return
    only = " (with cudaSupport)" if diff.is_from_cuda(*cause.packages) else ""
    yield [(title_of(cause, str), "bold"), (only, "")]
    if cause.complaint is not None:
        yield labelled("error", clipped(cause.complaint, 400), 2)
        yield labelled("broken", listed(cause.targets, _NAMES_SHOWN), 2, "bold red")
    if line := known.line:
        removed = " (removed)" * line.is_removed
        yield labelled(
            "line" if line.is_certain else "line?",
            f"{line.file}:{line.line}{removed}: {clipped(line.text, 160)}",
            2,
        )
    if known.patch:
        yield labelled("patch", "proven by evaluation:", 2)
        yield from (plain(f"    {text}", "green") for text in known.patch.expandtabs().splitlines())
    yield plain()


def diff_tally(diff: Diff) -> str:
    counts = [f"{len(found):,} {change.words}" for change, found in diff.packages.items() if found]
    if diff.new_conflicts:
        counts.append(counted(len(diff.new_conflicts), "new sibling conflict"))
    if diff.compared_nothing:
        counts.append("no binaries were compared")
    return ", ".join(counts) or "no change"


def coverage_words(diff: Diff) -> str:
    it = diff.coverage
    ran = f" ({it.ran:,} by running their imports)"
    parts = {
        f"scanned{ran}": it.scanned,
        "rehearsed on earlier binaries": it.rehearsed,
        "forecast from derivations": it.forecast,
        "unchecked": it.unchecked,
    }
    judged = ", ".join(f"{count:,} {words}" for words, count in parts.items() if count)
    return f"{counted(it.changed, 'package')} changed" + (f"; {judged}." if judged else ".")


def configuration_words(run: RunInfo, *, with_sets: bool = True) -> str:
    """Say what was swept, and with which of the settings that change packages."""
    given = run.configuration
    settings = (
        given[name] if name == "arg" else f"{name} {given[name]}"
        for name in _SETTINGS_SHOWN
        if name in given
    )
    text = "; ".join(settings)
    return f"{' '.join(run.sets)}; {text or 'default configuration'}" if with_sets else text


def history_lines(runs: Sequence[RunInfo]) -> list[Line]:
    def state(info: RunInfo) -> str:
        if not info.finished:
            return f"failed: {clipped(info.failure, 60)}" if info.failure else "unfinished"
        return info.tally

    rows = [
        [
            str(i.id),
            i.label or "",
            i.started[:16].replace("T", " "),
            (i.revision or "")[:12],
            " ".join(i.sets) + f" ({i.configuration_name})" * bool(i.configuration_name),
            state(i),
        ]
        for i in runs
    ]
    return table(["id", "label", "started (UTC)", "revision", "sets", "result"], rows)


def _cause_lines(cause: Cause, changes: list[str]) -> Iterator[Line]:
    accepted = " (accepted)" if cause.is_accepted else ""
    yield [(cause.title, "bold"), (f": {reach(cause)}{accepted}", "")]
    if cause.example:
        yield labelled("example", wording.example_words(cause.example), 2)
    yield from (labelled("changed", sentence, 2) for sentence in changes[:_NAMES_SHOWN])
    for culprit in cause.culprits[:_NAMES_SHOWN]:
        where = f" at {culprit.position}" if culprit.position else ""
        who = f"{culprit.target or name_of(culprit.path)} ({maintainers_of(culprit)})"
        yield labelled("cause", who + where, 2)
    # One fix stands for all that link the library. A wrapper or a variable has its own.
    fixes = [cause.example.fix] if cause.example else []
    fixes += (finding.fix for finding in cause.findings() if not finding.is_brought_by_linking)
    for fix in list(dict.fromkeys(filter(None, fixes)))[:_FIXES_SHOWN]:
        yield labelled("fix", fix, 2, "green")
    if cause.blocks:
        yield labelled("blocks", listed(cause.blocks, _NAMES_SHOWN), 2)


def _reason_lines(label: str, packages: Sequence[PackageResult]) -> Iterator[Line]:
    for package in packages[:_NAMES_SHOWN]:
        reason = clipped(without_hashes(why_unchecked(package)), 160)
        yield [(f"{label}: ", VERDICT_STYLES[Verdict.UNKNOWN]), (f"{package.target}: {reason}", "")]
    if len(packages) > _NAMES_SHOWN:
        yield plain(f"and {len(packages) - _NAMES_SHOWN:,} more, in --json", "dim")


def _with_verdict(package: PackageResult) -> str:
    return f"{package.target} ({package.verdict}{'' if package.open_findings else ', accepted'})"


def _names(info: RunInfo) -> str:
    return f"run {info.id}" + (f" ({info.label})" if info.label else "")
