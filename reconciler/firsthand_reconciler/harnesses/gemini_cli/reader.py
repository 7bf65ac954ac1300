"""Gemini CLI: a log of updates, in which a message's id recurs with its newer state."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from firsthand_reconciler.records import rules
from firsthand_reconciler.records.cuts import Cut, cut_copy
from firsthand_reconciler.records.dialect import Dialect, Seen, last_text, system_text
from firsthand_reconciler.records.record import Document, Reader, Record
from firsthand_reconciler.records.source import Source
from firsthand_reconciler.records.values import (
    call,
    canonical,
    dig,
    exact_copy,
    in_session,
    note,
    said,
    text_of,
    units_of,
    with_copies,
)
from firsthand_reconciler.units import Copy, Kind, Place, Rule, Unit
from firsthand_reconciler.wire import gemini
from firsthand_reconciler.wire.types import Exchange
from firsthand_reconciler.wire.values import Object, as_list, as_name, as_object, as_text

ROUTING_CALL = Rule("routing-call", "A side call picks the model, or checks for a loop or the next speaker.")
THOUGHTS = Rule("thought-subjects", "Thoughts are filed as subjects and descriptions.")
SESSION_CONTEXT = Rule("session-context", "The folder's listing and the date open each conversation.")
UNUSABLE_REPLY = Rule("unusable-reply", "The client cannot read this reply, and sent the same request again.")
SLASH_COMMAND = Rule("slash-command", "A command to the harness, not a prompt.", unwitnessed=True)

_ROUTERS = ("You are a specialized Task Routing AI", "You are a sophisticated AI diagnostic agent")
_NEXT_SPEAKER = "Analyze *only* the content and structure of your immediately preceding response"
_SUMMARISER = re.compile(r"You are [^\n]{0,80}(distilling|summarizes internal) chat history")
_ACKNOWLEDGEMENT = "Got it. Thanks for the additional context!"
_SHELL = re.compile(
    r"(?:Output too large[^\n]*\n)?(?:<untrusted_context>\n)?Output: (.*?)"
    r"((?:\n(?:Error|Exit Code|Signal|Background PIDs|Process Group PGID): [^\n]*)*)(?:\n</untrusted_context>)?",
    re.DOTALL,
)
_EXIT_CODE = re.compile(r"\nExit Code: (-?\d{1,9})")
_CUT = re.compile(r"\n\n\.\.\. \[[\d,.\s]+ characters omitted\] \.\.\.\n\n")
_NO_OUTPUT = re.compile(r"|Command (exited with code|terminated by signal): \S+|Command cancelled by user\.")

State = tuple[Place, Object]


class _Gemini(Dialect):
    resumable = True
    trims = True
    keeps_result_order = False

    def __init__(self, lost_context: bool) -> None:
        self._lost_context = lost_context

    def side_call(self, exchange: Exchange) -> Rule | None:
        system = system_text(exchange)
        if exchange.tools:
            return None
        if system.startswith(_ROUTERS) or last_text(exchange).startswith(_NEXT_SPEAKER):
            return ROUTING_CALL
        if last_text(exchange).startswith("Summarize the user's primary intent or goal in this conversation"):
            return rules.TITLE_CALL
        return rules.SUMMARY_CALL if _SUMMARISER.match(system) else None

    def unfiled(self, seen: Seen) -> Rule | None:
        if seen.kind is Kind.SYSTEM_PROMPT:
            return rules.SYSTEM_NOT_FILED
        if seen.asked_again and not seen.resent and _is_unusable(seen.exchange):
            return UNUSABLE_REPLY
        is_nudge = seen.kind is Kind.USER_TEXT and seen.text in (
            "Please continue.",
            "System: Please continue.",
        )
        return rules.FIXED_TURN if is_nudge else self.resent(seen)

    def differs(self, unit: Unit, seen: Seen) -> Rule | None:
        squeezed = {re.sub(r"\*\*|\s", "", text) for text in (unit.text, seen.text)}
        return THOUGHTS if unit.kind is Kind.REASONING and len(squeezed) == 1 else None

    def resent(self, seen: Seen) -> Rule | None:
        if seen.kind is Kind.USER_TEXT and seen.text.startswith("<session_context>") and seen.index < 2:
            return None if self._lost_context else SESSION_CONTEXT
        if seen.text == _ACKNOWLEDGEMENT:
            return rules.SUMMARY_SENT
        is_masked = seen.earlier and seen.text.startswith("<tool_output_masked>")
        return rules.OUTPUT_CLEARED if is_masked else None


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
    # The versions that file each result twice also file the context.
    files_context = any(
        not copy.place.field for unit in units if unit.kind is Kind.TOOL_RESULT for copy in unit.copies
    )
    lost_context = files_context and not any(unit.text.startswith("<session_context>") for unit in units)
    return Record(
        "gemini-cli", tuple(units), dialect=_Gemini(lost_context), documents=tuple(map(Document.of, sources))
    )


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
                units[first] = with_copies(units[first], exact_copy(unit.place, unit.text, units[first].text))
                continue
            if unit.kind is Kind.TOOL_RESULT:
                results[unit.call_id] = len(units)
            units.append(unit)
    head = as_object(source.json) or next((line for _, line in source.objects if "sessionId" in line), {})
    own, folder = as_text(head.get("sessionId")), source.name.rpartition("/")[0].rpartition("/")[2]
    return in_session(units, f"{folder}/{own}" if head.get("kind") == "subagent" else own)


def _message(states: list[State]) -> list[Unit]:
    """The newest state. Each older one may lack what came later, but must not say otherwise."""
    units = _state(*states[-1])
    newest = {
        (unit.kind, unit.call_id, unit.place.field if unit.call_id is None else ""): i
        for i, unit in enumerate(units)
    }
    for state in states[:-1]:
        for older in _state(*state):
            index = newest.get(
                (older.kind, older.call_id, older.place.field if older.call_id is None else "")
            )
            same = any(_same(older, unit) for unit in (units if older.call_id is None else units[index:][:1]))
            same = same and all(copy.agrees for copy in older.copies)
            copy = Copy(older.place, older.text, index is not None and same)
            if index is not None:
                units[index] = with_copies(units[index], copy)
            else:
                units.append(note(older.place, older.text, copies=(copy,)))
    return units


def _same(older: Unit, newer: Unit) -> bool:
    if older.kind is Kind.TOOL_INPUT:
        return older.tool == newer.tool and canonical(older.arguments) == canonical(newer.arguments)
    return older.text.strip() == newer.text.strip()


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
    shell, shown = _SHELL.fullmatch(unit.text), entry.get("resultDisplay")
    if report := as_text(dig(shown, "result")):  # a sub-agent's
        is_sent = all(line.strip() in unit.text for line in report.split("\n"))
        return [with_copies(unit, Copy(place.at(f"{place.field}.resultDisplay"), report, is_sent))]
    if not shell or entry.get("name") != "run_shell_command":
        return [unit]
    code = _EXIT_CODE.search(shell[2])
    ended_well = not re.search(r"\n(Signal|Error): (?!\(none\))", shell[2])
    output = "" if shell[1] == "(empty)" else shell[1]
    unit = replace(unit, exit_code=int(code[1]) if code else 0 if ended_well else None, output=output)
    if not isinstance(shown, str):
        return [unit]
    place = place.at(f"{place.field}.resultDisplay")
    if not output:
        return [with_copies(unit, Copy(place, shown, bool(_NO_OUTPUT.fullmatch(shown.strip()))))]
    return [with_copies(unit, cut_copy(place, shown, Cut.whole(shown.strip()), Cut.at(_CUT, output.strip())))]


READER = Reader("gemini-cli", _recognises, _read)
