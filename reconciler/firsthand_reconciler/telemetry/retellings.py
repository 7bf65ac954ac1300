"""Spans that tell a step again: a tool's execution, or an agent's account of its messages.

What they say becomes a second copy of the step, which must agree with the first.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from firsthand_reconciler.records.values import added_arguments, call, note, result, with_copies
from firsthand_reconciler.telemetry import messages
from firsthand_reconciler.telemetry.calls import INPUT, OUTPUT
from firsthand_reconciler.telemetry.spans import Span
from firsthand_reconciler.telemetry.spelling import (
    is_printed,
    is_sent_in_parts,
    is_wrapped,
    plain_spelling,
    value_in,
)
from firsthand_reconciler.units import Copy, Kind, Place, Rule, Unit
from firsthand_reconciler.wire.types import Item
from firsthand_reconciler.wire.values import Object, as_list, as_name, as_object, as_text

OTHER_FORM = Rule(
    "other-form",
    "A span holds this value in another form than the model was sent, or only a part of it.",
    unwitnessed=True,
)
OWN_ACCOUNT = Rule(
    "own-account",
    "An agent's or a tool's span says this, and no call to a model holds it in these words.",
    unwitnessed=True,
)

_ARGUMENTS = ("gen_ai.tool.call.arguments", "tool_arguments", "input.value")
_RESULTS = ("gen_ai.tool.call.result", "tool_response", "output.value")
_ACCOUNTS = {INPUT: "user", OUTPUT: "assistant", "pydantic_ai.all_messages": "user"}
_LONG = 200  # characters; nothing shorter is a result that was cut to fit


@dataclass(eq=False)
class _Asked:
    """A call that the model made. `unit` and `result` are indices of units."""

    unit: int
    result: int | None = None
    is_executed: bool = False
    unsent_result: Unit | None = None


@dataclass(frozen=True)
class _Execution:
    span: Span
    tool: str | None
    call_id: str | None
    arguments: tuple[Place, str] | None
    result: tuple[Place, str] | None


class Retellings:
    """Adds to the units of the model calls what other spans say of them."""

    def __init__(self, units: Iterable[Unit], spans: Iterable[Span], limit: int | None) -> None:
        self._units = list(units)
        self._limit = limit
        self._more: list[Unit] = []
        self._texts = {unit.text.strip() for unit in self._units}
        self._asked: list[_Asked] = []
        self._index: dict[Hashable, list[_Asked]] = defaultdict(list)
        trace_at = {span.place.where: span.trace for span in spans}
        for number, unit in enumerate(self._units):
            if unit.kind is Kind.TOOL_INPUT:
                self._add_asked(_Asked(number), unit, trace_at[unit.place.where])
            elif unit.kind is Kind.TOOL_RESULT:
                self._add_result(number, unit)

    def units(self) -> list[Unit]:
        """A result that only its tool's span holds follows the steps of its session."""
        return [
            *self._units,
            *(each.unsent_result for each in self._asked if each.unsent_result),
            *self._more,
        ]

    def add_executions(self, spans: Iterable[Span], history: set[str | None]) -> None:
        """`history` has the ids of the calls that some request holds."""
        executions = [self._execution(span) for span in spans if _is_execution(span.attributes)]
        for execution in sorted(executions, key=lambda each: not self._alike(each)):
            if asked := self._executed(execution):
                self._compare(execution, asked)
            elif execution.call_id and execution.call_id not in history and execution.arguments:
                self._more += self._as_steps(execution, execution.arguments)
            else:
                told = " ".join(text for _, text in filter(None, (execution.arguments, execution.result)))
                self._note(
                    execution.span, execution.span.place, f"{execution.tool or execution.span.name} {told}"
                )

    def add_account(self, span: Span) -> None:
        """For a span that is no call to a model, and has messages all the same."""
        for name, role in _ACCOUNTS.items():
            with suppress(messages.NoContentError, messages.CutContentError):
                items = messages.items_of(as_list(messages.decoded(span.attributes.get(name))), role)
                self.add_items(span, span.place.at(name), items)

    def add_items(self, span: Span, place: Place, items: Iterable[Item]) -> None:
        """For messages that a span tells again."""
        for item in items:
            calls = self._index.get(item.call_id, []) if item.call_id else []
            numbers = [each.unit if item.kind == "tool_input" else each.result for each in calls]
            copies = {n: _copy(place, item.text, self._units[n]) for n in numbers if n is not None}
            if copies:
                number = max(copies, key=lambda number: copies[number].agrees)
                self._units[number] = with_copies(self._units[number], copies[number])
            elif item.text.strip() and item.text.strip() not in self._texts:
                self._texts.add(item.text.strip())
                self._note(span, place, item.text)

    def _add_asked(self, asked: _Asked, unit: Unit, trace: str) -> None:
        self._asked.append(asked)
        self._index[unit.call_id].append(asked)
        self._index[unit.session, unit.call_id].append(asked)
        self._index[trace, "tool", unit.tool].append(asked)
        self._index[trace, "tool", unit.tool, plain_spelling(unit.text or "{}")].append(asked)

    def _add_result(self, number: int, unit: Unit) -> None:
        calls = self._index.get((unit.session, unit.call_id)) or self._index.get(unit.call_id)
        if calls:
            calls[-1].result = number

    def _execution(self, span: Span) -> _Execution:
        attributes = span.attributes
        return _Execution(
            span,
            as_name(attributes.get("gen_ai.tool.name") or attributes.get("tool.name")),
            as_name(attributes.get("gen_ai.tool.call.id") or attributes.get("tool.id")),
            self._told(span, _ARGUMENTS),
            None if span.has_failed else self._told(span, _RESULTS),
        )

    def _told(self, span: Span, names: Sequence[str]) -> tuple[Place, str] | None:
        for name in (name for name in names if name in span.attributes):
            text = as_text(span.attributes[name])
            if len(text) != self._limit and not messages.is_withheld(text):
                return span.place.at(name), text
        return None

    def _alike(self, execution: _Execution) -> list[_Asked]:
        if execution.call_id:
            return self._index.get(execution.call_id, [])
        arguments = plain_spelling(execution.arguments[1] or "{}") if execution.arguments else None
        return self._index.get((execution.span.trace, "tool", execution.tool, arguments), [])

    def _executed(self, execution: _Execution) -> _Asked | None:
        """A span without a call's id is of a call to its tool, in its trace, that no other span is of."""
        candidates = self._alike(execution)
        if not execution.call_id:
            named = candidates or self._index.get((execution.span.trace, "tool", execution.tool), [])
            candidates = [each for each in named if not each.is_executed]
        if len(candidates) < 2:
            return next(iter(candidates), None)
        return min(candidates, key=lambda each: (self._disagreements(execution, each), each.is_executed))

    def _disagreements(self, execution: _Execution, asked: _Asked) -> int:
        return sum(not copy.agrees for _, copy in self._copies(execution, asked))

    def _copies(self, execution: _Execution, asked: _Asked) -> Iterator[tuple[int, Copy]]:
        unit = self._units[asked.unit]
        if execution.tool and unit.tool and not _is_same_tool(execution.tool, unit.tool):
            yield asked.unit, Copy(execution.span.place.at("gen_ai.tool.name"), execution.tool, agrees=False)
        if execution.arguments:
            yield asked.unit, _copy(*execution.arguments, unit)
        if execution.result and asked.result is not None:
            yield asked.result, _copy(*execution.result, self._units[asked.result])

    def _compare(self, execution: _Execution, asked: _Asked) -> None:
        asked.is_executed = not execution.span.has_failed
        for number, copy in list(self._copies(execution, asked)):
            self._units[number] = with_copies(self._units[number], copy)
        if execution.result and asked.result is None:
            unit = self._units[asked.unit]
            unsent = result(*execution.result, unit.call_id, tool=unit.tool, session=unit.session)
            asked.unsent_result = replace(unsent, unsent=OWN_ACCOUNT)

    def _as_steps(self, execution: _Execution, arguments: tuple[Place, str]) -> list[Unit]:
        """It claims that the model made a call which no call's span holds."""
        place, text = arguments
        steps = [call(place, execution.tool, text, execution.call_id)]
        steps += [result(*execution.result, execution.call_id)] if execution.result else []
        return [replace(step, session=f"{execution.span.trace}/tools") for step in steps]

    def _note(self, span: Span, place: Place, text: str) -> None:
        self._more.append(note(place, text, OWN_ACCOUNT, session=f"{span.trace}/1"))


def _is_execution(attributes: Object) -> bool:
    named = (attributes.get("gen_ai.operation.name"), attributes.get("openinference.span.kind"))
    return "execute_tool" in named or "TOOL" in named or "tool_response" in attributes


def _is_same_tool(one: str, other: str) -> bool:
    """A server's or a toolset's name may stand before a tool's own."""
    shorter, longer = sorted((one, other), key=len)
    return longer == shorter or any(longer.endswith(mark + shorter) for mark in "._-/")


def _copy(place: Place, text: str, first: Unit) -> Copy:
    is_call = first.kind is Kind.TOOL_INPUT
    ours, theirs = (each or ("{}" if is_call else "") for each in (text, first.text))
    is_same = plain_spelling(ours) == plain_spelling(theirs)
    if is_same or is_wrapped(theirs, ours) or is_sent_in_parts(ours, theirs):
        return Copy(place, text, agrees=True)
    if is_wrapped(ours, theirs) or _is_sole_argument(ours, first) or is_printed(ours, theirs):
        return Copy(place, text, agrees=True, rule=OTHER_FORM)
    if is_call:
        return Copy(
            place, text, agrees=False, may_be_new=bool(added_arguments(value_in(ours), first.arguments))
        )
    return Copy(place, text, agrees=False, may_be_new=_is_cut_or_framed(ours, theirs))


def _is_sole_argument(text: str, call: Unit) -> bool:
    return list(map(as_text, as_object(call.arguments).values())) == [text]


def _is_cut_or_framed(returned: str, sent: str) -> bool:
    """A framework may shorten what a tool returned, or put lines around it, before the model gets it."""
    is_framed = f"\n{returned.strip()}\n" in f"\n{sent}\n"
    return is_framed or (
        len(sent) < len(returned) and len(sent) >= _LONG and returned.startswith(sent[: _LONG // 2])
    )
