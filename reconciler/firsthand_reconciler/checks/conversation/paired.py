"""Judges a unit against the witnessed item that it stands for."""

from firsthand_reconciler.checks.conversation.case import Case
from firsthand_reconciler.checks.conversation.comparing import Aspect, Mismatch, compare, compare_labels
from firsthand_reconciler.checks.conversation.judgement import Judgement
from firsthand_reconciler.checks.conversation.naming import event_of, named
from firsthand_reconciler.checks.conversation.texts import Boundary, is_element, take_out
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.dialect import Origin, Seen
from firsthand_reconciler.records.values import parsed
from firsthand_reconciler.result import Check, Finding, Gap, Lie
from firsthand_reconciler.units import Kind, Unit

_PROMPTS = (Kind.USER_TEXT, Kind.SYSTEM_PROMPT)


def judge_pair(index: int, asked: int | None, case: Case) -> Judgement:
    """`asked` is the unit of the call that a result is filed as answering."""
    unit, seen = case.pairs.units[index], case.pairs.seen_for[index]
    judgement = _judge_content(index, case)
    if not judgement.findings and _answers_another_call(unit, seen, asked, case):
        mismatch = Mismatch(Aspect.CALL, unit.call_id or "", seen.item.call_id or "")
        return Judgement.against(_rewritten(unit, seen, mismatch, case))
    for arguments in seen.extended_to:
        judgement.add(case.differences.of_call(parsed(arguments), seen) or Judgement.by(None))
    if not judgement.findings and seen.origin is Origin.OPENING and unit.kind not in _PROMPTS:
        judgement.add(_from_before_the_run(unit, seen, case))
    return judgement


def _judge_content(index: int, case: Case) -> Judgement:
    pairs = case.pairs
    unit, seen = pairs.units[index], pairs.seen_for[index]
    if index in pairs.joined:
        return Judgement.by(rules.JOINED)
    if seen in pairs.around:
        is_first = pairs.unit_for[seen] == index
        return (
            _with_added_text(unit, seen, pairs.around[seen], case) if is_first else Judgement.by(rules.MERGED)
        )
    compared = compare(unit, seen, case.dialect, case.traffic)
    if not isinstance(compared, Mismatch):
        return Judgement.by(compared.rule)
    judgement = _without_conflict(unit, seen, compared.aspect, case)
    mismatch = compared if judgement is None else compare_labels(unit, seen, case.dialect, case.traffic)
    if judgement is not None and mismatch is None:
        return judgement
    return Judgement.against(_rewritten(unit, seen, mismatch or compared, case))


def _without_conflict(unit: Unit, seen: Seen, aspect: Aspect, case: Case) -> Judgement | None:
    if aspect is Aspect.ARGUMENTS:
        return case.differences.of_call(unit.arguments, seen)
    if aspect is not Aspect.TEXT:
        return None
    if unit.kind is Kind.TOOL_RESULT:
        return case.differences.of_result(unit, seen)
    if unit.kind not in _PROMPTS:
        return None
    added = take_out(unit.as_sent, seen.text, Boundary.WORD)
    return None if added is None else _with_added_text(unit, seen, added, case)


def _with_added_text(unit: Unit, seen: Seen, added: str, case: Case) -> Judgement:
    is_users = unit.kind is Kind.USER_TEXT and unit.unsent is None and not is_element(unit.as_sent)
    finding = _rewritten(unit, seen, Mismatch(Aspect.TEXT, unit.as_sent, seen.text), case)
    return case.differences.of_added_text(added, seen, finding if is_users else None)


def _answers_another_call(unit: Unit, seen: Seen, asked: int | None, case: Case) -> bool:
    """Catches a changed pairing where the provider gave calls no ids, so that only the resent ones have them."""
    if seen.item.kind != "tool_result" or unit.call_id is None:
        return False
    call = case.traffic.calls.get(seen.item.call_id or "")
    if call is None or call.item.call_id or call.turn > seen.turn:
        return False
    return case.pairs.unit_for.get(call, asked) != asked


def _from_before_the_run(unit: Unit, seen: Seen, case: Case) -> Judgement:
    if unit.unsent:
        return Judgement.by(unit.unsent)
    if case.dialect.resumable:
        return Judgement.by(rules.INHERITED)
    message = f"The {named(unit)} at {unit.place} was sent as history, but happened before the run."
    return Judgement.undecided(Gap("unwitnessed_history", message, event_of(seen)))


def _rewritten(unit: Unit, seen: Seen, mismatch: Mismatch, case: Case) -> Finding:
    source = "the model said" if seen.origin is Origin.REPLY else "the model was sent"
    message = f"The record's {named(unit)} differs in its {mismatch.aspect} from what {source}."
    recorded, witnessed = mismatch.recorded, mismatch.witnessed
    place = case.dialect.pinpoint(unit.place, recorded, witnessed)
    return Finding(Check.FORWARD, Lie.REWRITTEN, message, place, event_of(seen), recorded, witnessed)
