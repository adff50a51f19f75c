"""Finds loader and linker errors in a log, however it was pasted."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from closurescan.diagnosis.log_text import Passage, passages
from closurescan.model.loading import Kind
from closurescan.model.paths import StorePath
from closurescan.model.results import Finding
from closurescan.runtimes.releases import soname_of

MOST_FINDINGS = 1000

# Wrapping can split any one of them, so each kind of message has at least two.
_KEYWORDS = (
    *(b"GLIBC", b"CXXABI", b"required by", b"not found (", b"' not found", b"undefined "),
    *(
        b"shared object",
        b"object file",
        b"cannot open sh",
        b"static TLS",
        b"cannot allocate m",
        b"executable st",
    ),
    *(
        b"relocation ",
        b"to fit: R_",
        b"GOTPCREL r",
        b"ELF ",
        b"file too short",
        b"=> not found",
        b" symbol: ",
    ),
)
_QUOTE = r"[`'\"\x80-\uffff]*"  # Typographic quotes too, in whatever state they arrive.
_VERSION = r"(?P<version>[A-Za-z_][\w.+-]*\w)"


def _pattern(text: str) -> re.Pattern[str]:
    """A space may have been lost or doubled where a line was wrapped."""
    return re.compile(text.replace(" ", r"\s*"))


_MISSING_VERSION = _pattern(rf"(?<!weak\s)version {_QUOTE}{_VERSION}{_QUOTE} not found")
_REQUIRED_BY = _pattern(r" \(required by (?P<path>(?>(?:[^()]|\([^()]*\)){1,2000}))\)")
_UNDEFINED_SYMBOL = _pattern(r": undefined symbol: ")
_OLD_UNDEFINED_SYMBOL = _pattern(
    rf": symbol (?P<symbol>[\w.$]+?),? version {_VERSION} not defined in file (?P<soname>\S+?) with"
)
_UNDEFINED_REFERENCE = _pattern(
    rf": undefined reference (?:to|due to --no-allow-shlib-undefined:|:) {_QUOTE}"
    rf"(?P<symbol>[^@`']{{1,2000}})@+(?P<version>[A-Z][A-Z0-9+]*_(?:[\d.]*\d|[A-Z_]+))"
)
_ABOUT_ONE_FILE = {
    Kind.MISSING_LIBRARY: _pattern(r": cannot open shared object file|(?<=\s)=> not found"),
    Kind.EXECUTABLE_STACK: _pattern(r": cannot enable executable stack"),
    Kind.STATIC_TLS: _pattern(r": cannot allocate memory in static TLS block"),
    Kind.BAD_FILE: _pattern(r": (?P<detail>invalid ELF header|file too short|wrong ELF class)"),
}
_OVERFLOW = _pattern(
    r"relocation truncated to fit|failed to convert GOTPCREL relocation|relocation R_\w+ out of range"
)


@dataclass
class LogErrors:
    findings: list[Finding] = field(default_factory=list)
    mentioned: list[str] = field(default_factory=list)  # store paths near the errors, last first


def read_errors(chunks: Iterable[bytes]) -> LogErrors:
    findings: dict[Finding, None] = {}
    mentioned: dict[str, None] = {}
    for passage in passages(chunks, _KEYWORDS):
        found = sorted(_findings_in(passage), key=lambda pair: pair[0])
        new = [finding for _, finding in found if finding not in findings]
        findings |= dict.fromkeys(new)
        if new:
            paths = map(StorePath.containing, re.findall(r"/[^\s\"':]+", passage.context)[::-1])
            mentioned |= dict.fromkeys(map(str, filter(None, paths)))
        if len(findings) >= MOST_FINDINGS:
            break
    return LogErrors(_without_fragments(list(findings)), list(mentioned))


def _findings_in(passage: Passage) -> Iterator[tuple[int, Finding]]:
    for found in passage.matches(_MISSING_VERSION):
        provider = passage.path_before(found.start())
        requirer = _REQUIRED_BY.match(passage.text, found.end())
        is_loaders = requirer or ".so" in (provider or "") or soname_of(found["version"])
        if is_loaders:
            whole = requirer and passage.is_one_path(*requirer.span("path"))
            finding = Finding(
                Kind.MISSING_VERSION,
                soname=_file_name(provider) or soname_of(found["version"]),
                version=found["version"],
                provider=provider if provider and "/" in provider else None,
                required_by=requirer["path"].strip() if requirer and whole else None,
            )
            yield found.start(), finding
    for found in passage.matches(_UNDEFINED_SYMBOL):
        rest = _pattern(rf"(?P<symbol>[\w.$]*\w)(?:, version {_VERSION})?")
        victim = passage.path_before(found.start())
        named = rest.match(passage.rest_of_line(found.end()))
        if named and victim and ("/" in victim or ".so" in victim):
            version = named["version"]
            soname = soname_of(version) if version else None
            yield (
                found.start(),
                Finding(Kind.MISSING_SYMBOL, soname, version, named["symbol"], None, victim),
            )
    for found in passage.matches(_OLD_UNDEFINED_SYMBOL):
        soname, version, symbol = found.group("soname", "version", "symbol")
        victim = passage.path_before(found.start())
        yield found.start(), Finding(Kind.MISSING_SYMBOL, soname, version, symbol, None, victim)
    for found in passage.matches(_UNDEFINED_REFERENCE):
        version, victim = found["version"], passage.path_before(found.start())
        finding = Finding(
            Kind.MISSING_VERSION,
            soname_of(version),
            version,
            found["symbol"],
            required_by=victim if victim and "/" in victim else None,
            detail="the linker met this, not the loader",
        )
        yield found.start(), finding
    for kind, pattern in _ABOUT_ONE_FILE.items():
        for found in passage.matches(pattern):
            if file := passage.path_before(found.start()):
                yield found.start(), _about_one_file(kind, file, found.groupdict().get("detail"))
    for found in passage.matches(_OVERFLOW):
        yield found.start(), Finding(Kind.RELOCATION_OVERFLOW)


def _about_one_file(kind: Kind, file: str, detail: str | None) -> Finding:
    path = file if "/" in file else None
    if kind is Kind.MISSING_LIBRARY:
        return Finding(kind, soname=file)
    if kind is Kind.BAD_FILE:
        return Finding(kind, soname=_file_name(file), provider=path, detail=detail)
    return Finding(kind, soname=_file_name(file), required_by=path)


def _file_name(path: str | None) -> str | None:
    return path.rpartition("/")[2] if path and ".so" in path else None


def _without_fragments(findings: list[Finding]) -> list[Finding]:
    """Drop repeats that were cut short, and a linker's further symbols of the same version."""
    kept: list[Finding] = []
    for finding in findings:
        alike = [f for f in findings if (f.kind, f.version) == (finding.kind, finding.version)]
        is_fragment = finding.kind is Kind.MISSING_VERSION and any(
            _tells_more(other, finding) or (other in kept and _files(other) == _files(finding))
            for other in alike
        )
        if not is_fragment:
            kept.append(finding)
    return kept


def _files(finding: Finding) -> tuple[str | None, str | None]:
    return finding.provider, finding.required_by


def _tells_more(whole: Finding, part: Finding) -> bool:
    pairs = zip(_files(whole), _files(part), strict=True)
    return _files(whole) != _files(part) and all((a or "").endswith(b or "") for a, b in pairs)
