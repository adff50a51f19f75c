"""Runs one night. A step that fails does not stop those after it from saying so."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from closurescan.errors import ClosurescanError
from closurescan.history.diff import Diff
from closurescan.history.history import History, now
from closurescan.history.last_known import holding_open_failures
from closurescan.matrix.notify import Notifier
from closurescan.model.progress import Progress
from closurescan.model.runs import RunInfo
from closurescan.nightly.config import Config
from closurescan.report.addresses import Addresses
from closurescan.report.site.pages import Report, pages_of_all
from closurescan.report.site.publish import publish
from closurescan.settings.suppressions import Suppressions
from closurescan.sweep.sweeper import Sweep, run_sweep

_OTHER_SETTINGS = (
    "the last night in this history had another config or other overlays, and tonight is compared"
    " with it; to sweep both every night, name them under [configurations] in one file"
)


@dataclass
class Night:
    diffs: dict[str | None, Diff] = field(
        default_factory=dict
    )  # of the configurations that were swept
    errors: list[str] = field(default_factory=list)

    @property
    def exit_status(self) -> int:
        statuses = {diff.exit_status for diff in self.diffs.values()}
        return 3 if self.errors else 1 if 1 in statuses else max(statuses, default=0)

    @contextmanager
    def step(self, name: str, configuration: str | None = None) -> Iterator[None]:
        try:
            yield
        except ClosurescanError as error:
            of = f" of {configuration}" if configuration else ""
            self.errors.append(f"the {name}{of} failed: {error}")


def run_night(config: Config, history: History, progress: Progress) -> Night:
    night, accepted = Night(), Suppressions.load(config.suppressions, progress.warn)
    series: dict[str | None, tuple[str, ...]] = {}
    swept = []
    for name, nix in config.configurations.items():
        sweep = Sweep(
            config.sets,
            nix,
            config.options,
            label=now()[:10],
            jobs=config.jobs,
            scheduler=config.scheduler,
            suppressions=accepted,
            must_check_something=True,
            name=name,
        )
        planned = RunInfo("", "", sets=sweep.sets, configuration=sweep.configuration)
        series[name] = planned.series
        with night.step("sweep", name):
            if name:
                history.adopt(planned)
            elif _follows_other_settings(history, planned):
                progress.warn(_OTHER_SETTINGS)
            run_sweep(sweep, history, progress)
            swept.append(name)
    runs = {name: history.runs_in(key) for name, key in series.items()}
    with night.step("report"):
        reports = {
            name: _report(history, runs[name], config.addresses.within(name)) for name in runs
        }
        night.diffs = {name: diff for name in swept if (diff := reports[name].diff)}
        publish(config.output, pages_of_all(reports))
    for name, key in series.items():
        if config.matrix:
            with night.step("notification", name):
                notifier = Notifier(history, config.matrix, config.addresses, from_the_start=True)
                notifier.send(runs[name][-1:], None, progress.warn)
        with night.step("pruning", name):
            history.prune(config.keep, key, spare=holding_open_failures(history, key))
    return night


def _follows_other_settings(history: History, planned: RunInfo) -> bool:
    earlier = history.runs_in(planned.series)
    return any(i.configuration.get("arg") != planned.configuration.get("arg") for i in earlier[-1:])


def _report(history: History, runs: list[RunInfo], addresses: Addresses) -> Report:
    last_good = next((info for info in reversed(runs) if info.finished), None)
    report = Report.from_history(history, last_good, None, addresses)
    return report if last_good else replace(report, failed=next(reversed(runs), None))
