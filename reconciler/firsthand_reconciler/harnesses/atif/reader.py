"""ATIF, the Agent Trajectory Interchange Format."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from firsthand_reconciler.records import rules
from firsthand_reconciler.records.own_agent import OwnAgent
from firsthand_reconciler.records.record import Document, Reader, Record
from firsthand_reconciler.records.source import Source
from firsthand_reconciler.records.values import (
    as_int,
    call,
    dig,
    in_session,
    result,
    said,
    text_of,
    texts_of,
)
from firsthand_reconciler.units import Kind, Place, Rule, Unit
from firsthand_reconciler.wire.values import Object, as_list, as_object, as_text

SYSTEM_STEP = Rule("system-step", "A later system step that the model never saw.", unwitnessed=True)

_RESULT_FOR = re.compile(r"Tool result for (\S+)")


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


READER = Reader("atif", _recognises, _read)
