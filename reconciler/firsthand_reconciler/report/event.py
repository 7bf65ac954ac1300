"""One ledger event in full."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from firsthand_proto.errors import FormatError
from firsthand_proto.events import Event
from firsthand_proto.evidence import RunEvidence
from firsthand_proto.payloads import BODY_KINDS, Body, BodyReader
from firsthand_reconciler.report.listing import event_entry
from firsthand_reconciler.secrets import Secrets
from firsthand_reconciler.secrets.found import Found
from firsthand_reconciler.secrets.runs import reply_of
from firsthand_reconciler.secrets.sightings import decoder_for
from firsthand_reconciler.secrets.spellings import as_bytes
from firsthand_reconciler.secrets.streams import find_in_chunks


def event_in_full(evidence: RunEvidence, writer: str, seq: int, secrets: Secrets) -> dict[str, Any] | None:
    """`text` is as much of the body as can be shown, and `base64` is its exact bytes.

    If the body or its whole reply holds a secret, `masked` is true and `base64` is the masked text again.
    """
    body = next((body for body in _bodies(evidence, writer, seq) if body.event.seq == seq), None)
    if body is None:
        return None
    event, header, exact = body
    reply = reply_of(event, header)
    # A secret can lie across the parts of a reply.
    parts = (
        [b for b in _bodies(evidence, writer, seq) if reply_of(b.event, b.header) == reply]
        if reply
        else [body]
    )
    texts = dict(_readable(parts))
    whole = "".join(texts.values())
    found = [*secrets.find(whole), *(find_in_chunks(whole, secrets) if reply else ())]
    start = sum(len(text) for other, text in texts.items() if other < seq)
    text = secrets.mask_at(texts[seq], _within(found, start, start + len(texts[seq])))
    is_masked = bool(found)  # also another part's: compressed bytes can hold more than they have yet given
    details = {
        "hash": event.hash.hex(),
        "erased": event.payload is None,
        "header": secrets.mask_all(header) or None,
        "masked": is_masked or None,
        "base64": base64.b64encode(as_bytes(text) if is_masked else exact).decode(),
    }
    return event_entry(evidence.manifest, event, event.kind, text, details).to_json()


def _bodies(evidence: RunEvidence, writer: str, wanted: int) -> Iterator[Body]:
    """Only the wanted event must be readable."""
    reader = BodyReader()
    for event in evidence.chains.get(writer, ()):
        try:
            yield _body(reader, event)
        except FormatError:
            if event.seq == wanted:
                raise


def _body(reader: BodyReader, event: Event) -> Body:
    is_envelope = event.kind in BODY_KINDS and event.payload is not None
    return reader.read(event) if is_envelope else Body(event, {}, event.payload or b"")


def _readable(parts: list[Body]) -> Iterator[tuple[int, str]]:
    decoder = None
    for event, header, data in parts:
        with suppress(FormatError):
            decoder = decoder or decoder_for(header)
            data = decoder.feed(data)
        yield event.seq, data.decode("utf-8", "backslashreplace")


def _within(found: list[Found], start: int, end: int) -> Iterator[Found]:
    for each in found:
        if each.start < end and each.end > start:
            yield Found(max(each.start, start) - start, min(each.end, end) - start, each.what)
