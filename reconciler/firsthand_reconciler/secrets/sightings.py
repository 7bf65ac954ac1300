"""Notes where a secret of the run's own environment turned up, so that any later reader can mask it.

A note gives only a place in its own event's body. Nothing at all is stored of a secret that did not turn up.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Protocol

from firsthand_proto.errors import FormatError
from firsthand_proto.payloads import Appender, BodyWriter, to_json
from firsthand_reconciler.secrets.spellings import as_bytes, encodings, spellings

# `wire` is slow to load, and a harness would wait for it, so it is imported on use.
if TYPE_CHECKING:
    from firsthand_reconciler.wire.compression import Decoder

FIELD = "secrets"
_SHORTEST = 8


class EndingChain(Appender, Protocol):
    """A chain whose writer also ends it."""

    def end(self, payload: bytes) -> object:
        """Appends the last event."""


class Sightings:
    """The secrets that have not yet turned up in one writer's events."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        """`secrets` says what each value is, as `Known.what` does."""
        self._unseen = {
            as_bytes(form): what
            for value, what in secrets.items()
            for form in (*spellings(value), *encodings(value))
            if len(form) >= _SHORTEST
        }

    def __bool__(self) -> bool:
        return bool(self._unseen)

    @contextmanager
    def noting(self, data: bytes) -> Iterator[list[dict[str, object]]]:
        """Yields the notes for `data`. If storing them fails, the next event with that secret gets its note."""
        seen = {form: what for form, what in self._unseen.items() if form in data}
        yield [{"what": what, "at": data.index(form), "bytes": len(form)} for form, what in seen.items()]
        if seen:
            self._unseen = {form: what for form, what in self._unseen.items() if form not in seen}


class SightingWriter(BodyWriter):
    """Adds the note to the header of the first body that holds each secret."""

    def __init__(self, chain: Appender, secrets: Mapping[str, str]) -> None:
        super().__init__(chain)
        self._sightings = Sightings(secrets)

    def append(
        self, kind: str, header: Mapping[str, object], body: bytes, *, series: str | None = None
    ) -> int:
        with self._sightings.noting(plain_body(header, body) if self._sightings else b"") as notes:
            return super().append(kind, {**header, FIELD: notes} if notes else header, body, series=series)


class SightingChain:
    """For events that are JSON objects. The note is their last field, so that it moves nothing before it."""

    def __init__(self, chain: EndingChain, secrets: Mapping[str, str]) -> None:
        self._chain, self._sightings = chain, Sightings(secrets)

    def append(self, kind: str, payload: bytes) -> int:
        """Returns the event's sequence number."""
        with self._sightings.noting(payload) as notes:
            return self._chain.append(kind, _with_notes(payload, notes))

    def end(self, payload: bytes) -> None:
        """Appends the chain's last event."""
        with self._sightings.noting(payload) as notes:
            self._chain.end(_with_notes(payload, notes))


def _with_notes(payload: bytes, notes: list[dict[str, object]]) -> bytes:
    if not notes:
        return payload
    return payload.removesuffix(b"}") + b"," + to_json({FIELD: notes}).removeprefix(b"{")


def sighted(header: Mapping[str, object], plain: bytes) -> Iterator[tuple[str, str]]:
    """Each secret that a header points to in its `plain_body`, or an object in its own bytes, and what it is."""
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
