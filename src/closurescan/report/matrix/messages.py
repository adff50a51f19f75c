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


def link(url: str | None) -> Paragraph:
    """Make a paragraph that is empty, and so is left out, where there is no address."""
    return [Span(url, "a", url)] if url else []


def pill(user: str) -> Span:
    return Span(user, "a", f"https://matrix.to/#/{quote(user, safe='@:')}")


def joined(parts: Sequence[Part], most: int = 12, separator: str = ", ") -> list[Part]:
    shown: list[Part] = []
    for part in parts[:most]:
        shown += [separator, part]
    if len(parts) > most:
        shown.append(f" and {len(parts) - most:,} more")
    return shown[1:]


def content_of(paragraphs: Sequence[Paragraph], pings: Sequence[str] = ()) -> dict[str, Any]:
    """What does not fit is dropped from the end, so the first paragraphs should matter most."""
    lines = [[_cleaned(part) for part in paragraph] for paragraph in paragraphs if paragraph]
    while True:
        content: dict[str, Any] = {
            "msgtype": "m.notice",
            "body": "\n".join("".join(span.text for span in line) for line in lines),
            "format": "org.matrix.custom.html",
            "formatted_body": "<br>".join("".join(map(_markup, line)) for line in lines),
            # Even when empty: without it, servers look for @room and for names in the text.
            "m.mentions": {},
        }
        if pings:  # A notice notifies nobody, not even those that it mentions.
            content |= {"msgtype": "m.text", "m.mentions": {"user_ids": list(pings)}}
        if len(json.dumps(content)) <= _CONTENT_BYTES or not any(lines):
            return content
        if len(lines) > 1:
            lines.pop()
        else:
            lines[0].pop()


def _cleaned(part: Part) -> Span:
    span = Span(part) if isinstance(part, str) else part
    return span._replace(text=clipped(printable(span.text), _SPAN_CHARACTERS))


def _markup(span: Span) -> str:
    text = html.escape(span.text, quote=False)
    if span.url:
        return f'<{span.tag} href="{html.escape(printable(span.url))}">{text}</{span.tag}>'
    if span.tag:
        return f"<{span.tag}>{text}</{span.tag}>"
    return text


def in_thread(content: dict[str, Any], root: str, reply_to: str | None = None) -> dict[str, Any]:
    relation = {"rel_type": "m.thread", "event_id": root, "is_falling_back": reply_to is None}
    return content | {"m.relates_to": relation | {"m.in_reply_to": {"event_id": reply_to or root}}}


def in_reply(content: dict[str, Any], reply_to: str) -> dict[str, Any]:
    return content | {"m.relates_to": {"m.in_reply_to": {"event_id": reply_to}}}
