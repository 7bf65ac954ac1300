"""The agreement check: do a record's several copies of one unit agree with each other?"""

from firsthand_reconciler.checks.conversation.judgement import Judgement
from firsthand_reconciler.checks.conversation.naming import named
from firsthand_reconciler.checks.conversation.texts import Boundary, take_out
from firsthand_reconciler.description.harness import Knowledge
from firsthand_reconciler.result import Check, Finding, Lie, Status, unexplained
from firsthand_reconciler.units import Copy, EventRef, Kind, Unit


def judge_copies(unit: Unit, event: EventRef | None, knowledge: Knowledge) -> Judgement:
    """Judges the other places that repeat a unit. `event` is where the unit itself was witnessed."""
    judgement = Judgement.by(None)
    for copy in unit.copies:
        if not copy.agrees:
            judgement.add(_disagreeing(unit, copy, event, knowledge))
        elif copy.rule:
            judgement.add(Judgement(Status.UNWITNESSED, [copy.rule]))
    return judgement


def _disagreeing(unit: Unit, copy: Copy, event: EventRef | None, knowledge: Knowledge) -> Judgement:
    is_stray = copy.place == unit.place and unit.kind is Kind.NOTE
    if copy.may_be_new or (knowledge.is_untested and (is_stray or _is_same_in_another_form(unit, copy))):
        message = f"The record repeats something at {copy.place} in a form that is not known."
        return Judgement.undecided(unexplained(message, event))
    if is_stray:
        message, first = "This repeats something that the rest of the record does not hold.", None
    else:
        message, first = f"This copy disagrees with the {named(unit)} at {unit.place}.", unit.text
    finding = Finding(Check.AGREEMENT, Lie.COPIES_DISAGREE, message, copy.place, event, copy.text, first)
    return Judgement.against(finding)


def _is_same_in_another_form(unit: Unit, copy: Copy) -> bool:
    """Whether one of the two stands whole in the other. A number alone is a status, and has no other form."""
    if copy.text.lstrip("-").isdigit():
        return False
    ours, theirs = (" ".join(text.split()) for text in (unit.output or unit.text, copy.text))
    return not theirs or bool(take_out(theirs, ours, Boundary.WORD) or take_out(ours, theirs, Boundary.WORD))
