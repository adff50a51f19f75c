"""Replaces the site in a folder, keeping every file that is not the site's.

All pages are written aside first, so a failure or a kill leaves the old site. Each is then renamed
into place, so no reader gets half a page.
"""

import fcntl
import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from closurescan.errors import ClosurescanError, UsageError

MANIFEST = ".closurescan-site.json"
_STAGING = ".closurescan-staging"


def publish(folder: str, pages: Iterable[tuple[str, str]]) -> list[str]:
    """Returns the names of the files written."""
    site = Path(folder)
    if site.exists() and not site.is_dir():
        raise UsageError(f"{folder} is not a folder")
    try:
        with _staging_in(site) as staging:
            written = [_write(staging / "pages", name, text) for name, text in pages]
            _replace(site, staging, written)
    except OSError as error:
        raise ClosurescanError(f"cannot write the site to {folder}: {error.strerror}") from None
    return written


@contextmanager
def _staging_in(site: Path) -> Iterator[Path]:
    """Reports take turns, so whatever is staged already was left by one that was killed."""
    site.resolve().mkdir(parents=True, exist_ok=True)
    lock, staging = os.open(site, os.O_RDONLY), site / _STAGING
    try:
        with suppress(OSError):  # Some network file systems lock no folders.
            fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(mode=0o700)
        try:
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    finally:
        os.close(lock)


def _write(folder: Path, name: str, text: str) -> str:
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text, encoding="utf-8")
    return name


def _replace(site: Path, staging: Path, written: list[str]) -> None:
    def record(names: Iterable[str]) -> None:
        _write(staging, MANIFEST, json.dumps(list(names)))
        os.replace(staging / MANIFEST, site / MANIFEST)

    old = published_in(site)
    _refuse_to_overwrite(site, set(written) - old)
    record(old.union(written))  # After a kill from here on, both sets are still known as ours.
    # A front page goes in after the pages that it links to.
    for name in sorted(written, key=lambda name: name.endswith("index.html")):
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        os.replace(staging / "pages" / name, site / name)
    for name in old.difference(written):
        (site / name).unlink(missing_ok=True)
        with suppress(OSError):
            os.removedirs((site / name).parent)
    record(written)


def published_in(site: str | Path) -> set[str]:
    """List the files that the manifest names, as far as they really are inside the site."""
    try:
        named = set(json.loads(Path(site, MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        return set()
    present = (Path(folder, file) for folder, _, files in os.walk(site) for file in files)
    return named.intersection(str(path.relative_to(site)) for path in present)


def _refuse_to_overwrite(site: Path, names: Collection[str]) -> None:
    files = [site / name for name in names]
    folders = {site / folder for name in names for folder in Path(name).parents[:-1]}
    no_folders = (folder for folder in folders if folder.is_symlink() or not folder.is_dir())
    for path in (*no_folders, *files):
        if os.path.lexists(path):
            raise UsageError(
                f"{path} was not written by closurescan: move it, or name another folder"
            )
