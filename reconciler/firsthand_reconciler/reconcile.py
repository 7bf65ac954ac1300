"""Audits one run: its record against the ledger's copy, the model witness and the environment witness."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from firsthand_proto.errors import FormatError
from firsthand_proto.events import Standing
from firsthand_proto.evidence import RunEvidence
from firsthand_proto.verify import Problem, Verification
from firsthand_reconciler.checks import environment
from firsthand_reconciler.checks.accounts import Alignment, align, unaligned
from firsthand_reconciler.checks.agreement import check_log
from firsthand_reconciler.checks.copy import CopyCheck, check_copy, where
from firsthand_reconciler.checks.filing import Filing, read_filing
from firsthand_reconciler.checks.sessions import not_this_run
from firsthand_reconciler.checks.traffic import Traffic, content_key, read_traffic
from firsthand_reconciler.description.harness import Description, Habits, Knowledge, Rules
from firsthand_reconciler.harnesses.registry import harnesses
from firsthand_reconciler.records import rules as shared
from firsthand_reconciler.records.dialect import Dialect, Origin
from firsthand_reconciler.records.record import Record
from firsthand_reconciler.records.values import canonical_arguments
from firsthand_reconciler.result import Audit, Check, Finding, Gap, Lie, Row, Status
from firsthand_reconciler.units import EventRef, Unit
from firsthand_reconciler.watermark.key import MarkKey
from firsthand_reconciler.watermark.recognise import recognise
from firsthand_reconciler.wire import exchanges

_NO_EXCHANGE = Gap(
    "no_exchange",
    "No exchange with a model was witnessed. Start the harness with `firsthand run`, and see that it sends its"
    " requests to FIRSTHAND_PROXY_URL or to the base URL in its environment, not to one in its own settings.",
)
_NO_RECORD = Gap(
    "no_record", "The run has no record to check. Name it with --record, to `firsthand run` or to `audit`."
)
_MISSED = ("witness_gap", "no_end", "open", "erased")


def filed_record(evidence: RunEvidence) -> Record | None:
    """The record as the ledger holds it."""
    filing = read_filing(evidence.events(Standing.HARNESS), evidence.manifest.harness)
    return filing.record or filing.streamed


def reconcile(
    evidence: RunEvidence,
    verification: Verification,
    record: Record | None = None,
    *,
    strict: bool = False,
    mark_key: MarkKey | None = None,
    rules: Rules | None = None,
) -> Audit:
    """`record` is one that was handed in; without it, the ledger's own copy is audited."""
    tampering = tuple(
        Finding(Check.LEDGER, Lie.TAMPERED, p.message, event=_event(p)) for p in verification.problems
    )
    gaps = tuple(Gap(problem.kind, problem.message, _event(problem)) for problem in verification.audit_gaps)
    bare = Audit(evidence.run, None, tampering, gaps, sections={"evidence": verification.to_json()})
    if verification.erasure:
        return bare
    try:
        audit = _Reconciliation(evidence, verification, record, mark_key, rules).run()
    except FormatError:
        if not tampering:
            raise
        return bare
    if tampering:
        # Events that may have been changed corroborate nothing, and accuse nobody.
        timeline = tuple(Row(row.unit, row.witnessed, Status.UNWITNESSED) for row in audit.timeline)
        return replace(bare, harness=audit.harness, timeline=timeline)
    if any(gap.kind == "non_signing" for gap in gaps) and _model_does_not_sign(evidence):
        audit = replace(audit, timeline=tuple(map(_uncorroborated, audit.timeline)))
    undecided = audit.sections["environment"].get("unwitnessed_count", 0)
    if strict and (audit.coverage.unwitnessed or undecided):
        counts = f"units of the record: {audit.coverage.unwitnessed}, commands and changes: {undecided}"
        gaps += (Gap("strict", f"--strict allows nothing unwitnessed ({counts})."),)
    return replace(audit, gaps=_condensed([*gaps, *audit.gaps]), sections=bare.sections | audit.sections)


def _event(problem: Problem) -> EventRef | None:
    return EventRef(problem.writer, problem.seq) if problem.writer and problem.seq is not None else None


def _model_does_not_sign(evidence: RunEvidence) -> bool:
    return any(member.standing is Standing.MODEL and not member.key for member in evidence.manifest.writers)


def _uncorroborated(row: Row) -> Row:
    return row if row.status is Status.CONTRADICTED else replace(row, status=Status.UNWITNESSED)


def _condensed(gaps: Iterable[Gap]) -> tuple[Gap, ...]:
    """At most three of a kind, and then how many more there are."""
    distinct = list({(gap.kind, gap.message): gap for gap in gaps}.values())
    totals, shown, kept = Counter(gap.kind for gap in distinct), Counter[str](), []
    for gap in distinct:
        shown[gap.kind] += 1
        more = totals[gap.kind] - 3 if shown[gap.kind] == 3 else 0
        if shown[gap.kind] <= 3:
            kept.append(
                replace(gap, message=f"{gap.message} There are {more} more like it.") if more else gap
            )
    return tuple(kept)


@dataclass
class _Reconciliation:
    evidence: RunEvidence
    verification: Verification
    handed: Record | None
    mark_key: MarkKey | None
    user_rules: Rules | None
    remarks: list[str] = field(default_factory=list)
    sections: dict[str, Any] = field(default_factory=dict)

    def run(self) -> Audit:
        manifest = self.evidence.manifest
        filing = read_filing(self.evidence.events(Standing.HARNESS), manifest.harness)
        record, copy = self._choose(filing)
        dialect = record.dialect if record else Dialect()
        traffic = read_traffic(exchanges(self.evidence.events(Standing.MODEL)), dialect)
        found = self._align(record, copy, filing, traffic) if record else unaligned((), traffic)
        found.gaps[:0] = [*filing.gaps, *traffic.gaps, *self._missing(record, filing, traffic)]
        _mark_edits(found, [*copy.findings, *_not_of_cut_replies(filing.findings, traffic)])
        if self.handed and self.handed is not record:
            later = [unit for unit in self.handed.units if where(unit.place) in copy.later]
            found.timeline += [Row(unit, None, Status.UNWITNESSED, (shared.LATER_SESSION,)) for unit in later]
        harness = record.harness if record else manifest.harness or None
        self._check_environment(found, self._knowledge(filing, harness))
        remarks = (*filing.remarks, *copy.remarks, *self.remarks)
        return Audit(
            self.evidence.run,
            harness,
            tuple(found.findings),
            tuple(found.gaps),
            tuple(found.timeline),
            tuple(dict.fromkeys(remarks)),
            self.sections,
        )

    def _choose(self, filing: Filing) -> tuple[Record | None, CopyCheck]:
        """The ledger's copy is what is reconciled, unless the record handed in says something else."""
        if self.handed is None:
            return filing.record or filing.streamed, CopyCheck()
        if filing.record is None:
            self.remarks.append(
                "The ledger holds no copy of this record, so it may have changed since the run."
            )
            return self.handed, CopyCheck()
        copy = check_copy(filing, filing.record, self.handed)
        return self.handed if copy.findings and not copy.is_partial else filing.record, copy

    def _missing(self, record: Record | None, filing: Filing, traffic: Traffic) -> list[Gap]:
        gaps = [] if traffic.has_conversation or traffic.gaps else [_NO_EXCHANGE]
        gaps += [] if record or filing.gaps else [_NO_RECORD]
        damaged = dict.fromkeys(
            (*(record.damage if record else ()), *(self.handed.damage if self.handed else ()))
        )
        for damage in damaged:
            message = f"The record is damaged at {damage.place}: {damage.message}."
            if damage.retried:
                self.remarks.append(message)
            else:
                gaps.append(Gap("damaged_record", message))
        return gaps

    def _align(self, record: Record, copy: CopyCheck, filing: Filing, traffic: Traffic) -> Alignment:
        replies = [seen for seen in traffic.seen if seen.origin is Origin.REPLY]
        outside = copy.later | copy.foreign if record is self.handed else set()
        units = [u for u in record.dialect.reread(replies) or record.units if where(u.place) not in outside]
        if not traffic.has_conversation:
            return unaligned(units, traffic)
        marking = self.evidence.manifest.marking
        marks = recognise(units, self.mark_key, marking) if marking else None
        if self.mark_key and not marking:
            self.remarks.append("The run declares no watermark, so the key was not used.")
        found = self._against_traffic(marks.units if marks else units, record, filing, traffic, outside)
        if marks:
            timeline, findings = marks.restore(found.timeline, found.findings)
            found = Alignment(list(timeline), list(findings), [*found.gaps, *marks.gaps])
            self.sections["watermark"] = marks.to_json()
        if filing.streamed and filing.streamed is not record:
            _add_second_account(found, filing.streamed, traffic, self._is_blind(traffic))
        return found

    def _against_traffic(
        self,
        units: Sequence[Unit],
        record: Record,
        filing: Filing,
        traffic: Traffic,
        outside: set[tuple[str, str]],
    ) -> Alignment:
        baseline = filing.baseline or Record(record.harness, ())
        marking = self.evidence.manifest.marking
        earlier = recognise(baseline.units, None, marking).units if marking else baseline.units
        aside = not_this_run(units, earlier, traffic, record.dialect)
        blind = self._is_blind(traffic)
        found = align(
            units,
            traffic,
            record.dialect,
            set_aside=aside,
            blind=blind,
            unfinished=self._unfinished(record, filing),
        )
        before = {(entry.place.entry, entry.messages[-1:]) for entry in baseline.logged if aside}
        logged = [
            e
            for e in record.logged
            if where(e.place) not in outside and (e.place.entry, e.messages[-1:]) not in before
        ]
        if shared.OTHER_SESSION in aside.values() and logged:
            self.remarks.append(
                "The record's log of requests also holds other sessions', and was not checked."
            )
        elif not blind:
            found.findings += check_log(logged, traffic, record.dialect)
        return found

    def _missed_by(self, standing: Standing) -> bool:
        writers = (None, *self.evidence.writers(standing))
        return any(gap.kind in _MISSED and gap.writer in writers for gap in self.verification.audit_gaps)

    def _is_blind(self, traffic: Traffic) -> bool:
        return bool(traffic.gaps) or self._missed_by(Standing.MODEL)

    def _unfinished(self, record: Record, filing: Filing) -> str | None:
        if any(damage.cut_short for damage in record.damage):
            return "its file is cut short"
        if filing.was_killed:
            return "the harness was killed by a signal"
        return "its copying did not finish" if self._missed_by(Standing.HARNESS) else None

    def _knowledge(self, filing: Filing, filed_as: str | None) -> Knowledge:
        harness = harnesses().get(self.evidence.manifest.harness) or harnesses().get(filed_as or "")
        habits = self.user_rules.habits if self.user_rules else Habits()
        return Knowledge(harness.description if harness else Description(), habits, filing.version)

    def _check_environment(self, found: Alignment, knowledge: Knowledge) -> None:
        result = environment.check(self.evidence, found.timeline, knowledge)
        for index, observations in result.observations.items():
            found.timeline[index] = replace(found.timeline[index], environment=tuple(observations))
        for finding in result.findings:
            _contradict(found, finding)
        found.gaps += result.gaps
        self.remarks += result.remarks
        self.sections["environment"] = result.to_json()


def _not_of_cut_replies(withdrawn: list[Finding], traffic: Traffic) -> list[Finding]:
    """A harness may file a reply as it streams, and take it back when the stream breaks."""
    cut = [seen for seen in traffic.seen if seen.excuse is shared.CUT_REPLY and not seen.resent]
    texts = [content_key(seen.kind, seen.text)[1] for seen in cut]
    return [
        finding
        for finding in withdrawn
        if not any(text.startswith(canonical_arguments(finding.witnessed or "").strip()) for text in texts)
    ]


def _contradict(found: Alignment, finding: Finding) -> None:
    if finding.row is not None:
        found.timeline[finding.row] = replace(found.timeline[finding.row], status=Status.CONTRADICTED)
    found.findings.append(finding)


def _mark_edits(found: Alignment, edits: list[Finding]) -> None:
    """Puts the copy check's findings first, each at the row of the entry that it is about."""
    rows = {where(row.unit.place): index for index, row in enumerate(found.timeline) if row.unit}
    others, found.findings = found.findings, []
    for edit in edits:
        is_there = edit.place is not None and edit.recorded is not None
        _contradict(
            found, replace(edit, row=rows.get(where(edit.place)) if edit.place and is_there else None)
        )
    found.findings += others


def _add_second_account(found: Alignment, streamed: Record, traffic: Traffic, blind: bool) -> None:
    """Units streamed beside a record need not be complete, but must be true."""
    second = align(streamed.units, traffic, streamed.dialect, set_aside={}, blind=blind)
    for finding in second.findings:
        row = second.timeline[finding.row] if finding.row is not None else None
        if row and row.unit:
            found.findings.append(replace(finding, row=len(found.timeline)))
            found.timeline.append(row)
