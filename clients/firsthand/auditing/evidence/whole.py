"""Reads a whole ledger for the verifier, while others may be writing to it."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from firsthand.auditing.evidence.fetching import (
    MOST_READINGS,
    check_listed_name,
    claims_of,
    signed_checkpoint,
    try_to_seal,
)
from firsthand.auditing.evidence.outside import named_anchors, read_receipts, remembered_anchors
from firsthand.auditing.evidence.trust import TrustStore
from firsthand.sdk.receipts import strays
from firsthand_proto.evidence import RunEvidence
from firsthand_proto.merkle import leaf_hash, verify_inclusion
from firsthand_proto.verify import Problem
from firsthand_proto.verify.ledger import LedgerCheck, LedgerVerification
from firsthand_proto.verify.notes import Notes

if TYPE_CHECKING:
    from firsthand.sdk.ledger import Ledger
    from firsthand.sdk.reading import RunInfo

_SAMPLED_PROOFS = 256


def check_ledger(
    ledger: "Ledger",
    store: TrustStore,
    anchors: Sequence[str] = (),
    strict: bool = False,
    report: Callable[[int, int], None] = lambda done, total: None,
) -> LedgerVerification:
    notes, claimed = Notes(), claims_of(ledger)
    trust = store.find(claimed, ledger.embedded)
    check = LedgerCheck(claimed, trust, notes, ledger.scope)
    if strict and try_to_seal(ledger) and (newest := ledger.log.checkpoint()):
        ledger.log.checkpoint(min_size=newest.size, stamped=True)  # waits for the authority's turn
    _check_log(ledger, check, (trust or claimed).origin, anchors, notes)
    for stray in strays(ledger.home, (trust or claimed).origin, ledger.server):
        notes.gap("receipt_without_ledger", stray.sentence)
    total = len(check.unseen)
    for done, (info, evidence) in enumerate(ledger.runs_with_evidence()):
        report(done, max(done, total))
        if evidence is None or not _holds_as_listed(check, info, evidence):
            _check_run(ledger, check, info)
    for run in check.unseen:
        if newer := next(ledger.runs(id_prefix=run), None) if is_run_id(run) else None:
            _check_run(ledger, check, newer)
        else:
            check.note_dropped(run)
    return check.finish(strict)


def is_run_id(text: str) -> bool:
    return len(text) == 64 and not text.strip("0123456789abcdef")


def _check_log(
    ledger: "Ledger", check: LedgerCheck, origin: str, targets: Sequence[str], notes: Notes
) -> None:
    receipts = read_receipts(ledger.home, origin)
    anchors = [*named_anchors(targets, origin), *remembered_anchors(ledger.home, origin, notes)]
    try_to_seal(ledger)
    checkpoints = [signed_checkpoint(message) for message in ledger.log.checkpoints()]
    stride = 1 + max((checkpoint.size for checkpoint in checkpoints), default=0) // _SAMPLED_PROOFS
    sample: dict[int, bytes] = {}

    def leaves() -> Iterator[tuple[int, bytes]]:
        for leaf in ledger.log.leaves():
            if leaf.index % stride == 0 and len(sample) <= _SAMPLED_PROOFS:
                sample[leaf.index] = leaf_hash(leaf.data)
            yield leaf.index, leaf.data

    check.check_log(receipts, anchors, checkpoints, leaves())
    # Leaves and their checkpoint are committed together.
    signed = newest.size if (newest := ledger.log.checkpoint()) else 0
    if signed < check.next_leaf:
        notes.tampered("bad_checkpoint", f"No checkpoint covers the log's leaves from {signed} on.")
    if check.newest and not notes.problems:
        size, root = check.newest.size, check.newest.root
        for index in (index for index in sample if index < size):
            with notes.checking("bad_proof", f"The ledger's proof for leaf {index}"):
                verify_inclusion(index, size, sample[index], ledger.log.inclusion(index, size), root)


def _holds_as_listed(check: LedgerCheck, info: "RunInfo", evidence: RunEvidence) -> bool:
    """Counts the run if the events that came with the listing leave no doubt."""
    notes = Notes(info.id)
    check_listed_name(info.name, evidence, notes)
    summary = check.check_run(evidence, notes)
    if notes.problems or any(gap.kind == "unsealed" for gap in notes.gaps):
        return False
    check.count(info.id, summary, notes)
    return True


def _check_run(ledger: "Ledger", check: LedgerCheck, info: "RunInfo") -> None:
    """What looks wrong is read again with the newest leaves: the run may have changed as it was read."""
    earlier: set[Problem] = set()
    sealed = False
    for _ in range(MOST_READINGS):
        notes, evidence = Notes(info.id), ledger.evidence(info.id)
        check_listed_name(info.name, evidence, notes)
        summary = check.check_run(evidence, notes)
        unsealed = {gap for gap in notes.gaps if gap.kind == "unsealed"}
        doubts = {*notes.problems, *unsealed}
        if doubts == earlier or not doubts:
            if unsealed and sealed:
                notes.tampered("not_logged", "The ledger has sealed since, and still its log lacks this run.")
            break
        earlier, sealed = doubts, try_to_seal(ledger)
        check.catch_up((leaf.index, leaf.data) for leaf in ledger.log.leaves(start=check.next_leaf))
    check.count(info.id, summary, notes)
