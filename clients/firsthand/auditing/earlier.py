"""Finds the runs in which the earlier steps of a resumed or forked session happened."""

from itertools import islice
from pathlib import Path

from firsthand.auditing.evidence import load
from firsthand.sdk.ledger import Ledger
from firsthand_proto.errors import FirsthandError
from firsthand_proto.evidence import RunEvidence
from firsthand_reconciler.checks.earlier import has_steps_to_look_up, with_earlier_run
from firsthand_reconciler.reconcile import reconcile
from firsthand_reconciler.result import Audit

MOST_RUNS = 10  # each costs an audit; steps of a run further back stay unchecked


def with_steps_looked_up(audit: Audit, evidence: RunEvidence, ledger: Ledger, trust: Path | None) -> Audit:
    """Goes back through the same harness's runs until every inherited step has been found."""
    if not has_steps_to_look_up(audit):
        return audit
    manifest = evidence.manifest
    runs = ledger.runs(harness=manifest.harness, opened_until_us=manifest.opened_us)
    for run in islice((run for run in runs if run.id != audit.run and not run.erased), MOST_RUNS):
        try:
            loaded = load(run.id, trust, ledger)
            audit = with_earlier_run(audit, reconcile(loaded.evidence, loaded.verification))
        except FirsthandError:
            continue  # a run that cannot be read confirms nothing
        if not has_steps_to_look_up(audit):
            break
    return audit
