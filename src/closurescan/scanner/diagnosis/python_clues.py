"""What the files of a Python package add to a finding, be it from a run or from a log."""

import os
import re
from dataclasses import replace

from closurescan.closure.store.view import View
from closurescan.model.loading import Kind
from closurescan.model.paths import StorePath, short
from closurescan.model.results import Finding


def with_python_clues(view: View, finding: Finding) -> Finding:
    site, is_installed, inside = (finding.required_by or "").rpartition("-packages/")
    if not is_installed:
        return finding
    site += "-packages"
    if finding.kind is Kind.MISSING_MODULE and _is_bound_later(view, site, finding):
        parent, _, name = (finding.soname or "").rpartition(".")
        detail = f"it imports {name} from {parent}, which has not defined that at the time"
        return replace(finding, kind=Kind.IMPORT_ERROR, soname=None, detail=detail)
    if source := _source_hidden_by(view, site, inside):
        detail = f"no installed package lists it, and it hides {short(source)}"
        return replace(finding, detail=detail, clues=replace(finding.clues, hidden_source=source))
    return finding


def _is_bound_later(view: View, site: str, finding: Finding) -> bool:
    """Whether what looks like a missing submodule is a name that its package itself defines."""
    *packages, name = (finding.soname or "").split(".")
    source = view.text(f"{site}/{'/'.join(packages)}/__init__.py") if packages else ""
    binding = (
        rf"(?:def|class) +{name}\b|{name} *(?::.*)?=|import +\S+ +as +{name}\b"
        rf"|from +(?!(?:\.|{'[.]'.join(packages)}) )\S+ +import +(?:\([^)]*|.*)\b{name}\b"
    )
    return name.isidentifier() and re.search(rf"(?m)^ *(?:{binding})", source) is not None


def _source_hidden_by(view: View, site: str, extension: str) -> str | None:
    """Find the module in whose place an extension of an earlier release is loaded."""
    folder, name = os.path.split(extension)
    source = os.path.join(folder, name.partition(".")[0] + ".py")
    if (
        not name.endswith(".so")
        or StorePath.containing(site)
        or not view.is_file(f"{site}/{source}")
    ):
        return None
    infos = (entry for entry in view.listdir(site) if entry.endswith(".dist-info"))
    records = "\n" + "\n".join(view.text(f"{site}/{info}/RECORD") for info in infos)
    is_left_over = f"\n{source}," in records and f"\n{extension}," not in records
    return f"{site}/{source}" if is_left_over else None
