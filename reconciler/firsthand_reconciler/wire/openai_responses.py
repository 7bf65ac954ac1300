"""OpenAI Responses, over HTTP or a WebSocket."""

import re
from collections.abc import Iterator
from typing import Any

from firsthand_reconciler.wire.api import ModelApi
from firsthand_reconciler.wire.framing import Documents
from firsthand_reconciler.wire.types import Item, Message, Prompt, Reply, Role
from firsthand_reconciler.wire.values import (
    Object,
    as_index,
    as_list,
    as_name,
    as_object,
    as_text,
    attachment,
    error_in,
    joined,
    opaque,
    outcome_of,
    role_of,
    said,
    text_item,
    tool_result,
    without,
)

LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done", "error")

# Calls that the harness runs, and the field that holds their arguments.
_CLIENT_CALLS = {
    "function_call": "arguments",
    "custom_tool_call": "input",
    "local_shell_call": "action",
    "shell_call": "action",
    "computer_call": "action",
    "apply_patch_call": "operation",
}
# For each kind of delta: the type of its item, the field that it extends, and the type of the part.
_DELTAS = {
    "response.output_text.delta": ("message", "content", "output_text"),
    "response.refusal.delta": ("message", "content", "output_text"),
    "response.reasoning_text.delta": ("reasoning", "content", "reasoning_text"),
    "response.reasoning_summary_text.delta": ("reasoning", "summary", "summary_text"),
    "response.function_call_arguments.delta": ("function_call", "arguments", ""),
    "response.custom_tool_call_input.delta": ("custom_tool_call", "input", ""),
}
_BOOKKEEPING = ("type", "id", "call_id", "status", "internal_chat_message_metadata_passthrough")
_OFFERED = "additional_tools"


def _read_prompt(fields: Object, messages: list[Message]) -> Prompt:
    system = _content("system", fields.get("instructions"))
    opening = [Message("system", tuple(system))] if system else []
    # Tools can also travel as an input item, which `_read_message` turns into one item a tool.
    inline = [i.tool for m in messages if m.role == "system" for i in m.items if i.tool]
    return Prompt(
        (*opening, *messages),
        as_name(fields.get("model")),
        (*_tool_names(fields.get("tools")), *inline),
        as_name(fields.get("previous_response_id")),
        without(fields, "input", "model", "tools", "instructions", "previous_response_id"),
    )


def _tool_names(tools: object) -> Iterator[str]:
    for tool in map(as_object, as_list(tools)):
        if tool.get("type") == "namespace":
            yield from _tool_names(tool.get("tools"))
        else:
            yield as_text(tool.get("name") or tool.get("type"))


def _read_message(value: Any) -> Message:
    entry = value if isinstance(value, dict) else {"content": value}
    role, items = _entry(as_text(entry.get("type") or "message"), entry)
    return Message(role, tuple(items), as_name(entry.get("id")))


def _entry(kind: str, entry: Object) -> tuple[Role, list[Item]]:
    call_id = as_name(entry.get("call_id") or entry.get("id"))
    tool = as_name(entry.get("name")) or kind.removesuffix("_call")
    if kind == "message":
        role = role_of(entry.get("role"))
        return role, _content(role, entry.get("content"))
    if kind == "agent_message":  # a sub-agent's task or answer, which is input to the model that reads it
        return "user", _content("user", entry.get("content"))
    if kind == "reasoning":
        parts = [*as_list(entry.get("summary")), *as_list(entry.get("content"))]
        thoughts = [item for part in parts for item in text_item("reasoning", as_object(part).get("text"))]
        sealed = entry.get("encrypted_content")
        return "assistant", thoughts or ([opaque(kind, sealed)] if sealed else [])
    if kind in _CLIENT_CALLS or (entry.get("execution") == "client" and kind.endswith("_call")):
        arguments = as_text(entry.get(_CLIENT_CALLS.get(kind, "arguments")))
        return "assistant", [Item("tool_input", arguments, tool, call_id)]
    if kind.endswith("_output"):
        output = entry["output"] if "output" in entry else as_text(without(entry, *_BOOKKEEPING))
        return "tool", tool_result(_content("tool", output), call_id)
    if kind.endswith("_call"):
        return "assistant", _provider_run(entry, tool, call_id)
    if kind == _OFFERED:
        return "system", [Item("opaque", f"[tool {name}]", name) for name in _tool_names(entry.get("tools"))]
    return "assistant", [opaque(kind, entry.get("encrypted_content") or without(entry, *_BOOKKEEPING))]


def _provider_run(entry: Object, tool: str, call_id: str | None) -> list[Item]:
    results = [key for key in ("output", "outputs", "result", "results") if entry.get(key)]
    asked = entry.get("action") or entry.get("arguments") or without(entry, *_BOOKKEEPING, *results)
    answers = [Item("provider_result", as_text(entry[key]), tool, call_id) for key in results]
    return [Item("provider_call", as_text(asked), tool, call_id), *answers]


def _content(role: Role, content: object) -> list[Item]:
    items: list[Item] = []
    for part in as_list(content):
        fields = as_object(part)
        kind = as_text(fields.get("type"))
        if kind in ("input_text", "output_text", "text", "refusal"):
            items += said(role, fields.get("text") or fields.get("refusal"))
        elif kind in ("input_image", "input_file", "input_audio", "computer_screenshot"):
            source = fields.get("image_url") or fields.get("file_data") or fields.get("file_url") or fields
            items.append(attachment(kind.removeprefix("input_"), source))
        else:
            items += [opaque(kind, part)] if kind else said(role, part)
    return items


class _Output:
    """The output items of a stream. A finished item replaces what its deltas spelled out."""

    def __init__(self) -> None:
        self._entries: dict[object, Object] = {}
        self._done: set[object] = set()
        self._deltas: dict[tuple[object, str, int], list[str]] = {}
        self._last: object = None

    def add(self, kind: str, event: Object) -> None:
        if kind in ("response.output_item.added", "response.output_item.done"):
            entry = as_object(event.get("item"))
            self._last = self._key(event, entry.get("id") or entry.get("call_id"))
            if self._last in self._done and self._entries[self._last] != entry:
                self._last = len(self._entries), self._last  # another item under an index already used
            self._entries[self._last] = dict(entry)
            if kind.endswith("done"):
                self._done.add(self._last)
        elif kind in _DELTAS:
            key = self._key(event, event.get("item_id"))
            self._entries.setdefault(key, {"type": _DELTAS[kind][0], "role": "assistant"})
            part = as_index(event.get("content_index", event.get("summary_index")))
            self._deltas.setdefault((key, kind, part), []).append(as_text(event.get("delta")))

    def _key(self, event: Object, item_id: object) -> object:
        index = event.get("output_index")
        return index if isinstance(index, int) else as_name(item_id) or self._last

    def entries(self) -> list[Object]:
        for (key, kind, _), pieces in self._deltas.items():
            _, field, part_type = _DELTAS[kind]
            entry, text = self._entries[key], joined(pieces)
            if key not in self._done:
                part = {"type": part_type, "text": text}
                entry[field] = [*as_list(entry.get(field)), part] if part_type else text
        return list(self._entries.values())

    def all_done(self, count: int) -> bool:
        return len(self._done) == len(self._entries) >= count


def _read_reply(documents: Documents) -> Reply:
    output = _Output()
    response: Object = {}
    finished, problem = False, None
    for event in documents.values:
        kind = as_text(event.get("type"))
        output.add(kind, event)
        if "output" in event and not kind.startswith("response."):
            response, finished = event, event.get("status") not in ("queued", "in_progress")
        response = as_object(event.get("response")) or response
        finished = finished or kind in LAST_EVENTS
        problem = error_in(event) or error_in(response) or problem
    entries = _entries(output, response, finished)
    items = tuple(item for entry in entries for item in _read_message({"role": "assistant"} | entry).items)
    response_id, status = as_name(response.get("id")), as_name(response.get("status"))
    reason = as_name(as_object(response.get("incomplete_details")).get("reason")) or status
    problem = problem or ("the response failed" if status == "failed" else None)
    choices = (Message("assistant", items, response_id),) if response or items else ()
    outcome = outcome_of(problem, finished and status != "cancelled")
    return Reply(choices, outcome, response_id, reason if finished else None, problem)


def _entries(output: _Output, response: Object, finished: bool) -> list[Object]:
    listed, streamed = [as_object(entry) for entry in as_list(response.get("output"))], output.entries()
    # The closing event's list is empty on some backends, and others send no event for each item.
    list_says_more = finished and listed and not output.all_done(len(listed))
    entries = listed if list_says_more or not streamed else streamed
    if response.get("object") == "response.compaction":  # the rest is the harness's own input, handed back
        return [entry for entry in entries if "encrypted_content" in entry]
    return entries


API = ModelApi(
    "openai-responses",
    re.compile(r"/responses(?:/compact)?$"),
    "input",
    _read_message,
    _read_prompt,
    _read_reply,
)
