"""Finds the JSON documents in a reply: one object, an array, JSON Lines, or a stream of events."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from firsthand_proto.errors import FormatError
from firsthand_reconciler.wire.event_stream import is_event_stream, read_events
from firsthand_reconciler.wire.values import Object

# Raw control characters inside strings are not JSON, but some local servers send them.
DECODER = json.JSONDecoder(strict=False)
# Not str.splitlines, which also breaks at U+0085 and U+2028 inside an event.
_LINE_END = re.compile(r"\r\n|\r|\n")
_BETWEEN_DOCUMENTS = re.compile(r"[\s,\[\]]*")
_EVENT_STREAM = re.compile(r"\s*(?:data|event|id|retry)?:")


@dataclass(frozen=True, slots=True)
class Documents:
    """The JSON objects of one body, and how they came."""

    values: list[Object]
    said_done: bool = False
    torn: bool = False  # the body ends in the middle of a document
    streamed: bool = False

    @property
    def is_one_object(self) -> bool:
        """Whether the body is a single, whole object."""
        return len(self.values) == 1 and not self.torn and not self.streamed


def documents(body: bytes) -> Documents:
    """Whichever of those a body is."""
    if is_event_stream(body):
        events, rest = read_events(body)
        return Documents(events, torn=bool(rest), streamed=True)
    text = body.decode("utf-8-sig", "replace")
    return _event_stream(text) if _EVENT_STREAM.match(text) else _end_to_end(text)


def _end_to_end(text: str) -> Documents:
    values: list[Object] = []
    position = 0
    while (gap := _BETWEEN_DOCUMENTS.match(text, position)) and gap.end() < len(text):
        if text[gap.end()] != "{":
            return Documents(values, torn=True)
        try:
            value, position = DECODER.raw_decode(text, gap.end())
        except ValueError:
            return Documents(values, torn=True)
        values.append(value)
    return Documents(values)


def _event_stream(text: str) -> Documents:
    values: list[Object] = []
    said_done = torn = False
    for name, data in _events(text):
        if torn:
            raise FormatError(f"the event after the stream's first {len(values)} is not valid JSON")
        if data.lstrip().startswith("{"):
            # A server that leaves out the blank lines puts several documents in one event.
            found = _end_to_end(data.rstrip().removesuffix("[DONE]"))
            values += ({"error": v.get("error") or v} if name == "error" else v for v in found.values)
            torn = found.torn
        elif name == "error":
            values.append({"error": data or "error"})
        said_done = said_done or data.rstrip().endswith("[DONE]")
    return Documents(values, said_done and not torn, torn, streamed=True)


def _events(text: str) -> Iterator[tuple[str, str]]:
    name = ""
    data: list[str] = []
    for line in [*(_LINE_END.split(text) if "\r" in text else text.split("\n")), ""]:
        field, _, value = line.partition(":")
        if field == "data":
            data.append(value.removeprefix(" "))
        elif field == "event":
            name = value.strip()
        elif not line:
            if data:
                yield name, "\n".join(data)
            name, data = "", []
