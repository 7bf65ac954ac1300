"""ATIF, the Agent Trajectory Interchange Format, and the units that an agent streams through the SDK."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from firsthand_reconciler.records import rules
from firsthand_reconciler.records.dialect import Dialect, Origin, Seen
from firsthand_reconciler.records.record import Document, Reader, Record
from firsthand_reconciler.records.source import Source
from firsthand_reconciler.records.values import (
    as_int,
    call,
    dig,
    in_session,
    note,
    parsed,
    result,
    said,
    same_json,
    text_of,
    texts_of,
)
from firsthand_reconciler.units import Kind, Place, Rule, Unit
from firsthand_reconciler.wire.values import Object, as_list, as_name, as_object, as_text

PROMPTS_NOT_FILED = Rule("prompt-not-streamed", "The agent streams no prompts, and this is its first.")
SOLE_ARGUMENT = Rule("sole-argument", "A call with one argument is streamed as that argument's value.")
SYSTEM_STEP = Rule("system-step", "A later system step that the model never saw.", unwitnessed=True)

_RESULT_FOR = re.compile(r"Tool result for (\S+)")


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
        return {Kind.SYSTEM_PROMPT: rules.SYSTEM_NOT_FILED, Kind.REASONING: rules.REASONING_NOT_FILED}.get(
            seen.kind
        )

    def differs(self, unit: Unit, seen: Seen) -> Rule | None:
        if unit.kind is Kind.TOOL_INPUT and unit.tool in (None, seen.item.tool) and self._streamed:
            return SOLE_ARGUMENT if list(as_object(parsed(seen.text)).values()) == [unit.text] else None
        return rules.AS_JSON if unit.kind is Kind.TOOL_RESULT and same_json(unit.text, seen.text) else None


def _recognises(source: Source) -> bool:
    versioned = as_text(dig(source.json, "schema_version")).startswith("ATIF")
    return source.has("steps") and (
        versioned or any(dig(step, "source") for _, step in source.listed("steps"))
    )


def _read(sources: Sequence[Source]) -> Record:
    units: list[Unit] = []
    for source in sorted(
        sources, key=lambda source: as_int(dig(source.json, "agent", "extra", "continuation_index")) or 0
    ):
        units += in_session(_steps(source.objects_in("steps")), source.name)
        for place, child in source.objects_in("subagent_trajectories"):
            steps = enumerate(as_list(child.get("steps")))
            placed = [(place.at(f"steps[{index}]"), as_object(step)) for index, step in steps]
            units += in_session(_steps(placed), f"{source.name}/{place.entry}")
    return Record("atif", tuple(units), dialect=OwnAgent(units), documents=tuple(map(Document.of, sources)))


def _steps(steps: list[tuple[Place, Object]]) -> list[Unit]:
    units: list[Unit] = []
    has_spoken = False
    for place, step in steps:
        found = _step(
            place, step, opening=not units or (units[-1].kind is Kind.SYSTEM_PROMPT and not units[-1].unsent)
        )
        is_copied = step.get("is_copied_context") and not has_spoken
        units += [replace(unit, unsent=rules.EXAMPLE) for unit in found] if is_copied else found
        has_spoken = has_spoken or (not is_copied and any(unit.turn for unit in found))
    return units


def _step(place: Place, step: Object, opening: bool) -> list[Unit]:
    texts, turn = texts_of(step.get("message")), str(place)
    results = _results(place, step)
    if step.get("source") == "user":
        return said(Kind.USER_TEXT, place, texts) + results
    if step.get("source") == "system":
        if results and texts and _RESULT_FOR.fullmatch(texts[0]):
            return results
        return said(Kind.SYSTEM_PROMPT, place, texts, unsent=None if opening else SYSTEM_STEP) + results
    units = said(Kind.REASONING, place, texts_of(step.get("reasoning_content")), turn=turn)
    units += said(Kind.MODEL_TEXT, place, texts, turn=turn)
    for index, entry in enumerate(map(as_object, as_list(step.get("tool_calls")))):
        function = as_object(entry.get("function")) or entry
        tool = entry.get("function_name") or function.get("name")
        call_id = entry.get("tool_call_id") or entry.get("id")
        inside = _inside(place, f"tool_calls[{index}]")
        units.append(call(inside, tool, function.get("arguments"), call_id, turn=turn))
    return units + results


def _results(place: Place, step: Object) -> list[Unit]:
    observation = as_object(step.get("observation"))
    if "results" not in observation and "content" in observation:  # as early writers of the format have it
        named = _RESULT_FOR.fullmatch(text_of(step.get("message")))
        return [result(place, _content(observation["content"]), named[1] if named else None)]
    return [
        result(
            _inside(place, f"observation.results[{index}]"),
            _content(entry["content"]),
            entry.get("source_call_id"),
            exit_code=as_int(dig(entry, "extra", "returncode")),
        )
        for index, entry in enumerate(map(as_object, as_list(observation.get("results"))))
        if entry.get("content") is not None
    ]


def _inside(place: Place, field: str) -> Place:
    return place.at(f"{place.field}.{field}" if place.field else field)


def _content(content: Any) -> str:
    is_parts = isinstance(content, list) and all(dig(part, "type") in ("text", "image") for part in content)
    return text_of(content) if is_parts else as_text(content)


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


READER = Reader("atif", _recognises, _read)
