"""Loads, verifies and reconciles one run, and files its verdict."""

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from firsthand.auditing.earlier import with_steps_looked_up
from firsthand.auditing.evidence import is_bundle, load
from firsthand.auditing.rules import RulesFile
from firsthand.sdk.ledger import Ledger, connect
from firsthand.sdk.reading import RunInfo
from firsthand_proto.events import VERDICT
from firsthand_proto.payloads import to_json
from firsthand_reconciler.harnesses.reading import read_path
from firsthand_reconciler.reconcile import reconcile, strictly
from firsthand_reconciler.report.report import Report
from firsthand_reconciler.watermark.key import MarkKey


@dataclass(frozen=True)
class Auditor:
    ledger: Ledger | None = None  # without one, a run in a ledger costs a connection of its own
    trust: Path | None = None
    strict: bool = False
    mark_key: Path | None = None
    rules: RulesFile | None = None
    with_secrets: bool = False

    def audit(self, reference: str, record: Path | None = None, harness: str | None = None) -> Report:
        handed_in = read_path(record, harness) if record else None
        with self._ledger_for(reference) as ledger:
            loaded = load(reference, self.trust, ledger)
            evidence, verification = loaded.evidence, loaded.verification
            rules = self.rules.for_run(evidence) if self.rules else None
            audit = reconcile(evidence, verification, handed_in, mark_key=self._key, rules=rules)
            if ledger:
                audit = with_steps_looked_up(audit, evidence, ledger, self.trust)
        if self.strict:
            audit = strictly(audit)
        report = Report(audit, evidence, verification)
        return report if self.with_secrets else report.masked(os.environ)

    def _ledger_for(self, reference: str) -> AbstractContextManager[Ledger | None]:
        if is_bundle(reference):
            return nullcontext(None)
        return nullcontext(self.ledger) if self.ledger else connect()

    @cached_property
    def _key(self) -> MarkKey | None:
        return MarkKey.load(self.mark_key) if self.mark_key else None

    def runs(self, **filters: Any) -> list[RunInfo]:
        assert self.ledger is not None
        return list(self.ledger.runs(**filters))

    def file(self, report: Report) -> None:
        assert self.ledger is not None
        self.ledger.annotate(report.audit.run, VERDICT, to_json(report.to_filed(strict=self.strict)))
