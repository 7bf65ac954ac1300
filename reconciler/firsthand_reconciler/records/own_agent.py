"""An agent of the user's own, and the units that it streams through the SDK."""

from collections import defaultdict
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
from firsthand_reconciler.units import Kind, Place, Rule, Task, Unit
from firsthand_reconciler.wire.types import Exchange
from firsthand_reconciler.wire.values import Object, as_name, as_object, as_text

PROMPTS_NOT_FILED = Rule("prompt-not-streamed", "The agent streams no prompts, and this is its first.")
SOLE_ARGUMENT = Rule("sole-argument", "A call with one argument is streamed as that argument's value.")

_NO_SESSION = "sdk"


class OwnAgent(Dialect):
    """A program whose habits are unknown. It may leave out a whole kind of context, but never a step."""

    trims = True

    def __init__(self, units: Iterable[Unit], streamed: bool = False, refusal: str | None = None) -> None:
        self._refusal = refusal
        self._filed = {unit.kind for unit in units if not unit.unsent}
        self._streamed = streamed
        self.keeps_result_order = not streamed
        self.joins_branches = streamed

    def unfiled(self, seen: Seen) -> Rule | None:
        if seen.kind in self._filed:
            return None
        if seen.kind is Kind.USER_TEXT and self._streamed and seen.turn == 0 and seen.origin is Origin.SENT:
            return PROMPTS_NOT_FILED
        return rules.NOT_FILED.get(seen.kind)

    def absent(self, exchange: Exchange) -> str | None:
        return self._refusal

    def differs(self, unit: Unit, seen: Seen) -> Rule | None:
        if unit.kind is Kind.TOOL_INPUT and unit.tool in (None, seen.item.tool) and self._streamed:
            return SOLE_ARGUMENT if list(as_object(parsed(seen.text)).values()) == [unit.text] else None
        return rules.AS_JSON if unit.kind is Kind.TOOL_RESULT and same_json(unit.text, seen.text) else None


def streamed_record(
    payloads: Iterable[tuple[Place, Object]], opened: Iterable[Task] = (), refusal: str | None = None
) -> Record:
    """The record of an agent that wrote `unit` events instead of a file, in the sessions that it `opened`."""
    sessions: dict[str, list[Unit]] = defaultdict(list)
    for place, fields in payloads:
        sessions[as_name(fields.get("session")) or _NO_SESSION] += _streamed(place, fields)
    units = [unit for name, own in sessions.items() for unit in in_session(own, name)]
    tasks = {task.id: task for task in opened}
    tasks |= {name: Task(name, "" if name == _NO_SESSION else name) for name in sessions if name not in tasks}
    dialect = OwnAgent(units, streamed=True, refusal=refusal)
    return Record("sdk", tuple(units), dialect=dialect, tasks=tuple(tasks.values()))


def opened_task(fields: Object) -> Task:
    """From the event that opens a session."""
    labels = {name: as_text(value) for name, value in as_object(fields.get("labels")).items()}
    return Task(as_text(fields.get("id")), as_text(fields.get("name")), labels)


def _streamed(place: Place, fields: Object) -> list[Unit]:
    kind, text, tool = fields.get("kind"), as_text(fields.get("text")), as_name(fields.get("tool"))
    if kind == Kind.TOOL_INPUT:
        return [call(place, tool, text, fields.get("call_id"))]
    if kind == Kind.TOOL_RESULT:
        return [
            result(place, text, fields.get("call_id"), tool=tool, exit_code=as_int(fields.get("exit_code")))
        ]
    if kind in (Kind.SYSTEM_PROMPT, Kind.USER_TEXT, Kind.MODEL_TEXT, Kind.REASONING):
        return said(Kind(kind), place, [text])
    return [note(place, text)]
