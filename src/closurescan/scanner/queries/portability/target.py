"""Gets the files of a target, and judges whether they will load on another machine."""

from dataclasses import replace

from closurescan.errors import TimeLimitError, UnreadableError
from closurescan.model.portability import Portability
from closurescan.model.results import Verdict
from closurescan.nix.command import NixError
from closurescan.scanner.queries.portability.hosts import HostSystem
from closurescan.scanner.queries.portability.judge import judge
from closurescan.scanner.scanner import Scanner


def portability(
    scanner: Scanner, target: str, host: HostSystem | None, card: int | None
) -> Portability:
    try:
        subject, _ = scanner.open(scanner.evaluate(target))
        result = judge(subject, host, card)
    except (NixError, TimeLimitError, UnreadableError) as error:
        result = Portability(target, Verdict.UNKNOWN, reason=str(error))
    return replace(result, on=host.name if host else None, gpu=f"sm_{card}" if card else None)
