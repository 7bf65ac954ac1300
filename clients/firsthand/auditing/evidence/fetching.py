"""Asks a ledger for one run and for the proof of its place in the log. Nothing here is believed."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from firsthand_proto.errors import FirsthandError, FormatError, VerificationError
from firsthand_proto.evidence import RunEvidence
from firsthand_proto.leaves import SealedHead, read_leaf
from firsthand_proto.statements import Closing, Enrolment, Revocation
from firsthand_proto.trust import Trust
from firsthand_proto.verify.notes import Notes
from firsthand_proto.verify.proof import LogProof, ProvenLeaf
from firsthand_proto.verify.stamps import SignedCheckpoint, Stamp

if TYPE_CHECKING:
    from firsthand.sdk.ledger import Ledger
    from firsthand_proto.v1 import log_pb2

# A run changes shape at most twice while it is read: when it is closed, and when it is erased.
MOST_READINGS = 4


@dataclass(frozen=True)
class Fetched:
    evidence: RunEvidence
    proof: LogProof


def claims_of(ledger: "Ledger") -> Trust:
    description = ledger.log.describe()
    roots = tuple(description.local_authority_roots)
    return Trust(
        description.origin, description.log_key, description.enrolment_key, roots, description.embedded
    )


def try_to_seal(ledger: "Ledger") -> bool:
    """A ledger that cannot seal can still be checked, and damage may be the very reason."""
    with suppress(FirsthandError):
        ledger.log.seal()
        return True
    return False


def fetch_run(ledger: "Ledger", run: str, also: Collection[str] = (), *, may_repeat: bool = True) -> Fetched:
    """The log is read first, so that it is a lower bound on the run. `also` names more writers to prove."""
    log, newest = ledger.log, ledger.log.checkpoint()
    if newest is None:
        return Fetched(ledger.evidence(run), LogProof())
    leaves = {
        leaf.index: leaf.data
        for listing in (log.leaves(identities=True), log.leaves(run=run))
        for leaf in listing
        if leaf.index < newest.size
    }
    evidence = ledger.evidence(run)
    needed, closed_at = _select(leaves, {*also, *_named_writers(evidence)})
    proven = tuple(
        ProvenLeaf(index, leaves[index], tuple(log.inclusion(index, newest.size))) for index in needed
    )
    stamped = log.checkpoint(min_size=closed_at + 1, stamped=True) if closed_at is not None else None
    if stamped and stamped.size > newest.size and may_repeat:  # the log grew while the stamp was awaited
        return fetch_run(ledger, run, also, may_repeat=False)
    if stamped is None or stamped.size > newest.size:
        return Fetched(evidence, LogProof(SignedCheckpoint(newest.size, newest.note), proven))
    consistency = tuple(log.consistency(stamped.size, newest.size))
    checkpoint = SignedCheckpoint(newest.size, newest.note)
    return Fetched(evidence, LogProof(checkpoint, proven, signed_checkpoint(stamped), consistency))


def signed_checkpoint(message: "log_pb2.Checkpoint") -> SignedCheckpoint:
    stamps = tuple(Stamp(int.from_bytes(stamp.nonce), stamp.response) for stamp in message.stamps)
    return SignedCheckpoint(message.size, message.note, stamps)


def check_listed_name(listed: str, evidence: RunEvidence, notes: Notes) -> None:
    """People ask for a run by name, and the ledger answers from a column that no signature covers."""
    with suppress(FormatError, VerificationError):
        if listed != evidence.manifest.name:
            message = (
                f"The ledger lists this run as {listed!r}, but its manifest says {evidence.manifest.name!r}."
            )
            notes.tampered("renamed", message)


def _named_writers(evidence: RunEvidence) -> set[str]:
    names = set(evidence.chains)
    with suppress(FormatError):
        names.update(member.name for member in evidence.manifest.writers)
        names.update([evidence.manifest.agent] if evidence.manifest.agent else [])
        names.update([evidence.closing.closer] if evidence.closing else [])
    return names


def _select(leaves: dict[int, bytes], writers: set[str]) -> tuple[list[int], int | None]:
    """All but other writers' enrolments and each chain's earlier heads, and where the first closing is."""
    needed, last_heads, closings = [], {}, []
    for index in sorted(leaves):
        entry = None
        with suppress(FormatError):
            entry, _ = read_leaf(leaves[index])
        if isinstance(entry, SealedHead):
            last_heads[entry.head.writer] = index
        elif not isinstance(entry, Enrolment | Revocation) or entry.name in writers:
            needed.append(index)
        if isinstance(entry, Closing):
            closings.append(index)
    return sorted([*needed, *last_heads.values()]), min(closings, default=None)
