"""Erasure, confirmed by reading the run again."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from firsthand.auditing.continuing import continuing_runs, traces_of
from firsthand.auditing.evidence.fetching import try_to_seal
from firsthand_proto.errors import RefusedError, VerificationError
from firsthand_proto.events import ERASURE, Event, Standing
from firsthand_proto.evidence import RunEvidence

if TYPE_CHECKING:
    from firsthand.sdk.ledger import Ledger
    from firsthand.sdk.reading import RunInfo


@dataclass(frozen=True)
class Erased:
    """An erasure that is on record."""

    record: Event
    obstacle: str | None  # why the text may still be on a disk; None once it is gone

    def to_json(self) -> dict[str, object]:
        """As `erase --json` prints it."""
        place = {"run": self.record.run, "writer": self.record.writer, "seq": self.record.seq}
        return {**place, "finished": self.obstacle is None, "obstacle": self.obstacle}


def check_closed(info: "RunInfo") -> None:
    """Only a closed run can be erased."""
    if not info.closed:
        raise RefusedError(
            f"run {info.id[:12]} is still open; let it end, or close it with `firsthand close {info.id[:12]}`"
        )


def resumers_of(ledger: "Ledger", info: "RunInfo") -> list["RunInfo"]:
    """The runs that resumed this one, and those that resumed them. None of them is erased."""
    found, unasked = {info.id: info}, [info]
    while unasked:
        new = [each for each in continuing_runs(ledger, unasked.pop().id) if each.id not in found]
        found.update((each.id, each) for each in new)
        unasked += new
    return list(found.values())[1:]


def erase(ledger: "Ledger", info: "RunInfo", reason: str) -> Erased:
    """Records an erasure, unless an unfinished one is on record, and waits for the text to be gone."""
    evidence = ledger.evidence(info.id)
    record = _recorded(evidence) if evidence.erasure_unfinished else None
    record = record or ledger.erase(info.id, reason, traces_of(evidence))
    obstacle = ledger.finish_erasure(info.id)
    try_to_seal(ledger)
    if obstacle is None:
        check_nothing_is_served(ledger.evidence(info.id))
    return Erased(record, obstacle)


def _recorded(evidence: RunEvidence) -> Event | None:
    return next((event for event in evidence.events(Standing.AUDITOR) if event.kind == ERASURE), None)


def check_nothing_is_served(evidence: RunEvidence) -> None:
    """Raises if an erased run still has a payload outside its annexes."""
    for standing in set(Standing) - {Standing.AUDITOR}:
        for event in evidence.events(standing):
            if event.payload is not None:
                raise VerificationError(
                    f"the erasure is on record, but the ledger still serves {event.writer} event {event.seq}"
                )
