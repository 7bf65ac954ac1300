"""One run and its place in the log, from a ledger or a bundle.

Invariants of a `Verification` that is VERIFIED:
- The keys were pinned by the verifier, and the run passed every check in `run`.
- Each leaf that was relied on is proven to be in a checkpoint that the log's key signed.
- That log begins with a tree that holds the closing, and that a chosen authority has stamped.

Proofs show what is in the log, never what else is: a second version or a revocation can be left out.
Only reading every leaf shows those (`ledger`).
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from firsthand_proto.errors import FormatError, VerificationError
from firsthand_proto.evidence import RunEvidence
from firsthand_proto.merkle import leaf_hash, verify_inclusion
from firsthand_proto.note import Checkpoint, parse_checkpoint, verify_extension
from firsthand_proto.trust import Trust
from firsthand_proto.verify.anchors import Anchored, check_anchors
from firsthand_proto.verify.logged import Logged
from firsthand_proto.verify.notes import Notes
from firsthand_proto.verify.result import Basis, Stamped, Verification
from firsthand_proto.verify.run import RunCheck, RunSummary
from firsthand_proto.verify.stamps import ROOT_ADVICE, SignedCheckpoint, StampCheck

Prove = Callable[[int, int], Sequence[bytes]]

TRUST_ADVICE = (
    "No keys are pinned for this ledger, so the evidence was only checked against itself. Get a trust "
    "file from the ledger's owner, and give it with --trust FILE or `firsthand trust import FILE`."
)


@dataclass(frozen=True)
class ProvenLeaf:
    index: int
    data: bytes
    proof: tuple[bytes, ...]


@dataclass(frozen=True)
class LogProof:
    """The leaves of one run and of its writers, in one checkpoint."""

    checkpoint: SignedCheckpoint | None = None
    leaves: tuple[ProvenLeaf, ...] = ()
    stamped: SignedCheckpoint | None = None  # the earliest with a token that covers the closing
    consistency: tuple[bytes, ...] = ()  # from `stamped` to `checkpoint`


class ProofCheck:
    """Checks the log's part on creation, and the run's in `verify`."""

    def __init__(self, proof: LogProof, claimed: Trust, trust: Trust | None, notes: Notes) -> None:
        """`claimed` holds the keys that the evidence names for itself; without `trust` they stand in."""
        self._proof, self._notes = proof, notes
        self._trust = choose_trust(claimed, trust, notes)
        self.logged = Logged(self._trust, notes)
        self.checkpoints: dict[int, Checkpoint] = {}
        for leaf in sorted({leaf.index: leaf for leaf in proof.leaves}.values(), key=lambda leaf: leaf.index):
            self.logged.add(leaf.index, leaf.data)
        self._check_inclusion()

    def verify(
        self,
        evidence: RunEvidence,
        receipt: bytes | None = None,
        anchors: Sequence[Anchored] = (),
        prove: Prove | None = None,
    ) -> Verification:
        """`receipt` and `anchors` must have been read before the checkpoint. `prove` asks a live log."""
        notes, leaves = self._notes, self.logged.runs[evidence.run]
        summary = RunCheck(evidence, leaves, self.logged.identities, notes).check()
        stamp = self._check_time(leaves.closings, summary)
        honoured = receipt is not None and self.logged.check_receipt(evidence.run, receipt, notes)
        closed_at = max(leaves.closings, default=max(self.checkpoints, default=0))
        basis = Basis(
            ledger=self._trust.origin,
            trust=self._trust.source,
            one_holder=self._trust.one_holder,
            events=summary.events,
            signatures=summary.signatures,
            checkpoint_size=max(self.checkpoints, default=None),
            stamp=stamp,
            receipts=int(honoured),
            anchors=self._check_anchors(anchors, closed_at, prove),
            closed=summary.closed,
        )
        return Verification(
            evidence.run, notes.problems, notes.gaps, basis, summary.erasure, summary.non_signing
        )

    def _check_inclusion(self) -> None:
        signed, checkpoint = self._proof.checkpoint, None
        with self._notes.checking("bad_checkpoint", "The log's checkpoint"):
            if signed:
                checkpoint = self.logged.identities.checkpoint(signed.note, signed.size)
            elif self._proof.leaves or self._proof.stamped:
                raise VerificationError("it is missing")
        if checkpoint is None:
            return
        self.checkpoints[checkpoint.size] = checkpoint
        for leaf in self._proof.leaves:
            with self._notes.checking("bad_leaf", f"Leaf {leaf.index} of the log"):
                verify_inclusion(
                    leaf.index, checkpoint.size, leaf_hash(leaf.data), leaf.proof, checkpoint.root
                )

    def _check_time(self, closings: Iterable[int], summary: RunSummary) -> Stamped | None:
        signed, closed_at, stamp = self._proof.stamped, min(closings, default=None), None
        if summary.closing is None or closed_at is None or not self.checkpoints:
            return None
        if signed is None or not signed.stamps or signed.size <= closed_at:
            message = "No authority has time-stamped the run's closing yet; the ledger keeps trying."
            self._notes.gap("unstamped", message)
            return None
        with self._notes.checking("bad_checkpoint", "The time-stamped checkpoint"):
            earlier = self.logged.identities.checkpoint(signed.note, signed.size)
            verify_extension(earlier, self.checkpoints[max(self.checkpoints)], self._proof.consistency)
            self.checkpoints[earlier.size] = earlier
            stamp = StampCheck(self._trust, self._notes).check(earlier, signed.stamps)
        if stamp:
            return replace(stamp, after_closing_us=stamp.time_us - summary.closing.closed_us)
        if self._trust.source:
            message = f"The time-stamp was not checked: it leads to no root that you chose. {ROOT_ADVICE}"
            self._notes.gap("stamp_not_checked", message)
        return None

    def _check_anchors(
        self, anchors: Sequence[Anchored], closed_at: int, prove: Prove | None
    ) -> tuple[str, ...]:
        """Names only those anchors that reach as far as the run's closing."""
        if not self.checkpoints:
            return ()
        roots = {size: checkpoint.root for size, checkpoint in self.checkpoints.items()}
        if prove:
            roots = self._proven_roots(anchors, prove) | roots
        else:
            anchors = self._comparable(anchors)
        reach = check_anchors(anchors, roots, self.logged.identities, self._notes)
        return tuple(name for name, size in reach.items() if size > closed_at)

    def _comparable(self, anchors: Sequence[Anchored]) -> list[Anchored]:
        """Without the log, only checkpoints of one size can be compared."""
        comparable = [anchored for anchored in anchors if anchored.size in self.checkpoints]
        for name in sorted({a.anchor for a in anchors} - {a.anchor for a in comparable}):
            sizes = " or ".join(map(str, sorted(self.checkpoints)))
            self._notes.gap("anchor_not_checked", f"Anchor {name} holds no checkpoint of size {sizes}.")
        return comparable

    def _proven_roots(self, anchors: Sequence[Anchored], prove: Prove) -> dict[int, bytes]:
        newest = self.checkpoints[max(self.checkpoints)]
        roots: dict[int, bytes] = {}
        for anchored in anchors:
            if anchored.size < newest.size:
                roots.setdefault(anchored.size, b"")
                with suppress(FormatError, VerificationError):
                    earlier = parse_checkpoint(anchored.note)
                    verify_extension(earlier, newest, prove(earlier.size, newest.size))
                    roots[anchored.size] = earlier.root
        return roots


def choose_trust(claimed: Trust, trust: Trust | None, notes: Notes) -> Trust:
    if trust is None or trust.source is None:
        notes.gap("no_trust", TRUST_ADVICE)
        return trust or claimed
    if claimed.origin != trust.origin:
        differs = f"This is evidence of ledger {claimed.origin}, but {trust.source} is for {trust.origin}."
        notes.tampered("wrong_ledger", differs)
    elif claimed.log_key != trust.log_key or claimed.enrolment_key not in (trust.enrolment_key, b""):
        notes.tampered("wrong_keys", f"The ledger's keys are not those in {trust.source}.")
    return trust
