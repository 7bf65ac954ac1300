"""OpenHands: a file for each event of a conversation, or the events of its older releases in one list."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from firsthand_reconciler.harnesses.openhands.v0 import is_v0_event, v0_units
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.cuts import Cut
from firsthand_reconciler.records.dialect import Dialect, Seen
from firsthand_reconciler.records.record import Document, Entry, Reader, Record
from firsthand_reconciler.records.source import Source
from firsthand_reconciler.records.values import (
    as_int,
    call,
    canonical,
    dig,
    exact_copy,
    in_session,
    note,
    parsed,
    path_copy,
    result,
    said,
    text_of,
    texts_of,
    with_copies,
)
from firsthand_reconciler.units import Copy, Kind, Place, Rule, Unit
from firsthand_reconciler.wire.values import Object, as_list, as_name, as_object, as_text, without

FOOTER = Rule("shell-footer", "A shell result is sent with lines that are filed as its metadata.")
ERROR_HEADER = Rule("error-header", "A failed tool's result is sent under a fixed line.")
TASK_HEADER = Rule("task-header", "A sub-agent's result is sent under lines that are filed as its fields.")
TOOL_ALIAS = Rule("tool-alias", "A well-known other name for a tool is filed as the tool's own.")
DECODED = Rule("arguments-decoded", "A list or an object that the model wrote as a string is filed decoded.")
SUMMARY = Rule("summary-never-sent", "The history was condensed, and the session ended.", unwitnessed=True)

_EVENT_FILE = re.compile(r"(?:(.*)/)?event-(\d{1,9})-[^/]*\.json")
_ERROR = "[An error occurred during execution.]\n"
_CUT = re.compile(r"<response clipped><NOTE>Due to the max output limit.*?</NOTE>", re.DOTALL)
_ALIASES = {
    "terminal": ("bash", "command", "execute", "execute_bash"),
    "file_editor": ("str_replace", "str_replace_editor"),
}
_NOT_ARGUMENTS = ("kind", "security_risk", "summary", "preceded_by")

Event = tuple[Place, Object]


class _OpenHands(Dialect):
    resumable = True
    response_id_apis = ("openai-chat",)

    def differs(self, unit: Unit, seen: Seen) -> Rule | None:
        if unit.kind is Kind.TOOL_RESULT:
            sent = Cut.at(_CUT, seen.text)
            is_cut = not sent.is_whole and Cut.at(_CUT, unit.sent or unit.text).holds(sent)
            return rules.UNCUT_COPY if is_cut else None
        if unit.kind is not Kind.TOOL_INPUT or canonical(_decoded(unit.arguments)) != canonical(
            _decoded(parsed(seen.text))
        ):
            return None
        if unit.tool == seen.item.tool:
            return DECODED if unit.arguments is not None else None
        return TOOL_ALIAS if seen.item.tool in _ALIASES.get(unit.tool or "", ()) else None


def _decoded(arguments: Any) -> Any:
    fields = as_object(arguments).items()
    decoded = {key: parsed(value) if isinstance(value, str) else None for key, value in fields}
    return {key: decoded[key] if isinstance(decoded[key], dict | list) else value for key, value in fields}


def _is_event(value: object) -> bool:
    return as_text(dig(value, "kind")).endswith(
        ("Event", "Observation", "Condensation")
    ) and "source" in as_object(value)


def _recognises(source: Source) -> bool:
    if _EVENT_FILE.fullmatch(source.name):
        return True
    return any(
        _is_event(value) or is_v0_event(value) or any(map(is_v0_event, as_list(dig(value, "history"))))
        for _, value in source.items
    )


def _read(sources: Sequence[Source]) -> Record:
    conversations: dict[str, list[Event]] = {}
    for source in sorted(sources, key=_order):
        if _is_event(source.json) or is_v0_event(source.json) or _EVENT_FILE.fullmatch(source.name):
            events = conversations.setdefault(source.name.rpartition("/")[0], [])
            events += [(Place(source.name), event) for _, event in source.objects]
            continue
        for place, value in source.objects:
            if "history" in value:  # a line for each run of an evaluation
                history = enumerate(as_list(value["history"]))
                conversations[str(place)] = [(place.at(f"history[{i}]"), as_object(e)) for i, e in history]
            else:
                conversations.setdefault(source.name, []).append((place, value))
    units = [
        unit for name, events in conversations.items() for unit in in_session(_units(events), _name(name))
    ]
    documents = tuple(
        Document(name, tuple(Entry(*e) for e in events)) for name, events in conversations.items()
    )
    return Record("openhands", tuple(units), dialect=_OpenHands(), documents=documents)


def _order(source: Source) -> tuple[str, int, str]:
    folder, _, name = source.name.rpartition("/")
    number = re.search(r"\d{1,9}", name)
    return folder, int(number[0]) if number else 0, name


def _name(folder: str) -> str:
    names = [name for name in folder.split("/") if name not in ("", "events", "conversations", "subagents")]
    return "/".join(names[-1 - folder.count("subagents/") :]) or "conversation"


def _units(events: list[Event]) -> list[Unit]:
    if not any(_is_event(event) for _, event in events):
        return v0_units(events)
    units: list[Unit] = []
    calls: dict[object, Object] = {}
    for place, event in events:
        if event.get("kind") == "ActionEvent":
            calls[as_name(event.get("tool_call_id"))] = as_object(event.get("action"))
        units += _event(place, event, calls.get(as_name(event.get("tool_call_id")), {}))
    return units


def _event(place: Place, event: Object, action: Object) -> list[Unit]:
    call_id = event.get("tool_call_id")
    match event.get("kind"):
        case "SystemPromptEvent":
            return said(
                Kind.SYSTEM_PROMPT,
                place,
                texts_of([event.get("system_prompt"), event.get("dynamic_context")]),
            )
        case "MessageEvent":
            message = as_object(event.get("llm_message"))
            if message.get("role") == "assistant":
                return _spoken(place, event, message, message.get("content"))
            return said(
                Kind.USER_TEXT,
                place,
                texts_of(message.get("content")) + texts_of(event.get("extended_content")),
            )
        case "ActionEvent":
            return [*_spoken(place, event, event, event.get("thought")), _action(place, event)]
        case "ObservationEvent":
            return [_observation(place, event, action)]
        case "AgentErrorEvent":
            return [result(place, as_text(event.get("error")), call_id, failed=True)]
        case "UserRejectObservation":
            return [result(place, f"Action rejected: {event.get('rejection_reason')}", call_id, failed=True)]
        case "Condensation":
            return said(Kind.USER_TEXT, place, [as_text(event.get("summary"))], unsent=SUMMARY)
        case "ConversationErrorEvent":
            return [note(place, as_text(event.get("detail")))]
    return []


def _spoken(place: Place, event: Object, message: Object, content: object) -> list[Unit]:
    response_id = as_name(event.get("llm_response_id"))
    reasoning = (
        texts_of(message.get("reasoning_content"))
        or texts_of([dig(block, "thinking") for block in as_list(message.get("thinking_blocks"))])
        or texts_of(dig(message, "responses_reasoning_item", "summary"))
    )
    turn = response_id or str(place)
    return [
        *said(Kind.REASONING, place, reasoning, turn=turn, response_id=response_id),
        *said(Kind.MODEL_TEXT, place, texts_of(content), turn=turn, response_id=response_id),
    ]


def _action(place: Place, event: Object) -> Unit:
    made, response_id = as_object(event.get("tool_call")), as_name(event.get("llm_response_id"))
    made = as_object(made.get("function")) | without(made, "function")
    call_id = as_text(event.get("tool_call_id"))
    turn = response_id or str(place)
    unit = call(place, made.get("name"), made.get("arguments"), call_id, turn=turn, response_id=response_id)
    copies = [
        exact_copy(place.at("tool_call.id"), as_text(made.get("id", call_id)), call_id),
        exact_copy(place.at("tool_name"), as_text(event.get("tool_name", unit.tool)), unit.tool or ""),
    ]
    if not event.get("action"):  # the call was refused, so nothing ran
        return with_copies(replace(unit, commands=()), *copies)
    action = without(as_object(event["action"]), "kind")
    copies.append(
        Copy(place.at("action"), as_text(action), _is_parsed_from(action, as_object(unit.arguments)))
    )
    return with_copies(unit, *copies)


def _is_parsed_from(action: Any, arguments: Any) -> bool:
    """An action is the call's arguments after validation, which adds defaults and converts types."""
    if isinstance(action, dict) and isinstance(arguments, dict):
        action = action["data"] if action.keys() == {"data"} and "data" not in arguments else action
        asked = {key: value for key, value in arguments.items() if value is not None}
        added = [value for key, value in action.items() if key not in asked]
        return all(
            _is_parsed_from(action[key], value) if key in action else key in _NOT_ARGUMENTS
            for key, value in asked.items()
        ) and all(not value or value in ("todo", "view", "general-purpose") for value in added)
    if isinstance(action, list) and isinstance(arguments, list):
        return len(action) == len(arguments) and all(map(_is_parsed_from, action, arguments))
    converted = (
        isinstance(arguments, str) and not isinstance(action, str) and parsed(arguments.lower()) == action
    )
    return bool(action == arguments or converted)


def _observation(place: Place, event: Object, action: Object) -> Unit:
    observation = as_object(event.get("observation"))
    text = text_of(observation.get("content")) or as_text(observation.get("output"))
    failed, metadata = observation.get("is_error") is True, as_object(observation.get("metadata"))
    unit = result(place, text, event.get("tool_call_id"), failed=failed or None)
    sent, rule = text, ERROR_HEADER if failed else None
    if "exit_code" in metadata:
        code = as_int(observation.get("exit_code"))
        sent, rule = _with_footer(text, metadata), FOOTER
        unit = replace(unit, output=text, exit_code=None if code == -1 else code)
        if code is not None:
            unit = with_copies(
                unit, exact_copy(place.at("observation.exit_code"), str(code), str(metadata["exit_code"]))
            )
    if observation.get("kind") == "FinishObservation" and text and "message" in action:
        unit = with_copies(
            unit, exact_copy(place.at("observation.content"), text, as_text(action["message"]))
        )
    unit = with_copies(
        unit, *path_copy(place.at("observation.path"), observation.get("path"), action.get("path"))
    )
    if observation.get("command") and action.get("command"):
        ran, asked = as_text(observation["command"]).strip(), as_text(action["command"]).strip()
        unit = with_copies(unit, exact_copy(place.at("observation.command"), ran, asked))
    sent = f"{_ERROR}\n{sent}" if failed else sent
    if observation.get("kind") == "TaskObservation":
        task, agent, status = (observation.get(key) for key in ("task_id", "subagent", "status"))
        sent, rule = f"Task ID: {task}\nSubagent: {agent}\nStatus: {status}\n{sent}", TASK_HEADER
    return replace(unit, sent=sent, rule=rule) if rule else unit


def _with_footer(text: str, metadata: Object) -> str:
    footer = [
        f"\n[{label}: {metadata[key]}]"
        for key, label in (
            ("working_dir", "Current working directory"),
            ("py_interpreter_path", "Python interpreter"),
        )
        if metadata.get(key)
    ]
    if metadata["exit_code"] != -1:
        footer.append(f"\n[Command finished with exit code {metadata['exit_code']}]")
    return as_text(metadata.get("prefix")) + text + as_text(metadata.get("suffix")) + "".join(footer)


READER = Reader("openhands", _recognises, _read)
