"""Gathers a query's history from archives, runs and bundles. Only evidence that verified is used."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from firsthand_proto.errors import FormatError, VerificationError
from firsthand_proto.events import Standing
from firsthand_reconciler.origin.answer import Remark
from firsthand_reconciler.origin.archives import read_archives
from firsthand_reconciler.origin.commitments import Testimony
from firsthand_reconciler.origin.custody import Holdings, combine
from firsthand_reconciler.origin.history import History


def gather(
    archives: Sequence[str], runs: Sequence[str], function: str, *, trust: Path | None, recover: bool
) -> Holdings:
    archived = read_archives(archives)
    if not runs:
        return Holdings(History(archived))
    testimony, basis = _testimony(runs, trust)
    if not testimony.commitments and not (archived and (testimony.adoptions or testimony.gaps)):
        why = " ".join(gap.reason for gap in testimony.gaps)
        advice = "Record them with firsthand.Lineage, or run `firsthand origin import`."
        raise FormatError(f"{', '.join(runs)} holds no versions. {why or advice}")
    holdings = combine(archived, testimony, function, recover=recover)
    return replace(holdings, basis=basis)


def _testimony(runs: Sequence[str], trust: Path | None) -> tuple[Testimony, tuple[str, ...]]:
    # These load gRPC, which a query over archives alone should not wait for.
    from firsthand.audit.evidence import is_bundle, load
    from firsthand.sdk.ledger import connect

    testimony, basis = Testimony(), list[str]()
    with ExitStack() as stack:
        ledger = None if all(map(is_bundle, runs)) else stack.enter_context(connect())
        loaded = {each.evidence.run: each for each in (load(run, trust, ledger) for run in runs)}
    for run, each in loaded.items():
        verification = each.verification
        if verification.problems:
            first = verification.problems[0]
            raise VerificationError(f"Run {run[:12]} is tampered with, so it is not used: {first.message}")
        testimony.read(each.evidence.events(Standing.HARNESS))
        testimony.gaps += [Remark(None, gap.kind, gap.message) for gap in verification.audit_gaps]
        basis += verification.basis.sentences
    return testimony, tuple(dict.fromkeys(basis))
