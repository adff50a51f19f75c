"""Undoes what terminals, CI systems and chat do to a log, in bounded memory."""

import codecs
import html
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, pairwise

from closurescan.model.paths import NIX32_DIGITS
from closurescan.model.text import encoding_of, without_colour

# Typographic quotes count too, in whatever state they arrive.
QUOTES = r"""(?:[`'"]|[^\x00-\x7f])*"""
_REACH = 4096  # bytes on either side of a keyword in which the rest of its message must lie
_NEARBY_LINES = 16
_NARROWEST_WRAP = 30
_BUILD_NAME = r"(?:\S+Z )?([A-Za-z][\w.+-]*> )"  # as nix build -L puts it before each line
_GOES_ON = re.compile(r"[a-z('\"][^:]*")  # a line that was wrapped between two words
_REMEMBERED = 100_000
_ESCAPES = re.compile(
    r"\\+(?:u[\da-fA-F]{4}|x1[bB]|033|e(?=\[)|[nrt/'\"`_+.()*-])|(?:\^\[|#033)(?=\[)"
)
_UNESCAPED = {"n": "\n", "r": "", "t": " "}
_MARKUP = re.compile(
    r"</?(?:a|b|i|p|br|em|tt|pre|div|code|span|strong)(?: [^<>\n]*)?/?>|\*\*|[\u200b\xad]"
)
# Where a keyword plainly goes on as something else. Build logs hold millions of these.
_INNOCENT = re.compile(
    rb"GLIBCXX_[A-Z]|ELF (?!he|cl)\w\w|undefined (?!sy|re)\w\w|shared object(?:s| (?!fi|re)\w\w)"
    rb"|object file(?:s| \w)|relocation (?!tr|R_)\w\w"
)
# A message that stands whole on a line means the same wherever that is.
_WHOLE_MESSAGE = re.compile(
    rb"(?<!\S)(?:/\S+: version \S+ not found \(required by [^()]+\)"
    rb"|(?:/|lib)\S+: cannot open shared object file"
    rb"|/\S+: undefined (?:symbol: |reference to ).+)"
)
_PREFIX = re.compile(
    r"""(?>(?: \s+ | [>|│┃] | E\s{2,}
          | [A-Za-z][\w.+-]*>\s                            # nix build -L
          | \[?\d{4}-\d\d-\d\d[T ][\d:.,]+Z?\]?\s          # CI systems
          | \[[\d:. ]+\]\s | \#\d+\s[\d.]+\s               # timers, BuildKit
          | (?:[\w.-]+\s+)?[|\#]\s(?![\d.]+\s)             # test machines, containers, comments
          | [\w.-]*\[\w+\]:\s                              # process numbers and ranks
          | [^\t/]+\t[^\t/]+\t                             # the job and step of a CI run
          | \w{3}\s+\d+\s[\d:]{8}\s\S+\s[^\s:]+:\s         # journalctl
        )*)""",
    re.VERBOSE,
)
_STORE_PATH_START = re.compile(rf"/nix/store/[{NIX32_DIGITS}]{{32}}-")
_KEY_AND_EQUALS = re.compile(r"""(?:^|\s)[\w.]+=["']?""")
_PATH_START = re.compile(r"""(?:^|(?<=[\s"'`(\[=]))(?:\.{0,2}|~)/""")


def however_wrapped(pattern: str) -> str:
    """Let a pattern match where a space was lost or doubled in the wrapping of a line."""
    return pattern.replace(" ", r"\s*")


class Passage:
    """A passage is the lines around a keyword, joined again in case they were wrapped."""

    def __init__(self, before: str, line: str, after: str, *, reach: int = _NEARBY_LINES) -> None:
        earlier, middle, later = _lines(before)[-reach:], _lines(line), _lines(after)
        self._parts = before, line, after
        self.context = before + line
        shown = earlier + middle + later[:reach]
        self._widths = list(map(len, shown))
        self._lines = list(map(_without_prefix, shown))
        self._starts = [0, *accumulate(map(len, self._lines))]
        self.text = "".join(self._lines)
        first, last = max(len(earlier) - 2, 0), min(len(earlier + middle) + 2, len(shown))
        self._focus = (self._starts[first], self._starts[last])

    def widened(self) -> "Passage":
        """Give the same with all the lines that are at hand, less those of other builds."""
        before, line, after = self._parts
        if build := re.match(_BUILD_NAME, without_colour(line)):
            others = rf"(?m)^(?!.*{re.escape(build[1])}){_BUILD_NAME}.*\n"
            before, after = (re.sub(others, "", without_colour(part)) for part in (before, after))
        return Passage(before, line, after, reach=_REACH)

    def is_in_focus(self, start: int, end: int) -> bool:
        return end > self._focus[0] and start < self._focus[1]

    def line_starts(self, start: int, end: int) -> list[int]:
        return [at for at in self._starts[:-1] if start <= at < end]

    def line_spans(self) -> Iterator[tuple[int, int]]:
        return pairwise([*self.line_starts(0, len(self.text)), len(self.text)])

    def sentence_from(self, start: int) -> str:
        """Give the text to the end of its line, with the lines on which a wrapped one goes on."""
        number = self._line_at(start)
        text = self.text[start : self._starts[number + 1]]
        for width, line in zip(self._widths[number:], self._lines[number + 1 :], strict=False):
            if width + 1 >= max(self._widths) and self._widths.count(max(self._widths)) > 1:
                text += line  # It was cut at the edge of a terminal.
            elif text.endswith(":") or (width >= _NARROWEST_WRAP and _GOES_ON.fullmatch(line)):
                text += f" {line}"
            else:
                break
        return text

    def matches(self, pattern: str) -> Iterator[re.Match[str]]:
        """Find those near the keyword. One further off is whole in a passage of its own."""
        return (m for m in re.finditer(pattern, self.text) if self.is_in_focus(*m.span()))

    def path_before(self, end: int) -> str | None:
        """Find the file that a message is about, which stands between two colons."""
        head = self.text[:end].rstrip()
        head = re.sub(r"(?::\s*error:\s*version\s*lookup\s*error)?:?\Z", "", head)  # from LD_DEBUG
        number = self._line_at(len(head) - 1)
        while number and self._continues_path(number, head):
            number -= 1
        text = re.split(r":\s|: ?(?=/)|['\u2019]:", head[self._starts[number] :])[-1].strip()
        text = _KEY_AND_EQUALS.split(text)[-1]
        if store_paths := _starts_of(_STORE_PATH_START, text):
            # A store that was moved has further folders before its own.
            paths = _starts_of(_PATH_START, text[: store_paths[-1] + 1]) or store_paths
            return text[paths[-1] :]
        if start := _PATH_START.search(text):
            return text[start.start() :]
        return re.split(r"[\s\"'`(]", text)[-1] or None

    def path_after(self, start: int) -> str | None:
        """Find the file with which a message ends, however many lines it was wrapped over."""
        number = self._line_at(start)
        while number + 1 < len(self._lines) and self._is_full(number):
            if re.search(r"\s", self._lines[number + 1].strip()):
                break
            number += 1
        words = self.text[start : self._starts[number + 1]].split()
        if not words:
            return None
        return words[0].rstrip("\"'`") or None

    def is_one_path(self, start: int, end: int) -> bool:
        """A path that was cut short seems to run on into another line, and is not one."""
        crossed = [at for at in self._starts if start < at < end]
        return not crossed or not re.search(r": |\s.*\s", self.text[crossed[0] : end])

    def rest_of_line(self, start: int) -> str:
        number = self._line_at(start)
        while number + 1 < len(self._lines):
            line, following = self._lines[number], self._lines[number + 1]
            is_cut = re.search(r",(?: v\w*)? ?$", line) or following.startswith((",", "version"))
            is_tail = self._is_full(number) and re.match(r"[\w.$]+(?:,|$)", following)
            if not is_cut and not is_tail:
                break
            number += 1
        return self.text[start : self._starts[number + 1]]

    def _line_at(self, offset: int) -> int:
        return max(bisect_right(self._starts, max(offset, 0), hi=len(self._lines)) - 1, 0)

    def _is_full(self, number: int) -> bool:
        """A wrapped line is as long as the next one, give or take a trimmed space."""
        if self._lines[number].endswith("-"):  # where a word processor breaks a long path
            return True
        return self._widths[number] + 1 >= max(_NARROWEST_WRAP, self._widths[number + 1])

    def _continues_path(self, number: int, head: str) -> bool:
        piece = head[self._starts[number] :]
        if ": " in piece or _STORE_PATH_START.match(piece):
            return False
        last_word = re.split(r"\s", self._lines[number - 1])[-1]
        if not self._is_full(number - 1):
            return False
        if "/" in last_word or last_word == self._lines[number - 1]:
            return not re.search(r"\.so[.\d]*$", last_word) or not piece.startswith(("/", "lib"))
        return not piece.startswith(("/", "./", "lib"))


def _starts_of(pattern: re.Pattern[str], text: str) -> list[int]:
    return [found.start() for found in pattern.finditer(text)]


def _lines(text: str) -> list[str]:
    # A terminal's link ends in a backslash, which must go before it is taken for an escape.
    text = _MARKUP.sub("", _ESCAPES.sub(_unescape, without_colour(text)))
    text = without_colour(html.unescape(text)).replace("\xa0", " ")
    lines = (_without_border(line.rstrip("\0")) for line in re.split(r"\r*\n|\r", text))
    return [line for line in lines if line]


def _without_border(line: str) -> str:
    if line.endswith(("│", "┃")):
        return line[:-1].rstrip()
    return line.removesuffix("\\")


def _without_prefix(line: str) -> str:
    return _PREFIX.sub("", line, count=1)


def _unescape(found: re.Match[str]) -> str:
    code = found[0].lstrip("\\")
    if code.startswith("u"):
        return chr(int(code[1:], 16)).encode(errors="replace").decode()
    if len(code) > 1 or code == "e":  # These are the spellings of the escape character.
        return "\x1b"
    return _UNESCAPED.get(code, code)


def passages(chunks: Iterable[bytes], keywords: Sequence[bytes]) -> Iterator[Passage]:
    """Yield the text around each keyword. The chunks are UTF-8."""
    seen: set[int] = set()
    buffer, done = b"", 0
    for chunk in chain(chunks, [None]):
        buffer += chunk or b""
        # A message near the end may go on in the next chunk.
        limit = len(buffer) if chunk is None else max(len(buffer) - _REACH, done)
        for start, end in _lines_with(keywords, buffer, done, limit):
            line = buffer[start:end]
            whole = _WHOLE_MESSAGE.search(line)
            before, after = buffer[max(start - _REACH, 0) : start], buffer[end : end + _REACH]
            key = hash(line[whole.start() :] if whole else (before[-200:], line, after[:200]))
            if key in seen:
                continue
            if len(seen) > _REMEMBERED:
                seen.clear()
            seen.add(key)
            yield Passage(*(part.decode(errors="replace") for part in (before, line, after)))
        kept = max(limit - _REACH, 0)
        buffer, done = buffer[kept:], limit - kept


def _lines_with(
    keywords: Sequence[bytes], buffer: bytes, start: int, limit: int
) -> list[tuple[int, int]]:
    spans = set()
    for keyword in keywords:
        at = start
        while 0 <= (at := buffer.find(keyword, at, limit + len(keyword) - 1)) < limit:
            if _INNOCENT.match(buffer, at):
                at += len(keyword)
                continue
            lowest, highest = max(at - _REACH // 2, 0), at + _REACH // 2
            line_end = buffer.find(b"\n", at, highest)
            line_start = buffer.rfind(b"\n", lowest, at) + 1 or lowest
            if line_end >= 0:
                spans.add((line_start, line_end))
                at = line_end
            else:  # A very long line is read in pieces that overlap.
                spans.add((line_start, highest))
                at += _REACH // 4
    return sorted(spans)


def as_utf8(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Keywords are looked for in bytes, which is several times faster than in text."""
    remaining = iter(chunks)
    first = next(remaining, b"")
    texts = codecs.iterdecode(chain([first], remaining), encoding_of(first), "replace")
    return (text.removeprefix("\ufeff").encode() for text in texts)
