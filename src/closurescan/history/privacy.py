"""Takes out of results what only the machine that swept should know: its paths and its settings."""

import re
from collections.abc import Iterable
from dataclasses import replace

from closurescan.model.arguments import public_words, values_in
from closurescan.model.paths import StorePath
from closurescan.model.results import Finding, PackageResult
from closurescan.model.rewriting import rewritten
from closurescan.model.runs import NIGHTLY, Run, RunInfo
from closurescan.model.text import without_credentials

_HARMLESS_SETTINGS = ("name", "system", "imports", "symbols", "build", "run", "verify", "impure")
_NAMED_SETTINGS = ("argstr", "env", "option", "override_input")
_SHORTEST_SECRET = 6
_STARTS_A_PATH = r"(?:path:|git\+file://|(?<![\w/.-]))"
_NIX_FILE = re.compile(r"(?<![\w/.:…-])(?:/[^/\s'\"`:]+)+/([^/\s'\"`:]+\.nix)\b")


class Privacy:
    def __init__(self, runs: Iterable[RunInfo]) -> None:
        """What is private to any of these runs is taken out of all."""
        roots: set[str] = set()
        secrets: set[str] = set()
        for info in runs:
            given = info.configuration
            flakes = (name.rpartition("#")[0].partition("?")[0] for name in info.sets)
            sources = (info.source_root or "", given.get("file", ""), *flakes)
            roots.update(re.sub(r"\A(?:path:|git\+file://)", "", each) for each in sources)
            secrets.update(values_in(given.get("arg", "")), given.get("argstr", "").split()[1:])
        local = [
            r.rstrip("/") for r in roots if r[1:] and r[0] == "/" and not StorePath.containing(r)
        ]
        self._source = re.compile(
            rf"{_STARTS_A_PATH}{_any_of(local)}(?![\w.-])(/[^\s'\"]*|\?\S*(?=#))?"
        )
        self._secret = re.compile(_any_of(s for s in secrets if len(s) >= _SHORTEST_SECRET))

    def text(self, text: str) -> str:
        """Paths in the source then start from its top, where a command that names them still runs."""
        if "/" not in text:
            return text
        text = self._source.sub(_from_the_top, text)
        return _NIX_FILE.sub(
            lambda it: it[0] if StorePath.containing(it[0]) else f"…/{it[1]}", text
        )

    def error(self, text: str) -> str:
        """An error may quote the arguments."""
        return without_credentials(self.text(self._secret.sub("…", text)))

    def run(self, run: Run) -> Run:
        """Its configuration stays, since it decides the series. `info` takes that out."""
        packages = tuple(map(self._package, run.packages))
        return Run(
            self.failed(run.info),
            packages,
            rewritten(tuple(map(self._finding, run.conflicts)), self.text),
        )

    def failed(self, info: RunInfo) -> RunInfo:
        return replace(info, failure=info.failure and self.error(info.failure))

    def info(self, info: RunInfo) -> RunInfo:
        root = info.source_root if StorePath.containing(info.source_root or "") else None
        sets = tuple(without_credentials(self.text(name)) for name in info.sets)
        given = (pair for pair in info.configuration.items() if pair[0] != NIGHTLY)
        settings = {name: _public_setting(name, value) for name, value in given}
        return replace(self.failed(info), source_root=root, sets=sets, configuration=settings)

    def _package(self, package: PackageResult) -> PackageResult:
        notes = (replace(note, message=self.error(note.message)) for note in package.notes)
        package = replace(
            package,
            reason=package.reason and self.error(package.reason),
            findings=tuple(map(self._finding, package.findings)),
            notes=tuple(notes),
        )
        return rewritten(package, self.text)

    def _finding(self, finding: Finding) -> Finding:
        error, detail = (text and self.error(text) for text in (finding.error, finding.detail))
        return replace(finding, error=error, detail=detail)


def _public_setting(name: str, value: str) -> str:
    if name in _HARMLESS_SETTINGS:
        return value
    if name == "arg":
        return public_words(value)
    # After the first name, a name cannot be told from a value.
    return f"{value.partition(' ')[0]} …" if name in _NAMED_SETTINGS else "…"


def _from_the_top(found: re.Match[str]) -> str:
    rest = found[1] or ""
    if StorePath.containing(rest):  # The store may lie in the source's folder.
        return found[0]
    return (rest[1:] if rest.startswith("/") else "") or "."


def _any_of(texts: Iterable[str]) -> str:
    longest_first = sorted(texts, key=len, reverse=True)
    return f"(?:{'|'.join(map(re.escape, longest_first)) or '(?!)'})"
