"""Forecasts in words. They speak of what will be linked, or of what a rehearsal met."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from closurescan.history.causes import Cause
from closurescan.history.grouping import forecast_causes
from closurescan.model.findings import Verdict
from closurescan.model.forecasts import Basis, ForecastCause, Outlook, Toolchain
from closurescan.model.paths import short_position, without_hashes
from closurescan.model.results import Forecast, PackageResult
from closurescan.model.text import clipped, counted, listed
from closurescan.report import wording
from closurescan.report.causes import pin_words, route_words
from closurescan.report.lines import (
    NAMES_SHOWN,
    OUTLOOK_STYLES,
    Line,
    labelled,
    overflow_lines,
    plain,
)
from closurescan.report.wording import Label, handles
from closurescan.scanner.diagnosis.fixes import fix_for_pin

_CAUSES_SHOWN = 8


def forecast_headline(forecast: Forecast) -> str:
    if forecast.findings:
        return wording.headline(forecast.findings[0], is_rehearsed=True)
    if forecast.basis is Basis.REHEARSAL:
        return "its earlier binaries load with the new runtimes; only a scan can tell that it does"
    if forecast.outlook is Outlook.CLEAR:
        return "its derivations show no clash of runtimes; only a scan can tell that it loads"
    if not forecast.causes:
        return forecast.reason or ""
    mixes = []
    for library, own in {cause.library: cause.set_links for cause in forecast.causes}.items():
        others = sorted({c.links for c in forecast.causes if c.library == library})
        if library == "libc++":
            mixes.append(f"{listed(others)} with the set's libstdc++, from {own}")
        elif library not in ("libstdc++", "glibc"):
            mixes.append(f"{listed(others)} with {own}")
        else:
            mixes.append(f"{library} from {listed(others)} with the set's, from {own}")
    return f"it will mix {', and '.join(mixes)}"


def forecast_lines(target: str, forecast: Forecast, flags: Sequence[str]) -> Iterator[Line]:
    """Give what follows a package's first line. `flags` are those that selected the package."""
    if forecast.outlook is Outlook.UNKNOWN:
        yield plain(f"  no forecast: {without_hashes(forecast.reason or '')}")
        return
    if forecast.findings:
        for first, *alike in wording.by_provider(forecast.findings):
            yield plain(f"  {wording.headline(first, is_rehearsed=True)}", "bold")
            for label, text in wording.rows(first, alike):
                if label is not Label.TRY:  # There is nothing to run until it is built.
                    yield labelled(label, text)
    elif forecast.causes:
        yield plain(f"  {forecast_headline(forecast)}", "bold")
        for pin in forecast.causes[:_CAUSES_SHOWN]:
            yield labelled("cause", pin_words(pin))
            yield from _detail_lines(pin, indent=4)
        yield from overflow_lines(forecast.causes, _CAUSES_SHOWN, indent=4)
    else:
        yield plain(f"  {forecast_headline(forecast)}")
        return
    yield labelled("next", shlex.join(["closurescan", "fix", target, *flags]))


def outlook_lines(packages: Sequence[PackageResult], flags: Sequence[str]) -> Iterator[Line]:
    """What `forecast` prints: each of a few packages, or else the causes."""
    foreseen = [(package, package.forecast) for package in packages if package.forecast]
    if len(packages) <= _CAUSES_SHOWN:
        for package, forecast in foreseen:
            outlook = (forecast.outlook, OUTLOOK_STYLES[forecast.outlook])
            yield [(package.target, "bold"), (": ", ""), outlook, (" (a forecast)", "dim")]
            yield from forecast_lines(package.target, forecast, flags)
    else:
        yield from exposure_lines(forecast_causes(packages))
        yield from likely_lines(packages)
        yield from _unknown_lines(packages)
    if len(packages) > 1 or not foreseen:
        yield outlook_tally(packages)


def exposure_lines(causes: Sequence[Cause]) -> Iterator[Line]:
    for cause in causes:
        if pin := cause.pin:
            reach = f"; the set links {pin.set_links}. {counted(cause.dependants, 'dependant')}"
            yield [("forecast: ", "dim"), (pin_words(pin), "bold"), (reach, "")]
            yield from _detail_lines(pin, indent=2)
            names = listed(cause.targets, NAMES_SHOWN)
            yield labelled("exposed", names, 2, OUTLOOK_STYLES[Outlook.EXPOSED])
            yield plain()


def likely_lines(packages: Sequence[PackageResult]) -> Iterator[Line]:
    likely = [(p.target, p.forecast) for p in packages if p.forecast and p.forecast.findings]
    likely.sort(key=lambda pair: pair[1].outlook is not Outlook.LIKELY)
    for target, forecast in likely[:NAMES_SHOWN]:
        yield [
            (f"{forecast.outlook}: ", OUTLOOK_STYLES[forecast.outlook]),
            (f"{target}: {forecast_headline(forecast)}", ""),
        ]
    yield from overflow_lines(likely)


def count_outlooks(packages: Iterable[PackageResult]) -> dict[Outlook, int]:
    counts = Counter(package.forecast.outlook for package in packages if package.forecast)
    return {outlook: counts[outlook] for outlook in Outlook if counts[outlook]}


def outlook_tally(packages: Sequence[PackageResult]) -> Line:
    counts = [f"{count:,} {outlook}" for outlook, count in count_outlooks(packages).items()]
    skipped = sum(package.verdict is Verdict.SKIPPED for package in packages)
    if skipped:
        counts.append(f"{skipped:,} skipped")
    return plain("forecast: " + ", ".join(counts), "bold")


def toolchain_lines(
    toolchains: Sequence[Toolchain], packages: Sequence[PackageResult]
) -> Iterator[Line]:
    pins = [cause.pin for cause in forecast_causes(packages) if cause.pin]
    for toolchain in toolchains:
        if toolchain.is_default:
            standing = "the set's own"
        elif toolchain.linked_by:
            standing = "it cannot go while these link its runtime"
        else:
            standing = "no package links its runtime, but these builds need it"
        yield [(toolchain.compiler, "bold"), (f": {standing}", "")]
        for label, names in (
            ("linked by", toolchain.linked_by),
            ("dependants", toolchain.dependants),
            ("builds only", toolchain.builds_only),
        ):
            if names:
                yield labelled(f"{label:<11}", f"{len(names):,}: {listed(names, _CAUSES_SHOWN)}", 2)
        for pin in pins:
            if pin.links == toolchain.release and not toolchain.is_default:
                who = f"{pin.attribute or pin.name} at {_place_and_owners(pin)}"
                yield labelled(f"{'pinned by':<11}", who, 2)
        yield plain()
    yield from _unknown_lines(packages)
    conclusion = "no other compiler is needed here"
    if unknown := count_outlooks(packages).get(Outlook.UNKNOWN):
        conclusion += f", unless by the {counted(unknown, 'package')} with no forecast"
    yield plain(conclusion)
    yield outlook_tally(packages)


def _detail_lines(pin: ForecastCause, indent: int) -> Iterator[Line]:
    if pin.pin:
        yield labelled("pin", _place_and_owners(pin), indent)
    elif pin.attribute:
        yield labelled("at", _place_and_owners(pin), indent)
    if route := route_words(pin):
        yield labelled("route", route, indent)
    yield labelled("fix", fix_for_pin(pin), indent)


def _place_and_owners(pin: ForecastCause) -> str:
    return f"{short_position(pin.line_to_change or 'no position')} ({handles(pin.maintainers)})"


def _unknown_lines(packages: Sequence[PackageResult]) -> Iterator[Line]:
    reasons = [
        f"{package.target}: {clipped(without_hashes(package.forecast.reason or ''), 160)}"
        for package in packages
        if package.forecast and package.forecast.outlook is Outlook.UNKNOWN
    ]
    for reason in reasons[:NAMES_SHOWN]:
        yield [("unknown: ", OUTLOOK_STYLES[Outlook.UNKNOWN]), (reason, "")]
    yield from overflow_lines(reasons)
