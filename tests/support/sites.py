"""Folders of Python packages, and virtual environments, outside any store."""

import subprocess
import sys
import sysconfig
from pathlib import Path
from textwrap import dedent

from tests.support.cli import closurescan_cli
from tests.support.compile import defining, extension, library, linking, using


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(dedent(text))
        if text.startswith("#!"):
            (folder / name).chmod(0o755)
    return folder


def scan_module(folder, source, *flags, **options):
    """Scan a folder of packages that holds the module m."""
    site = write_files(folder / "site-packages", {"m.py": source})
    return closurescan_cli(site, "--json", *flags, **options)


def add_clash(site):
    """Add two extensions, of which `import old, new` fails."""
    old = library(site.parent / "1/librt0.so", defining("a"), versions="RT_1 { a; };")
    versions = "RT_1 { a; }; RT_2 { b; };"
    new = library(site.parent / "2/librt0.so", defining("a", "b"), versions=versions)
    extension(site / "old.so", *linking(old), code=using("a"))
    extension(site / "new.so", *linking(new), code=using("b"))
    return site


def make_venv(folder):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    return folder


def site_of(venv):
    return Path(sysconfig.get_path("purelib", "venv", {"base": venv}))
