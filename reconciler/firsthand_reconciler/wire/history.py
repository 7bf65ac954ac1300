"""Splits a request into its fields and its messages, parsing each distinct message once.

Every request repeats the conversation, so a run's traffic grows with the square of its turns.
Here a repeated message costs one string comparison, and comes back as the same object.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from firsthand_proto.errors import FormatError
from firsthand_reconciler.wire.framing import DECODER
from firsthand_reconciler.wire.types import Message
from firsthand_reconciler.wire.values import Object

_PUNCTUATION = re.compile(r"[ \t\r\n]*([{}\[\]:,]?)[ \t\r\n]*")


@dataclass(slots=True)
class _Seen:
    source: str
    message: Message | None
    followed_by: "_Seen | None" = None


class History:
    """The messages met so far in one API's requests."""

    def __init__(self, key: str, read_message: Callable[[Any], Message]) -> None:
        self._key = key
        self._read_message = read_message
        self._start = _Seen("", None)
        self._seen: dict[str, _Seen] = {}

    def split(self, body: bytes) -> tuple[Object, list[Message]]:
        """The request's other fields, and the messages listed under the API's key."""
        text = body.decode("utf-8-sig", "replace")
        fields: Object = {}
        messages: list[Message] = []
        mark, position = _expect(text, 0, "{")
        while mark != "}":
            key, position = DECODER.raw_decode(text, position)
            _, position = _expect(text, position, ":")
            if key == self._key and text.startswith("[", position):
                fields[key] = []
                messages, position = self._messages(text, position)
            else:
                fields[key], position = DECODER.raw_decode(text, position)
                if key == self._key:
                    messages = [] if fields[key] is None else [self._read_message(fields[key])]
            mark, position = _expect(text, position, ",}")
        if position < len(text):
            raise FormatError("the request goes on after its JSON object")
        return fields, messages

    def _messages(self, text: str, position: int) -> tuple[list[Message], int]:
        messages: list[Message] = []
        mark, position = _expect(text, position, "[")
        if text.startswith("]", position):
            return messages, position + 1
        last = self._start
        while mark != "]":
            seen = last.followed_by
            if seen is None or not text.startswith(seen.source, position):
                seen = last.followed_by = self._parse(text, position)
            if seen.message:
                messages.append(seen.message)
            mark, position = _expect(text, position + len(seen.source), ",]")
            last = seen
        return messages, position

    def _parse(self, text: str, position: int) -> _Seen:
        value, end = DECODER.raw_decode(text, position)
        if not isinstance(value, dict | str):
            raise FormatError("a message of the request is neither an object nor a string")
        source = text[position:end]
        if source not in self._seen:
            self._seen[source] = _Seen(source, self._read_message(value))
        return self._seen[source]


def _expect(text: str, position: int, marks: str) -> tuple[str, int]:
    match = _PUNCTUATION.match(text, position)
    if not match or not match[1] or match[1] not in marks:
        raise FormatError(f"the request is not a JSON object (at character {position})")
    return match[1], match.end()
