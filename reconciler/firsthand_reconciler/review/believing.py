"""Whether a statement may be believed, from a trust file alone.

Invariants of a statement with no doubt:
- Its signer's key is enrolled as an auditor's, by the enrolment key that the trust file pins or a successor.
- That enrolment is in a checkpoint that the pinned log key or a successor signed.
- So is the closing of each run that it calls corroborated, or whose commands it reports.

A proof shows what is in the log, never what else is, so a signer can leave out its own revocation.
"""

from dataclasses import dataclass
from functools import cached_property

from firsthand_proto.errors import FormatError
from firsthand_proto.events import Standing
from firsthand_proto.note import parse_checkpoint
from firsthand_proto.trust import Trust
from firsthand_proto.verify.notes import Notes
from firsthand_proto.verify.proof import LogProof, ProofCheck, ProvenLeaf
from firsthand_proto.verify.stamps import SignedCheckpoint
from firsthand_reconciler.result import Verdict
from firsthand_reconciler.review import statement
from firsthand_reconciler.review.dsse import Envelope
from firsthand_reconciler.review.statement import Predicate


@dataclass(frozen=True, eq=False)
class Claim:
    """A statement that has been read, and not yet believed."""

    envelope: Envelope
    predicate: Predicate

    @classmethod
    def read(cls, line: bytes) -> "Claim":
        """From one line of a note."""
        envelope = Envelope.decode(line)
        return cls(envelope, statement.decode(envelope.payload))

    @cached_property
    def is_altered(self) -> bool:
        """Whether it differs from what the key that it names has signed."""
        return not self.envelope.is_signed_by(bytes.fromhex(self.predicate.signer.key))

    def doubt(self, trust: Trust) -> str | None:
        """A clause that says why it does not count, or None if it does."""
        said, notes = self.predicate, Notes()
        if self.is_altered:
            return "was altered after it was signed"
        if said.ledger != trust.origin:
            return f"is signed by a key of the ledger {said.ledger}, which the trust file does not hold"
        try:
            checkpoint = _checkpoint(said)
        except FormatError as error:
            return f"has a damaged checkpoint: {error}"
        leaves = tuple(ProvenLeaf(leaf.index, leaf.data, leaf.proof) for leaf in said.leaves)
        logged = ProofCheck(LogProof(checkpoint, leaves), trust, trust, notes).logged
        if notes.problems:
            return f"does not lead back to the trust file's keys: {notes.problems[0].message.rstrip('.')}"
        if bytes.fromhex(said.signer.key) not in logged.identities.keys(said.signer.name, Standing.AUDITOR):
            return "is signed by a key that the ledger has not enrolled as an auditor's"
        if logged.identities.revoked_before(said.signer.name, checkpoint.size):
            return f"is signed by {said.signer.name}, whom the ledger has revoked"
        return _doubt_of_runs(said, {run for run, its in logged.runs.items() if its.closings})


def _checkpoint(said: Predicate) -> SignedCheckpoint:
    note = said.checkpoint.encode(errors="replace")
    return SignedCheckpoint(parse_checkpoint(note).size, note)


def _doubt_of_runs(said: Predicate, closed: set[str]) -> str | None:
    writers = {run for file in said.files for run in (*file.others, *(each.run for each in file.lines))}
    if not writers <= {each.run for each in said.runs}:
        return "names a run and gives no verdict for it"
    relied_on = {each.run for each in said.runs if each.verdict is Verdict.CORROBORATED}
    if unproven := (relied_on | {each.run for each in said.commands}) - closed:
        return f"does not prove that the log holds run {min(unproven)[:12]}"
    return None
