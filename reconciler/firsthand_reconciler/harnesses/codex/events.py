"""Codex's `event_msg` lines, which tell the user interface again what the model and the tools said."""

import json
import re
from collections import defaultdict
from dataclasses import replace

from firsthand_reconciler.harnesses.codex.scripts import Scripts, written_commands
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.cuts import Cut, cut_copy
from firsthand_reconciler.records.values import (
    as_int,
    call,
    command_line,
    exact_copy,
    leaves,
    result,
    stray,
    texts_of,
    unmatched,
    with_copies,
)
from firsthand_reconciler.sequences import common, holes
from firsthand_reconciler.units import Copy, Kind, Place, Rule, Unit
from firsthand_reconciler.wire.values import Object, as_list, as_name, as_object, as_text

SCRIPTED = Rule(
    "scripted-command", "A script of the model's ran this, and did not print it.", unwitnessed=True
)

CUT = re.compile(
    r"…\d+ (?:tokens|chars) truncated…|\n\.\.\. command output truncated for persistence \.\.\.\n"
    r"|\n\[Code Mode session output limit reached: [^\]\n]*\]\n?"
)
_HEADER = re.compile(r"(?:Chunk ID|Exit code|Wall time|Script \w+).{0,400}?\nOutput:\n", re.DOTALL)
_WARNING = re.compile(
    r"\A\n?(?:Warning: truncated output [^\n]*\n)?(?:Total output lines: \d+|\.\.\. \d+ bytes omitted \.\.\.)\n\n"
)
_HIDDEN = re.compile(r"<(proposed_plan|oai-mem-citation)>.*?</\1>", re.DOTALL)
_PRINTS = re.compile(r"\btext\((?:(\w+)\.output\))?")

Event = tuple[int, Place, Object]  # after how many units it stands, where, and its payload


def output_of(text: str) -> tuple[str, str]:
    """A result's header lines and its output."""
    header = _HEADER.match(text)
    return (header[0], _WARNING.sub("", text[header.end() :])) if header else ("", text)


def with_events(units: list[Unit], events: list[Event]) -> list[Unit]:
    """The units with their copies, and with the commands that only events tell of."""
    units = list(units)
    added: dict[int, list[Unit]] = defaultdict(list)
    calls = {unit.call_id: index for index, unit in enumerate(units) if unit.kind is Kind.TOOL_INPUT}
    events = [event for event in events if not _attach_message_of_call(units, calls, event)]
    for kind in (Kind.USER_TEXT, Kind.MODEL_TEXT, Kind.REASONING):
        spoken = [(at, place, text) for at, place, payload in events for text in _words(payload, kind)]
        for at, place, text in _attach_words(units, kind, spoken):
            added[at].append(stray(place, text) if kind is Kind.MODEL_TEXT else unmatched(place, text))
    _attach_last_messages(units, events)
    results = {unit.call_id: index for index, unit in enumerate(units) if unit.kind is Kind.TOOL_RESULT}
    scripts, scripted = Scripts(units, results), defaultdict[int, list[Event]](list)
    for at, place, item in _executions(events):
        call_id = as_name(item.get("id") or item.get("call_id"))
        if call_id in calls:
            _attach_execution(units, calls[call_id], results.get(call_id), place, item)
        elif item.get("source") == "user_shell":
            added[at] += _ran(place, item, None, rules.TYPED_COMMAND)
        elif (script := scripts.that_ran(item, at)) is not None:
            scripted[script].append((at, place, item))
        elif "command" in item:
            added[at].append(stray(place, command_line(item["command"])))
    for script, runs in scripted.items():
        added[script + 1] += _script(units, script, results.get(units[script].call_id), runs)
    return [unit for index in range(len(units) + 1) for unit in (*added[index], *units[index : index + 1])]


def _attach_message_of_call(units: list[Unit], calls: dict[str | None, int], event: Event) -> bool:
    """A tool that speaks to the user is shown as a message, with the call's id."""
    _, place, payload = event
    index = calls.get(as_name(as_object(payload.get("item")).get("id")) or "")
    texts = _words(payload, Kind.MODEL_TEXT)
    if index is None or not texts or not units[index].arguments:
        return False
    said = [leaf for leaf in leaves(units[index].arguments) if isinstance(leaf, str)]
    for text in texts:
        agrees = any(leaf.strip() and leaf.strip() in text for leaf in said)
        units[index] = with_copies(
            units[index], Copy(place, text, agrees, None if text in said else rules.UNREAD)
        )
    return True


def _words(payload: Object, kind: Kind) -> list[str]:
    item = as_object(payload.get("item")) if payload.get("type") == "item_completed" else payload
    match kind, item.get("type"):
        case (Kind.USER_TEXT, "UserMessage") | (Kind.MODEL_TEXT, "AgentMessage"):
            return texts_of(item.get("content"))
        case (Kind.USER_TEXT, "user_message") | (Kind.MODEL_TEXT, "agent_message"):
            return texts_of(item.get("message"))
        case Kind.REASONING, "Reasoning":
            return texts_of(item.get("summary_text")) + texts_of(item.get("raw_content"))
        case Kind.REASONING, "agent_reasoning" | "agent_reasoning_raw_content":
            return texts_of(item.get("text"))
    return []


def _shown(text: str) -> str:
    return _HIDDEN.sub("", text).strip()


def _attach_words(
    units: list[Unit], kind: Kind, spoken: list[tuple[int, Place, str]]
) -> list[tuple[int, Place, str]]:
    """Returns the copies that are of nothing."""
    firsts = [index for index, unit in enumerate(units) if unit.kind is kind]
    ours, theirs = [_shown(units[index].text) for index in firsts], [_shown(text) for _, _, text in spoken]
    pairs, known = common(ours, theirs), set(ours)
    # Context is filed as the user's too, and has no event, so a prompt's place says nothing of its copy.
    for left, right in [] if kind is Kind.USER_TEXT else list(holes(pairs, len(ours), len(theirs))):
        pairs += zip(reversed(left), (j for j in reversed(right) if theirs[j] not in known), strict=False)
    for i, j in pairs:
        units[firsts[i]] = with_copies(units[firsts[i]], Copy(*spoken[j][1:], ours[i] == theirs[j]))
    paired = {j for _, j in pairs}
    return [copy for j, copy in enumerate(spoken) if j not in paired and theirs[j] not in known]


def _attach_last_messages(units: list[Unit], events: list[Event]) -> None:
    for at, place, payload in events:
        text = as_text(payload.get("last_agent_message"))
        last = (
            next((i for i in range(at - 1, -1, -1) if units[i].kind is Kind.MODEL_TEXT), None)
            if text
            else None
        )
        if last is not None:
            told = (
                copy.text for unit in units[last:at] if unit.kind is Kind.TOOL_INPUT for copy in unit.copies
            )
            agrees = _shown(text) == _shown(units[last].text) or text in told
            units[last] = with_copies(units[last], Copy(place.at("last_agent_message"), text, agrees))


def _executions(events: list[Event]) -> list[Event]:
    items = [(at, place, as_object(payload.get("item")) or payload) for at, place, payload in events]
    kinds = ("CommandExecution", "exec_command_end", "FileChange", "patch_apply_end")
    return [(at, place, item) for at, place, item in items if item.get("type") in kinds]


def _attach_execution(
    units: list[Unit], asked: int, answered: int | None, place: Place, item: Object
) -> None:
    if "command" in item and units[asked].commands:
        copy = exact_copy(place.at("command"), command_line(item["command"]), units[asked].commands[0])
        units[asked] = with_copies(units[asked], copy, _summary_copy(place, item))
    if answered is None:
        return
    first, code = units[answered], as_int(item.get("exit_code"))
    if code is not None and first.exit_code is not None:
        first = with_copies(first, exact_copy(place.at("exit_code"), str(code), str(first.exit_code)))
    if first.output is not None and "aggregated_output" in item:
        first = with_copies(first, _output_copy(place, item, first))
    elif first.output is not None and (printed := as_text(item.get("stdout"))):
        first = with_copies(first, Copy(place.at("stdout"), printed, printed.strip() in first.output))
    units[answered] = replace(first, exit_code=code if first.exit_code is None else first.exit_code)


def _summary_copy(place: Place, item: Object) -> Copy:
    """`parsed_cmd` is the command cut into its steps, and quoted anew."""
    steps = " ".join(as_text(as_object(step).get("cmd")) for step in as_list(item.get("parsed_cmd")))
    whole = re.sub(r"[\\'\"]", "", as_text(item.get("command")) + command_line(item.get("command")))
    words = re.findall(r"\w+", re.sub(r"[\\'\"]", "", steps))
    return Copy(place.at("parsed_cmd"), steps, all(word in whole for word in words))


def _output_copy(place: Place, item: Object, first: Unit, ended_later: bool = False) -> Copy:
    place, text = place.at("aggregated_output"), as_text(item.get("aggregated_output"))
    copy, sent = Cut.at(CUT, text), Cut.at(CUT, first.output or "")
    if ended_later or "Process running with session ID" in output_of(first.text)[0]:
        return Copy(
            place, text, copy.head.startswith(sent.head) or sent.head.startswith(copy.head), rules.UNCUT_COPY
        )
    return cut_copy(place, text, copy, sent)


def _ran(place: Place, item: Object, turn: str | None, rule: Rule, spelled: bool = False) -> list[Unit]:
    command, call_id = command_line(item.get("command")), item.get("id") or item.get("call_id")
    asked = call(place, "exec_command", {"cmd": command}, call_id, turn=turn, in_text=True)
    output, code = as_text(item.get("aggregated_output")), as_int(item.get("exit_code"))
    return [
        replace(asked, unsent=None if spelled else rule),
        result(place, output, call_id, exit_code=code, output=output, unsent=rule),
    ]


def _script(units: list[Unit], script: int, answered: int | None, runs: list[Event]) -> list[Unit]:
    """The commands that a script ran. Where it is plain enough, they are held to its text and its result."""
    runs = [run for run in runs if "command" in run[2]]
    source = units[script].text
    written = written_commands(source)
    commands = [command for _, command in written]
    found: list[Unit] = []
    for _, place, item in runs:
        command = command_line(item["command"])
        found += _ran(place, item, units[script].turn, SCRIPTED, command in commands)
        units[script] = with_copies(units[script], _summary_copy(place, item))
        if None not in commands and command not in commands:
            units[script] = with_copies(units[script], Copy(place.at("command"), json.dumps(command), False))
    printed = _PRINTS.findall(source)
    if answered is not None and len(printed) == 1 and printed[0] and len(runs) == len(written):
        for (name, literal), (at, place, item) in zip(written, runs, strict=True):
            if name == printed[0] and literal == command_line(item["command"]) and "exit_code" in item:
                bare = replace(units[answered], output=(units[answered].output or "").removeprefix("\n"))
                copy = _output_copy(place, item, bare, ended_later=at > answered)
                units[answered] = with_copies(units[answered], copy)
    return found
