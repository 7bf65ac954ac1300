"""Notes where a secret of the run's own environment turned up, so that any later reader can mask it.

A note gives only a place in its own event's body. Nothing at all is stored of a secret that did not turn up.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from firsthand_proto.errors import FormatError
from firsthand_proto.payloads import Appender, BodyWriter
from firsthand_reconciler.secrets.spellings import as_bytes, encodings, spellings

# `wire` is slow to load, and a harness would wait for it, so it is imported on use.
if TYPE_CHECKING:
    from firsthand_reconciler.wire.compression import Decoder

FIELD = "secrets"
_SHORTEST = 8


class SightingWriter(BodyWriter):
    """Adds the note to the header of the first body that holds each secret."""

    def __init__(self, chain: Appender, secrets: Mapping[str, str]) -> None:
        """`secrets` says what each value is, as `Known.what` does."""
        super().__init__(chain)
        self._unseen = {
            as_bytes(form): what
            for value, what in secrets.items()
            for form in (*spellings(value), *encodings(value))
            if len(form) >= _SHORTEST
        }

    def append(
        self, kind: str, header: Mapping[str, object], body: bytes, *, series: str | None = None
    ) -> int:
        plain = plain_body(header, body) if self._unseen else b""
        seen = {form: what for form, what in self._unseen.items() if form in plain}
        notes = [{"what": what, "at": plain.index(form), "bytes": len(form)} for form, what in seen.items()]
        seq = super().append(kind, {**header, FIELD: notes} if notes else header, body, series=series)
        self._unseen = {form: what for form, what in self._unseen.items() if form not in seen}
        return seq


def sighted(header: Mapping[str, object], plain: bytes) -> Iterator[tuple[str, str]]:
    """Each secret that a header points to in its `plain_body`, and what it is."""
    from firsthand_reconciler.wire.values import as_index, as_list, as_object, as_text

    for note in map(as_object, as_list(header.get(FIELD))):
        at = as_index(note.get("at"))
        value = plain[at : at + as_index(note.get("bytes"))]
        yield value.decode("utf-8", "backslashreplace"), as_text(note.get("what"))


def plain_body(header: Mapping[str, object], body: bytes) -> bytes:
    """Without its content encoding, if that can be undone."""
    with suppress(FormatError):
        return decoder_for(header).feed(body)
    return body


def decoder_for(header: Mapping[str, object]) -> "Decoder":
    """What undoes the content encoding that an event's header names."""
    from firsthand_reconciler.wire.compression import Decoder
    from firsthand_reconciler.wire.values import as_object, as_text

    return Decoder(as_text(as_object(header.get("headers")).get("content-encoding")))
