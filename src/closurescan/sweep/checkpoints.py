"""Saves a sweep's results as it goes, so that a run which is cut short can be resumed."""

import hashlib
import time
from collections.abc import Iterator
from dataclasses import replace

from closurescan import __version__
from closurescan.history.history import Recording
from closurescan.model.packages import Package, ScanOptions
from closurescan.model.progress import Progress
from closurescan.model.text import counted
from closurescan.model.usage import ScannedPackage
from closurescan.scanner.scanner import Scanner
from closurescan.scanner.targets import Resolved

_CHECKPOINT_SECONDS = 2


class Checkpoints:
    def __init__(self, recording: Recording, options: ScanOptions, progress: Progress) -> None:
        self._recording = recording
        self._progress = progress
        # Files outside the store may have changed. The facts cache can tell; a checkpoint cannot.
        self._may_reuse = not (
            options.plugins or options.env or options.preload_file or options.shell
        )

    def scan(self, resolved: list[Resolved], scanner: Scanner) -> Iterator[ScannedPackage]:
        """Yield the saved result of each package that has one, and scan the others."""
        keys = {package.target: _key_of(package) for package, _ in resolved}
        remaining = []
        for item in resolved:
            if self._may_reuse and (saved := self._recording.checkpoint(keys[item.package.target])):
                yield replace(saved, result=saved.result.as_of(item.package))
            else:
                remaining.append(item)
        if done := len(resolved) - len(remaining):
            self._progress.warn(
                f"resuming an unfinished run, which has {counted(done, 'package')} done"
            )
            scanner.gather([package for package, _ in resolved])
        unsaved: dict[str, ScannedPackage] = {}
        saved_at = 0.0
        for scanned in scanner.analyse(remaining):
            # What could not be read gets another try, and a finding names places that may move.
            if scanned.result.reason is None and not scanned.result.findings:
                unsaved[keys[scanned.result.target]] = scanned
            if unsaved and time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
                self._recording.save(unsaved)
                unsaved, saved_at = {}, time.monotonic()
            yield scanned


def _key_of(package: Package) -> str:
    """The source may have moved on since the run began, so packages are matched by content."""
    return hashlib.sha256(ascii((__version__, package.essence)).encode()).hexdigest()
