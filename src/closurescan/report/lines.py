"""Styled text that is not yet tied to a terminal."""

from collections.abc import Sized

from closurescan.model.findings import Verdict
from closurescan.model.forecasts import Outlook

Span = tuple[str, str]  # text, and a rich style
Line = list[Span]

NAMES_SHOWN = 12  # of a list in a terminal
VERDICT_STYLES = {
    Verdict.BROKEN: "bold red",
    Verdict.AT_RISK: "bold yellow",
    Verdict.UNKNOWN: "bold magenta",
    Verdict.OK: "bold green",
    Verdict.SKIPPED: "dim",
}
# Not the colours of verdicts, so that `clear` is not taken for `ok`.
OUTLOOK_STYLES = {
    Outlook.LIKELY: "bold blue",
    Outlook.EXPOSED: "bold blue",
    Outlook.UNKNOWN: "magenta",
    Outlook.CLEAR: "cyan",
}


def plain(text: str = "", style: str = "") -> Line:
    return [(text, style)]


def labelled(label: str, text: str, indent: int = 4, style: str = "") -> Line:
    return [(f"{' ' * indent}{label:<7} ", "cyan"), (text, style)]


def overflow_lines(items: Sized, shown: int = NAMES_SHOWN, indent: int = 0) -> list[Line]:
    """Count the items that follow those that were shown, if there are any."""
    if len(items) <= shown:
        return []
    return [plain(f"{' ' * indent}and {len(items) - shown:,} more, in --json", "dim")]


def table(heading: list[str], rows: list[list[str]], styles: list[str] | None = None) -> list[Line]:
    """`styles` has one for each row."""
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]

    def line(cells: list[str], style: str) -> Line:
        return plain("  ".join(map(str.ljust, cells, widths)).rstrip(), style)

    return [line(heading, "bold"), *map(line, rows, styles or [""] * len(rows))]
