"""Erasure, confirmed by reading the run again."""

from typing import TYPE_CHECKING

from firsthand.audit.evidence.fetching import try_to_seal
from firsthand.audit.evidence.loading import resolve
from firsthand_proto.errors import RefusedError, VerificationError
from firsthand_proto.events import Event, Standing

if TYPE_CHECKING:
    from firsthand.sdk.ledger import Ledger


def erase(ledger: "Ledger", ref: str, reason: str) -> Event:
    """Returns the annex event that records it."""
    info = resolve(ledger, ref)
    if not info.closed:
        raise RefusedError(
            f"run {info.id[:12]} is still open; let it end, or close it with `firsthand close {info.id[:12]}`"
        )
    erasure = ledger.erase(info.id, reason)
    try_to_seal(ledger)
    evidence = ledger.evidence(info.id)
    for standing in set(Standing) - {Standing.AUDITOR}:
        for event in evidence.events(standing):
            if event.payload is not None:
                raise VerificationError(
                    f"the erasure is on record, but the ledger still serves {event.writer} event {event.seq}"
                )
    return erasure
