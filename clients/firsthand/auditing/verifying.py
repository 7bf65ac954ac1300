"""Verifies a bundle, one run or the whole ledger, whichever a reference names."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from firsthand.auditing.evidence.loading import check_bundle, check_run, is_bundle
from firsthand.auditing.evidence.trust import TrustStore
from firsthand_proto.verify import Verification
from firsthand_proto.verify.ledger import LedgerVerification

Progress = AbstractContextManager[Callable[[int, int], None]]


def check(
    reference: str | None,
    store: TrustStore,
    anchors: Sequence[str],
    strict: bool,
    progress: Progress | None = None,
) -> Verification | LedgerVerification:
    """`progress` is entered only for the whole ledger."""
    if reference and is_bundle(reference):
        return check_bundle(Path(reference), store, anchors=anchors).verification

    from firsthand.auditing.evidence.whole import check_ledger  # a bundle needs no gRPC
    from firsthand.sdk.ledger import connect

    with connect() as ledger:
        if reference:
            return check_run(ledger, reference, store, anchors=anchors).verification
        with progress or nullcontext(lambda done, total: None) as report:
            return check_ledger(ledger, store, anchors, strict, report)
