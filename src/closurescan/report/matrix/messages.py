"""Builds messages in which no text can become markup or a ping."""

import html
import json
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

from closurescan.model.text import clipped, printable

# A whole event must stay under 65,536 bytes, and servers add hashes and signatures.
_CONTENT_BYTES = 32_000
_SPAN_CHARACTERS = 2000  # A command must arrive whole.


class Span(NamedTuple):
    """A piece of a message that has a style."""

    text: str
    tag: str | None = None
    url: str | None = None


Part = str | Span
Paragraph = Sequence[Part]


def bold(text: str) -> Span:
    return Span(text, "b")


def code(text: str) -> Span:
    return Span(text, "code")


def link(url: str) -> Span:
    return Span(url, "a", url)


def pill(user: str) -> Span:
    return Span(user, "a", f"https://matrix.to/#/{quote(user, safe='@:')}")


def joined(parts: Sequence[Part], most: int = 12, separator: str = ", ") -> list[Part]:
    shown = [item for part in parts[:most] for item in (separator, part)][1:]
    return [*shown, f" and {len(parts) - most:,} more"] if len(parts) > most else shown


def content_of(paragraphs: Sequence[Paragraph], pings: Sequence[str] = ()) -> dict[str, Any]:
    """What does not fit is dropped from the end, so the first paragraphs should matter most."""
    lines = [[_cleaned(part) for part in paragraph] for paragraph in paragraphs if paragraph]
    while True:
        content = {
            # A notice notifies nobody, not even those that it mentions.
            "msgtype": "m.text" if pings else "m.notice",
            "body": "\n".join("".join(span.text for span in line) for line in lines),
            "format": "org.matrix.custom.html",
            "formatted_body": "<br>".join("".join(map(_markup, line)) for line in lines),
            # Even when empty: without it, servers look for @room and for names in the text.
            "m.mentions": {"user_ids": list(pings)} if pings else {},
        }
        if len(json.dumps(content)) <= _CONTENT_BYTES or not lines:
            return content
        lines = lines[:-1] if len(lines) > 1 else [lines[0][:-1]]


def _cleaned(part: Part) -> Span:
    span = Span(part) if isinstance(part, str) else part
    return span._replace(text=clipped(printable(span.text), _SPAN_CHARACTERS))


def _markup(span: Span) -> str:
    address = f' href="{html.escape(printable(span.url))}"' if span.url else ""
    text = html.escape(span.text, quote=False)
    return f"<{span.tag}{address}>{text}</{span.tag}>" if span.tag else text


def in_thread(content: dict[str, Any], root: str, reply_to: str | None = None) -> dict[str, Any]:
    relation = {"rel_type": "m.thread", "event_id": root, "is_falling_back": reply_to is None}
    return content | {"m.relates_to": relation | {"m.in_reply_to": {"event_id": reply_to or root}}}
