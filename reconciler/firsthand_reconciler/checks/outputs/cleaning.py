"""The ways in which printed bytes become text without saying anything else.

Only `plain` is applied to a result. The rest only take away from what was printed, so no result can hide
words of its own in an escape sequence.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from firsthand_reconciler.checks.outputs.printed import Stream

_UNDECODED = re.compile("[\ufffd\ufeff\ud800-\udfff]")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_CONTROL_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_ESCAPE = re.compile(
    rf"{_CONTROL_SEQUENCE.pattern}|\x1b\][^\a\x1b\n]*(?:\a|\x1b\\)|\x1b[ -/]*[0-~]",
)
_CONTROL = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f\x7f]")
_OVERWRITTEN = re.compile(r"^[^\n]*\r(?=[^\r\n])", re.MULTILINE)
_TORN = 200  # characters beside the part that was not kept, where a character or a sequence may be incomplete

_CLEANINGS: tuple[Callable[[str], str], ...] = (
    lambda text: text,
    lambda text: _COLOUR.sub("", text),
    lambda text: _CONTROL_SEQUENCE.sub("", text),
    lambda text: _ESCAPE.sub("", text),
    lambda text: text.replace("\0", ""),
    lambda text: _CONTROL.sub("", _ESCAPE.sub("", text)),
    lambda text: _ESCAPE.sub("", text).replace("\r", ""),
    lambda text: _OVERWRITTEN.sub("", text),
    lambda text: _OVERWRITTEN.sub("", _ESCAPE.sub("", text)),
)
_DECODINGS = (("utf-8", "replace"), ("utf-8", "backslashreplace"), ("latin-1", "strict"))


class Text(NamedTuple):
    """A stream as text. `tail` is None if `head` is all."""

    head: str
    tail: str | None = None


def plain(text: str) -> str:
    """With one kind of line end, a space for NUL, and nothing for bytes that are no character."""
    return _UNDECODED.sub("", text).replace("\r\n", "\n").replace("\r", "\n").replace("\0", " ")


def is_binary(stream: Stream) -> bool:
    """Whether its start is no text."""
    return (
        b"\0" in stream.head
        or "\ufffd" in stream.head.decode(errors="replace")[: -1 if stream.tail else None]
    )


def renderings(streams: Sequence[Stream]) -> Iterator[tuple[Text, ...]]:
    """Each different one once, the most faithful first. Blank streams are left out."""
    seen = set()
    for decoding in _DECODINGS if any(map(is_binary, streams)) else _DECODINGS[:1]:
        decoded = [(stream.head.decode(*decoding), stream.tail.decode(*decoding)) for stream in streams]
        for clean in _CLEANINGS:
            texts = (_text(plain(clean(head)), plain(clean(tail))) for head, tail in decoded)
            rendering = tuple(text for text in texts if text.tail is not None or text.head.strip())
            if rendering not in seen:
                seen.add(rendering)
                yield rendering


def _text(head: str, tail: str) -> Text:
    return Text(head[:-_TORN], tail[_TORN:]) if tail else Text(head)
