"""Verifies and audits a run, and makes its entry."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from firsthand.auditing.auditor import Auditor
from firsthand.auditing.fleet import is_settled
from firsthand.sdk.ledger import Ledger
from firsthand_proto.errors import FirsthandError, VerificationError
from firsthand_proto.text import now_us
from firsthand_reconciler.index.building import entry_of
from firsthand_reconciler.index.entry import Entry
from firsthand_reconciler.secrets.runs import secrets_of

_SETTLING_US = 600_000_000


@dataclass(frozen=True)
class Made:
    """A run's entry. A provisional one is not stored, since its verdict waits for a seal or a time-stamp."""

    entry: Entry
    is_provisional: bool


def make_entry(ledger: Ledger, run: str, trust: Path | None) -> Made:
    """Raises VerificationError if the run has been tampered with."""
    with ledger.log.without_waiting():
        report = Auditor(ledger, trust, with_secrets=True).audit(run)
    evidence, verification = report.evidence, report.verification
    if verification.problems:
        raise VerificationError(verification.problems[0].message)
    if verification.erasure:
        raise FirsthandError("It is erased.")
    entry = entry_of(evidence, report.audit, secrets_of(evidence, os.environ))
    if verification.basis.trust is None:  # such a verdict speaks of this host, and not of the run
        entry = replace(entry, summary=replace(entry.summary, verdict=None))
    has_just_closed = evidence.closing is None or now_us() - evidence.closing.closed_us < _SETTLING_US
    return Made(entry, has_just_closed and not is_settled(report))
