"""Audits one run: its record against the ledger's copy, the model witness and the environment witness."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from firsthand_proto.errors import FormatError
from firsthand_proto.events import Standing
from firsthand_proto.evidence import RunEvidence
from firsthand_proto.verify import Problem, Verification
from firsthand_reconciler.checks.filing import read_filing
from firsthand_reconciler.description.harness import Rules
from firsthand_reconciler.facts import Subject
from firsthand_reconciler.reconciliation import Reconciliation
from firsthand_reconciler.records.record import Record
from firsthand_reconciler.records.rules import UNREAD
from firsthand_reconciler.result import UNEXPLAINED, Audit, Check, Finding, Gap, Lie, Row, Status
from firsthand_reconciler.units import EventRef, Kind, Unit
from firsthand_reconciler.watermark.key import MarkKey

_NO_STEPS = (Kind.NOTE, Kind.SYSTEM_PROMPT)
_GAPS_OF_A_KIND = 3
_MOST_UNEXPLAINED = 1000  # each has lines of its own, which a rules file needs


def filed_record(evidence: RunEvidence) -> Record | None:
    """The record as the ledger holds it."""
    return read_filing(evidence.events(Standing.HARNESS), evidence.manifest.harness).account


def reconcile(
    evidence: RunEvidence,
    verification: Verification,
    record: Record | None = None,
    *,
    mark_key: MarkKey | None = None,
    rules: Rules | None = None,
) -> Audit:
    """`record` is one that was handed in; without it, the ledger's own copy is audited."""
    tampering = tuple(map(_tampered, verification.problems))
    gaps = [Gap(problem.kind, problem.message, _event(problem)) for problem in verification.audit_gaps]
    bare = Audit(evidence.run, None, tampering, tuple(gaps), sections={"evidence": verification.to_json()})
    if verification.erasure:
        return bare
    try:
        audit = Reconciliation(evidence, verification, record, mark_key, rules).run()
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
    return replace(audit, gaps=_condensed([*gaps, *audit.gaps]), sections=bare.sections | audit.sections)


def strictly(audit: Audit) -> Audit:
    """The audit with a gap if a step's text, output, edit or read is unchecked."""
    texts = len(_unchecked_steps(audit))
    facts = sum(fact.is_unchecked and fact.subject is not Subject.STATUS for fact in audit.facts)
    if not texts and not facts:
        return audit
    counts = f"units of the record: {texts}; outputs, edits and reads: {facts}"
    gap = Gap("strict", f"--strict allows no step that is unchecked ({counts}).")
    return replace(audit, gaps=(*audit.gaps, gap))


def _unchecked_steps(audit: Audit) -> list[Unit]:
    """A result that the model never got is checked all the same, if a witness saw what it reports."""
    confirmed = {fact.row for fact in audit.facts if fact.confirmed and fact.subject is not Subject.STATUS}
    calls = (audit.timeline[row].unit for row in confirmed if row is not None)
    seen_otherwise = {(call.session, call.call_id) for call in calls if call}
    steps = []
    for row in audit.timeline:
        unit = row.unit
        if unit is None or row.status is not Status.UNWITNESSED:
            continue
        is_no_step = unit.kind in _NO_STEPS and UNREAD not in row.rules
        if not is_no_step and (unit.session, unit.call_id) not in seen_otherwise:
            steps.append(unit)
    return steps


def _tampered(problem: Problem) -> Finding:
    return Finding(Check.LEDGER, Lie.TAMPERED, problem.message, event=_event(problem))


def _event(problem: Problem) -> EventRef | None:
    if not problem.writer or problem.seq is None:
        return None
    return EventRef(problem.writer, problem.seq)


def _model_does_not_sign(evidence: RunEvidence) -> bool:
    return any(member.standing is Standing.MODEL and not member.key for member in evidence.manifest.writers)


def _uncorroborated(row: Row) -> Row:
    return row if row.status is Status.CONTRADICTED else replace(row, status=Status.UNWITNESSED)


def _condensed(gaps: Iterable[Gap]) -> tuple[Gap, ...]:
    """A few of each kind, and then how many more there are."""
    kinds: dict[str, dict[tuple[str, str], Gap]] = defaultdict(dict)
    for gap in gaps:
        kinds[gap.kind].setdefault((gap.message, gap.lines), gap)
    kept: list[Gap] = []
    for kind, distinct in kinds.items():
        most = _MOST_UNEXPLAINED if kind == UNEXPLAINED else _GAPS_OF_A_KIND
        kept += list(distinct.values())[:most]
        if len(distinct) > most:
            more = f"{kept[-1].message} There are {len(distinct) - most} more like it."
            kept[-1] = replace(kept[-1], message=more)
    return tuple(kept)
