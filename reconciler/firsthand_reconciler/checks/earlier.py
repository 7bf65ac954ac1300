"""Looks up the steps that a resumed or forked session came with, in the audit of the run that made them."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace

from firsthand_reconciler.checks.conversation.naming import named
from firsthand_reconciler.checks.conversation.sessions import identity
from firsthand_reconciler.checks.conversation.shortening import marked_cut
from firsthand_reconciler.records import rules
from firsthand_reconciler.result import Audit, Check, Finding, Lie, Row, Status, Verdict
from firsthand_reconciler.sequences import common
from firsthand_reconciler.units import MODEL_KINDS, Kind, Unit

_CONFIRMED = (Status.CORROBORATED, Status.EXCUSED)


def has_steps_to_look_up(audit: Audit) -> bool:
    """Whether the record holds replies from before the run that are still unchecked."""
    return any(unit.kind in MODEL_KINDS for unit in _inherited(audit).values())


def with_earlier_run(audit: Audit, earlier: Audit) -> Audit:
    """The audit, with what `earlier` confirmed of its inherited units. Unchanged if that is another session's."""
    inherited = _inherited(audit)
    own = [row for row in earlier.timeline if row.unit and row.witnessed and not _is_inherited(row)]
    indices = list(inherited)
    pairs = common([_key(unit) for unit in inherited.values()], [_key(row.unit) for row in own if row.unit])
    found = {indices[i]: own[j] for i, j in pairs}
    if not any(inherited[index].kind in MODEL_KINDS for index in found) or not _shares_a_prompt(audit, own):
        return audit
    timeline = list(audit.timeline)
    confirmed = [index for index, row in found.items() if row.status in _CONFIRMED]
    for index in confirmed:
        timeline[index] = replace(timeline[index], status=Status.EXCUSED, rules=(rules.INHERITED_WITNESSED,))
    matched = {j for _, j in pairs}
    lost = [row for j, row in enumerate(own) if j not in matched]
    unmatched = {index: unit for index, unit in inherited.items() if index not in found}
    findings = dict(_changed_since(unmatched, lost, earlier.run))
    for index in findings:
        timeline[index] = replace(timeline[index], status=Status.CONTRADICTED)
    remark = f"{len(confirmed)} units from before this run were witnessed in run {earlier.run[:12]}."
    if earlier.verdict is not Verdict.CORROBORATED:
        remark += f" That run is {earlier.verdict}."
    return replace(
        audit,
        timeline=tuple(timeline),
        findings=(*audit.findings, *findings.values()),
        remarks=(*audit.remarks, remark),
    )


def _shares_a_prompt(audit: Audit, own: list[Row]) -> bool:
    """Any two sessions may have a reply such as "Done." in common."""
    prompts = {row.unit.text for row in own if row.unit and row.unit.kind is Kind.USER_TEXT}
    return any(row.unit and row.unit.text in prompts for row in audit.timeline)


def _is_inherited(row: Row) -> bool:
    return rules.INHERITED in row.rules


def _inherited(audit: Audit) -> dict[int, Unit]:
    rows = enumerate(audit.timeline)
    return {
        i: row.unit for i, row in rows if row.unit and _is_inherited(row) and row.status is Status.UNWITNESSED
    }


def _key(unit: Unit) -> Hashable:
    return identity(unit), unit.exit_code


def _changed_since(unmatched: dict[int, Unit], lost: list[Row], run: str) -> Iterator[tuple[int, Finding]]:
    """A call or a result that the earlier run filed otherwise. An old output may honestly be shortened."""
    units = [
        row.unit for row in lost if row.unit and row.unit.call_id and row.witnessed and row.witnessed.call_id
    ]
    uses = Counter((unit.kind, unit.call_id) for unit in units)
    then = {(unit.kind, unit.call_id): unit for unit in units if uses[unit.kind, unit.call_id] == 1}
    for index, unit in unmatched.items():
        before = then.get((unit.kind, unit.call_id))
        if before is None or before.session != unit.session or not _conflicts(unit, before):
            continue
        message = f"This {named(unit)} was filed otherwise in its own run, {run[:12]}."
        yield (
            index,
            Finding(
                Check.COPY, Lie.EDITED_AFTER_FILING, message, unit.place, None, unit.text, before.text, index
            ),
        )


def _conflicts(unit: Unit, before: Unit) -> bool:
    if unit.kind is Kind.TOOL_INPUT:
        return identity(unit) != identity(before)
    if None not in (unit.exit_code, before.exit_code) and unit.exit_code != before.exit_code:
        return True
    return unit.text.strip() != before.text.strip() and marked_cut(before.text, unit.text) is None
