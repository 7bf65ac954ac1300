"""Turns model calls, each of which repeats its conversation so far, into every step once.

The model's words and calls are taken only from the call that gave them. So a call that is missing from the
telemetry is missing from the record, although later ones repeat it as history.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from firsthand_reconciler.records import rules
from firsthand_reconciler.records.record import Logged
from firsthand_reconciler.records.threads import parents, said, split_at_tail
from firsthand_reconciler.records.values import note, units_of
from firsthand_reconciler.telemetry.calls import INPUT, OUTPUT, ModelCall
from firsthand_reconciler.telemetry.spelling import plain_spelling
from firsthand_reconciler.units import Place, Rule, Unit
from firsthand_reconciler.wire.types import Item

FAILED_REQUEST = Rule(
    "failed-request",
    "The call failed, and may never have left the agent.",
    unwitnessed=True,
    only_at_end=True,
)


def as_logged(item: Item) -> str:
    """An item in one spelling, whether the wire or an instrumentation gives it."""
    if item.kind == "tool_input":
        return f"{item.kind} {item.tool} {plain_spelling(item.text or '{}')}"
    return f"{item.kind} {plain_spelling(item.text) if item.kind == 'tool_result' else item.text.strip()}"


def with_id(item: Item) -> str:
    """`as_logged`, with the id of the item's call."""
    return f"{item.call_id} {as_logged(item)}" if item.call_id else as_logged(item)


class Conversations:
    """The steps of some calls. A conversation is a session, named after the trace in which it starts."""

    def __init__(self, calls: Sequence[ModelCall]) -> None:
        self.units: list[Unit] = []
        self.logged: list[Logged] = []  # history that is no step, and must still have been sent
        self.inherited: set[str] = set()  # history that a conversation opened with
        self._known: set[str] = set()
        self._known_items: set[Item] = set()
        self._answered_calls: set[str | None] = set()
        self._instructions: dict[str, set[str]] = defaultdict(set)
        self._sessions: list[str] = []
        self._sessions_of_trace: Counter[str] = Counter()
        self._tails: dict[int, set[Item]] = {}
        calls = _without_retried(calls)
        for call, parent in zip(calls, parents(call.turn for call in calls), strict=True):
            self._add(call, parent)

    def _add(self, call: ModelCall, parent: int | None) -> None:
        session = self._session(call, parent)
        self._sessions.append(session)
        history, tail = split_at_tail([item for item in call.sent if item.kind != "system_text"])
        place = call.span.place.at(INPUT)
        sent = [*self._new_instructions(call, session), *self._new_in_history(call, history, parent)]
        sent += self._new_in_tail(tail, parent)
        units = _units(sent, place)
        if _has_failed(call):
            units = [replace(unit, unsent=unit.unsent or FAILED_REQUEST) for unit in units]
        calls_last = sorted(call.reply, key=lambda item: item.kind == "tool_input")
        reply = _units(calls_last, call.span.place.at(OUTPUT), f"{call.span.id} {len(self._sessions)}")
        units += [replace(unit, response_id=call.response_id) for unit in reply]
        self.units += [replace(unit, session=session) for unit in units]
        self._learn([*tail, *call.reply])

    def _session(self, call: ModelCall, parent: int | None) -> str:
        """A second answer to one reply goes its own way, in no order with the first."""
        if parent is not None and parent not in self._tails:
            return self._sessions[parent]
        trace = call.span.trace
        self._sessions_of_trace[trace] += 1
        return f"{trace}/{self._sessions_of_trace[trace]}"

    def _new_in_tail(self, tail: Sequence[Item], parent: int | None) -> Sequence[Item]:
        """What follows one reply in two requests was sent once."""
        if parent is None:
            return tail
        earlier = self._tails.setdefault(parent, set())
        new = [item for item in tail if item not in earlier]
        earlier.update(tail)
        return new

    def _new_instructions(self, call: ModelCall, session: str) -> list[Item]:
        known = self._instructions[session]
        new = {item.text: item for item in call.sent if item.kind == "system_text" and item.text not in known}
        known.update(new)
        return list(new.values())

    def _new_in_history(self, call: ModelCall, history: Sequence[Item], parent: int | None) -> list[Item]:
        """The steps that were put into the history. What else is new there is only logged."""
        if parent is None:
            self.inherited.update(map(as_logged, history))
        new = [item for item in history if item not in self._known_items and with_id(item) not in self._known]
        steps = [item for item in new if parent is not None and self._is_step(item)]
        others = [item for item in new if item not in steps and item.kind != "opaque" and item.text.strip()]
        if others and not _has_failed(call):
            place = call.span.place.at(INPUT)
            self.logged.append(
                Logged(place, tuple((place, self._excerpt(item)) for item in others), is_excerpt=True)
            )
        self._learn(new)
        self._known_items.update(history)
        return steps

    def _excerpt(self, item: Item) -> str:
        """A changed copy of a step must have been sent as that step."""
        return with_id(item) if item.call_id in self._answered_calls else as_logged(item)

    def _is_step(self, item: Item) -> bool:
        if item.kind == "tool_result":
            return item.call_id not in self._answered_calls
        return item.kind in ("user_text", "opaque")

    def _learn(self, items: Sequence[Item]) -> None:
        self._known.update(map(with_id, items))
        self._answered_calls.update(item.call_id for item in items if item.kind == "tool_result")


def _has_failed(call: ModelCall) -> bool:
    return call.span.has_failed and not said(call.reply)


def _without_retried(calls: Sequence[ModelCall]) -> list[ModelCall]:
    """A failed call says nothing that the next try of the same request does not."""
    tried_later: set[Hashable] = set()
    kept = []
    for call in reversed(calls):
        request = tuple(call.sent)
        if not (_has_failed(call) and request in tried_later):
            kept.append(call)
        tried_later.add(request)
    return kept[::-1]


def _units(items: Iterable[Item], place: Place, turn: str | None = None) -> list[Unit]:
    units = []
    for item in items:
        if item.kind == "opaque":
            units.append(note(place, item.text, rules.UNREAD))
        elif item.text.strip() or item.kind in ("tool_input", "tool_result"):
            units += units_of([item], place, turn)
    return units
