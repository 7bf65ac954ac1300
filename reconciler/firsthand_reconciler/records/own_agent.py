"""An agent of the user's own, and the units that it streams through the SDK."""

from collections.abc import Iterable

from firsthand_reconciler.records import rules
from firsthand_reconciler.records.dialect import Dialect, Origin, Seen
from firsthand_reconciler.records.record import Record
from firsthand_reconciler.records.values import (
    as_int,
    call,
    in_session,
    note,
    parsed,
    result,
    said,
    same_json,
)
from firsthand_reconciler.units import Kind, Place, Rule, Unit
from firsthand_reconciler.wire.values import Object, as_name, as_object, as_text

PROMPTS_NOT_FILED = Rule("prompt-not-streamed", "The agent streams no prompts, and this is its first.")
SOLE_ARGUMENT = Rule("sole-argument", "A call with one argument is streamed as that argument's value.")


class OwnAgent(Dialect):
    """A program whose habits are unknown. It may leave out a whole kind of context, but never a step."""

    trims = True

    def __init__(self, units: Iterable[Unit], streamed: bool = False) -> None:
        self._filed = {unit.kind for unit in units if not unit.unsent}
        self._streamed = streamed
        self.keeps_result_order = not streamed

    def unfiled(self, seen: Seen) -> Rule | None:
        if seen.kind in self._filed:
            return None
        if seen.kind is Kind.USER_TEXT and self._streamed and seen.turn == 0 and seen.origin is Origin.SENT:
            return PROMPTS_NOT_FILED
        return rules.NOT_FILED.get(seen.kind)

    def differs(self, unit: Unit, seen: Seen) -> Rule | None:
        if unit.kind is Kind.TOOL_INPUT and unit.tool in (None, seen.item.tool) and self._streamed:
            return SOLE_ARGUMENT if list(as_object(parsed(seen.text)).values()) == [unit.text] else None
        return rules.AS_JSON if unit.kind is Kind.TOOL_RESULT and same_json(unit.text, seen.text) else None


def streamed_record(payloads: Iterable[tuple[Place, Object]]) -> Record:
    """The record of an agent that wrote `unit` events instead of a file."""
    units: list[Unit] = []
    for place, fields in payloads:
        kind, text, tool = fields.get("kind"), as_text(fields.get("text")), as_name(fields.get("tool"))
        if kind == Kind.TOOL_INPUT:
            units.append(call(place, tool, text, fields.get("call_id")))
        elif kind == Kind.TOOL_RESULT:
            code = as_int(fields.get("exit_code"))
            units.append(result(place, text, fields.get("call_id"), tool=tool, exit_code=code))
        elif kind in (Kind.SYSTEM_PROMPT, Kind.USER_TEXT, Kind.MODEL_TEXT, Kind.REASONING):
            units += said(Kind(kind), place, [text])
        else:
            units.append(note(place, text))
    return Record("sdk", tuple(in_session(units, "sdk")), dialect=OwnAgent(units, streamed=True))
