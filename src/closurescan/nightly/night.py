"""Runs one night. A step that fails does not stop those after it from saying so."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from closurescan.errors import ClosurescanError
from closurescan.history.diff import Diff
from closurescan.history.history import History, now
from closurescan.matrix.notify import Notifier
from closurescan.model.progress import Progress
from closurescan.model.runs import RunInfo
from closurescan.nightly.config import Config
from closurescan.report.site.pages import Report, pages_of
from closurescan.report.site.publish import publish
from closurescan.settings.suppressions import Suppressions
from closurescan.sweep.sweeper import Sweep, run_sweep


@dataclass
class Night:
    diff: Diff | None = None  # None if the sweep failed
    errors: list[str] = field(default_factory=list)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        try:
            yield
        except ClosurescanError as error:
            self.errors.append(f"the {name} failed: {error}")


def run_night(config: Config, history: History, progress: Progress) -> Night:
    sweep = Sweep(
        config.sets,
        config.nix,
        config.options,
        label=now()[:10],
        jobs=config.jobs,
        scheduler=config.scheduler,
        suppressions=Suppressions.load(config.suppressions, progress.warn),
        must_check_something=True,
    )
    night = Night()
    with night.step("sweep"):
        run_sweep(sweep, history, progress)
    swept = not night.errors
    series = RunInfo("", "", sets=sweep.sets, configuration=sweep.configuration).series
    runs = [info for info in history.runs() if info.series == series]
    last_good = next((info for info in reversed(runs) if info.finished), None)
    with night.step("report"):
        report = Report.from_history(history, last_good, None, config.addresses)
        night.diff = report.diff if swept else None
        publish(config.output, pages_of(report))
    if config.matrix:
        with night.step("notification"):
            Notifier(history, config.matrix, config.addresses).send(runs[-1:], None, progress.warn)
    with night.step("pruning"):
        history.prune(config.keep, series)
    return night
