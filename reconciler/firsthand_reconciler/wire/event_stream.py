"""Amazon's binary event stream, in which Bedrock streams its replies.

A message is its length, its headers' length, a checksum of those two, the headers, a payload and a checksum.
"""

import base64
import json
import struct
import zlib

from firsthand_proto.errors import FormatError
from firsthand_reconciler.wire.values import Object, as_object, as_text

CONTENT_TYPE = "application/vnd.amazon.eventstream"

_PRELUDE = struct.Struct(">III")
_CHECKSUM_BYTES = 4
# By a header's type: true, false, four widths of integer, a time and a UUID. The others state their length.
_FIXED_WIDTHS = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
_WITH_LENGTH = (6, 7)


def is_event_stream(body: bytes) -> bool:
    """Whether a body starts with a prelude whose checksum holds."""
    return len(body) >= _PRELUDE.size and _ends_in_its_checksum(body[: _PRELUDE.size])


def read_events(data: bytes) -> tuple[list[Object], bytes]:
    """Each whole message as a JSON document, and the bytes of one that is not yet whole."""
    events: list[Object] = []
    start = 0
    while len(data) - start >= _PRELUDE.size:
        length, headers_length, _ = _PRELUDE.unpack_from(data, start)
        payload_start = _PRELUDE.size + headers_length
        has_room = length >= payload_start + _CHECKSUM_BYTES
        if not has_room or not is_event_stream(data[start : start + _PRELUDE.size]):
            raise FormatError(f"the start of the stream's message {len(events) + 1} is damaged")
        if start + length > len(data):
            break
        message = data[start : start + length]
        if not _ends_in_its_checksum(message):
            raise FormatError(f"the stream's message {len(events) + 1} fails its checksum")
        headers = _headers(message[_PRELUDE.size : payload_start])
        events.append(_document(headers, message[payload_start:-_CHECKSUM_BYTES]))
        start += length
    return events, data[start:]


def _ends_in_its_checksum(data: bytes) -> bool:
    return zlib.crc32(data[:-_CHECKSUM_BYTES]) == int.from_bytes(data[-_CHECKSUM_BYTES:])


def _headers(data: bytes) -> dict[str, str]:
    headers, position = {}, 0
    while position < len(data):
        type_at = position + 1 + data[position]
        name = data[position + 1 : type_at].decode("utf-8", "replace")
        start, end = _value_span(data, type_at)
        if end > len(data):
            raise FormatError("a header of the stream runs past its end")
        headers[name], position = data[start:end].decode("utf-8", "replace"), end
    return headers


def _value_span(data: bytes, type_at: int) -> tuple[int, int]:
    kind, start = data[type_at] if type_at < len(data) else None, type_at + 1
    if kind in _WITH_LENGTH:
        return start + 2, start + 2 + int.from_bytes(data[start : start + 2])
    if kind in _FIXED_WIDTHS:
        return start, start + _FIXED_WIDTHS[kind]
    raise FormatError("a header of the stream has no known type")


def _document(headers: dict[str, str], payload: bytes) -> Object:
    if headers.get(":message-type") in ("exception", "error"):
        kind = headers.get(":exception-type") or headers.get(":error-code")
        return {"error": f"{kind}: {headers.get(':error-message') or payload.decode('utf-8', 'replace')}"}
    try:
        fields = as_object(json.loads(payload or b"{}"))
        # InvokeModelWithResponseStream passes on the model's own events, each wrapped in a chunk.
        if headers.get(":event-type") == "chunk":
            return as_object(json.loads(base64.b64decode(as_text(fields.get("bytes")))))
    except (ValueError, RecursionError) as error:
        raise FormatError("an event of the stream is not valid JSON") from error
    return {headers.get(":event-type", ""): fields}
