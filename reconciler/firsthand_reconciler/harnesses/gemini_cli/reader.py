"""Gemini CLI: a log of updates, in which a message's id recurs with its newer state."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from firsthand_reconciler.harnesses.gemini_cli.shell import with_shell_details
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.dialect import Dialect, Seen
from firsthand_reconciler.records.record import Document, Reader, Record
from firsthand_reconciler.records.source import Source
from firsthand_reconciler.records.values import (
    added_arguments,
    call,
    canonical,
    dig,
    exact_copy,
    in_session,
    note,
    said,
    stray,
    text_of,
    units_of,
    with_copies,
)
from firsthand_reconciler.units import Copy, Kind, Place, Rule, Unit
from firsthand_reconciler.wire import gemini
from firsthand_reconciler.wire.types import Exchange
from firsthand_reconciler.wire.values import Object, as_list, as_name, as_object, as_text

THOUGHTS = Rule("thought-subjects", "Thoughts are filed as subjects and descriptions.")
UNUSABLE_REPLY = Rule("unusable-reply", "The client cannot read this reply, and sent the same request again.")
SLASH_COMMAND = Rule("slash-command", "A command to the harness, not a prompt.", unwitnessed=True)

_REWRITTEN = "[System] Tool input parameters were modified by a hook"
_SHORTENED = re.compile(r"<tool_output_masked>|\[Tool output collapsed from previous turn: ")

State = tuple[Place, Object]


class _Gemini(Dialect):
    resumable = True
    trims = True
    keeps_result_order = False

    def unfiled(self, seen: Seen) -> Rule | None:
        if seen.kind is Kind.SYSTEM_PROMPT:
            return rules.SYSTEM_NOT_FILED
        if seen.asked_again and not seen.resent and _is_unusable(seen.exchange):
            return UNUSABLE_REPLY
        return None

    def differs(self, unit: Unit, seen: Seen) -> Rule | None:
        squeezed = {re.sub(r"\*\*|\s", "", text) for text in (unit.text, seen.text)}
        return THOUGHTS if unit.kind is Kind.REASONING and len(squeezed) == 1 else None


def _is_unusable(exchange: Exchange) -> bool:
    """The client's stream parser fails on Unicode line separators, and it refuses a reply of thoughts alone."""
    return (
        exchange.stop_reason in ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL")
        or all(item.kind == "reasoning" for item in exchange.reply)
        or any("\u2028" in item.text or "\u2029" in item.text for item in exchange.reply)
    )


def _recognises(source: Source) -> bool:
    return source.has("sessionId", "projectHash") or source.any_item_has("sessionId", "projectHash")


def _read(sources: Sequence[Source]) -> Record:
    units = [unit for source in sources for unit in _session(source)]
    return Record("gemini-cli", tuple(units), dialect=_Gemini(), documents=tuple(map(Document.of, sources)))


def _states(source: Source) -> Iterator[State]:
    for place, line in source.objects_in("messages") if source.has("messages") else source.objects:
        if "type" in line:
            yield place, line
        for index, message in enumerate(as_list(dig(line, "$set", "messages"))):
            yield place.at(f"$set.messages[{index}]"), as_object(message)


def _session(source: Source) -> list[Unit]:
    messages: dict[str, list[State]] = {}
    for place, message in _states(source):
        messages.setdefault(as_name(message.get("id")) or str(place), []).append((place, message))
    units: list[Unit] = []
    results: dict[str | None, int] = {}
    for states in messages.values():
        for unit in _message(states):
            if unit.kind is Kind.TOOL_RESULT and unit.call_id in results and not unit.place.field:
                first = results.pop(unit.call_id)  # filed under its call, and again as a user line
                units[first] = _with_second_filing(units[first], unit)
                continue
            if unit.kind is Kind.TOOL_RESULT:
                results[unit.call_id] = len(units)
            units.append(unit)
    head = as_object(source.json) or next((line for _, line in source.objects if "sessionId" in line), {})
    own, folder = as_text(head.get("sessionId")), source.name.rpartition("/")[0].rpartition("/")[2]
    return in_session(units, f"{folder}/{own}" if head.get("kind") == "subagent" else own)


def _with_second_filing(first: Unit, second: Unit) -> Unit:
    if _is_shortened(second) and not _is_shortened(first):
        return _with_later_form(first, second)
    if _is_shortened(first) and not _is_shortened(second):
        return _with_later_form(replace(second, failed=first.failed), first)
    return with_copies(first, exact_copy(second.place, second.text, first.text), *second.copies)


def _message(states: list[State]) -> list[Unit]:
    """The newest state. Each older one may lack what came later, but must not say otherwise."""
    units = _state(*states[-1])
    newest = {_slot(unit): index for index, unit in enumerate(units)}
    rewritten = {unit.call_id for unit in units if unit.kind is Kind.TOOL_RESULT and _REWRITTEN in unit.text}
    for state in reversed(states[:-1]):
        for older in _state(*state):
            index = newest.get(_slot(older))
            if index is None:
                units.append(stray(older.place, older.text))
            elif _is_shortened(units[index]) and not _is_shortened(older):
                units[index] = _with_later_form(older, units[index])
            elif (
                older.kind is Kind.TOOL_INPUT
                and older.call_id in rewritten
                and not _became(older, units[index])
            ):
                units[index] = _with_later_form(older, units[index])
                rewritten.remove(older.call_id)
            else:
                successors = units if older.call_id is None else [units[index]]
                agrees = any(_became(older, unit) for unit in successors) and all(
                    c.agrees for c in older.copies
                )
                units[index] = with_copies(units[index], Copy(older.place, older.text, agrees))
    return units


def _slot(unit: Unit) -> tuple[Kind, str | None, str]:
    """What stays the same of a unit from one state of its message to the next."""
    return unit.kind, unit.call_id, unit.place.field if unit.call_id is None else ""


def _became(older: Unit, newer: Unit) -> bool:
    if older.kind is not Kind.TOOL_INPUT:
        return older.text.strip() == newer.text.strip() or _is_shortened(older)
    is_same = canonical(older.arguments) == canonical(newer.arguments)
    # What was added is judged against the wire.
    return older.tool == newer.tool and (is_same or bool(added_arguments(newer.arguments, older.arguments)))


def _is_shortened(unit: Unit) -> bool:
    """To save room, an old result is filed again as it is resent."""
    return unit.kind is Kind.TOOL_RESULT and bool(_SHORTENED.search(unit.text))


def _with_later_form(first: Unit, later: Unit) -> Unit:
    """The first is what the model said or was sent. The later one is left unchecked."""
    return with_copies(first, Copy(later.place, later.text, True, rules.UNREAD), *later.copies)


def _state(place: Place, message: Object) -> list[Unit]:
    kind, content = message.get("type"), message.get("content")
    if kind == "user":
        units = _parts(place, content)
        is_command = len(units) == 1 and re.match(r"/[\w:-]+(\s|$)", units[0].text)
        return [replace(units[0], unsent=SLASH_COMMAND)] if is_command else units
    if kind != "gemini":
        return [note(place, text_of(content))]
    turn = as_text(message.get("id"))
    thoughts = "\n\n".join(map(_thought, as_list(message.get("thoughts"))))
    units = said(Kind.REASONING, place, [thoughts], turn=turn)
    spoken = [part for part in as_list(content) if not dig(part, "thought")]
    units += said(Kind.MODEL_TEXT, place, ["".join(text_of(part) for part in spoken)], turn=turn)
    calls = [
        (place.at(f"toolCalls[{i}]"), as_object(c)) for i, c in enumerate(as_list(message.get("toolCalls")))
    ]
    units += [_call(at, entry, turn) for at, entry in calls]
    return units + [unit for at, entry in calls for unit in _outcome(at, entry)]


def _call(place: Place, entry: Object, turn: str) -> Unit:
    tool, shown = entry.get("name"), as_text(entry.get("description"))
    unit = call(place, tool, entry.get("args"), _plain_id(entry.get("id"), tool), turn=turn)
    if (
        tool != "run_shell_command"
        or not unit.commands
        or not shown
        or shown.startswith("This tool executes")
    ):
        return unit
    agrees = shown.startswith(unit.commands[0]) or shown == dig(unit.arguments, "description")
    return with_copies(unit, Copy(place.at(f"{place.field}.description"), shown, agrees))


def _thought(thought: Object) -> str:
    subject, description = as_text(dig(thought, "subject")), as_text(dig(thought, "description"))
    return f"**{subject}**\n\n{description}" if subject else description


def _plain_id(call_id: object, tool: object) -> str | None:
    """An id is filed with its tool's name in front, and sent without."""
    return as_name(as_text(call_id).removeprefix(f"{tool}__"))


def _parts(place: Place, parts: object) -> list[Unit]:
    units = units_of(gemini.API.read_message({"role": "user", "parts": parts}).items, place)
    return [replace(unit, call_id=_plain_id(unit.call_id, unit.tool)) for unit in units]


def _outcome(place: Place, entry: Object) -> list[Unit]:
    units = [unit for unit in _parts(place, entry.get("result")) if unit.kind is Kind.TOOL_RESULT]
    if not units:
        return []
    unit = replace(units[0], failed=entry.get("status") == "error" or None)
    if entry.get("status") == "cancelled":
        unit = replace(unit, failed=True, unsent=rules.NOTE)  # the whole turn may be dropped from the history
    shown, place = entry.get("resultDisplay"), place.at(f"{place.field}.resultDisplay")
    if report := as_text(dig(shown, "result")):  # a sub-agent's
        is_sent = all(line.strip() in unit.text for line in report.split("\n"))
        return [with_copies(unit, Copy(place, report, is_sent or _is_shortened(unit)))]
    if entry.get("name") != "run_shell_command" or _is_shortened(unit):
        return [unit]
    return [with_shell_details(unit, place, shown if isinstance(shown, str) else None)]


READER = Reader("gemini-cli", _recognises, _read)
