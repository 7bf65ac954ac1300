"""OpenAI chat completions, with the additions of the vendors that copy it."""

import json
import re
from dataclasses import dataclass, field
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


def _read_prompt(fields: Object, messages: list[Message]) -> Prompt:
    offered = [*as_list(fields.get("tools")), *as_list(fields.get("functions"))]
    tools = tuple(as_text(_function(tool).get("name") or as_object(tool).get("type")) for tool in offered)
    settings = without(fields, "messages", "model", "tools", "functions")
    return Prompt(tuple(messages), as_name(fields.get("model")), tools, settings=settings)


def _read_message(value: Any) -> Message:
    message = value if isinstance(value, dict) else {"content": value}
    role = role_of(message.get("role"))
    content = _content(role, message.get("content"))
    if role == "tool":
        return Message(role, tuple(tool_result(content, message.get("tool_call_id"), message.get("name"))))
    items = [*text_item("reasoning", _reasoning(message)), *content, *said(role, message.get("refusal"))]
    for call in _calls(message):
        function = _function(call)
        name, call_id = as_name(function.get("name")), as_name(call.get("id"))
        items.append(Item("tool_input", _arguments(function), name, call_id))
    return Message(role, (*items, *_extras(message)))


def _content(role: Role, content: object) -> list[Item]:
    items: list[Item] = []
    for part in as_list(content):
        kind = part.get("type", "text") if isinstance(part, dict) else None
        if kind is None:
            items += said(role, part)
        elif kind in ("text", "refusal") and kind in part:
            items += said(role, part[kind])
        elif kind == "thinking":
            items += text_item("reasoning", "".join(i.text for i in _content(role, part.get("thinking"))))
        elif kind in ("image_url", "video_url", "input_audio", "file"):
            source = as_object(part.get(kind))
            found = source.get("url") or source.get("data") or source.get("file_data") or part.get(kind)
            items.append(attachment(kind.removesuffix("_url").removeprefix("input_"), found))
        else:
            items.append(opaque(kind, part))
    return items


def _reasoning(message: Object) -> str:
    """Gateways send the same words under several names at once, so only the first is taken."""
    for key in ("reasoning_content", "reasoning", "reasoning_text"):
        if message.get(key):
            return as_text(message[key])
    blocks = map(as_object, as_list(message.get("reasoning_details") or message.get("thinking_blocks")))
    return "".join(as_text(b.get("text") or b.get("summary") or b.get("thinking")) for b in blocks)


def _calls(message: Object) -> list[Object]:
    calls = [as_object(call) for call in as_list(message.get("tool_calls"))]
    return calls or [{"function": call} for call in as_list(message.get("function_call")) if call]


def _function(call: object) -> Object:
    outer = as_object(call)
    return as_object(outer.get("function") or outer.get("custom") or outer)


def _arguments(function: Object) -> str:
    return as_text(function.get("arguments", function.get("input")))


def _extras(message: Object) -> list[Item]:
    """What the provider ran or made by itself."""
    items = _content("assistant", message.get("images"))
    for run in map(as_object, as_list(message.get("executed_tools"))):
        tool = as_name(run.get("type"))
        items.append(Item("provider_call", as_text(run.get("arguments")), tool))
        if "output" in run:
            items.append(Item("provider_result", as_text(run["output"]), tool))
    return items + said("assistant", as_object(message.get("audio")).get("transcript"))


@dataclass(slots=True)
class _Call:
    id: str | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)

    def is_whole(self) -> bool:
        if not self.arguments or not self.arguments[-1].rstrip().endswith("}"):
            return False
        try:
            json.loads("".join(self.arguments))
        except ValueError:
            return False
        return True


class _Choice:
    """One choice of a stream, gathered from its deltas."""

    def __init__(self) -> None:
        self._texts: dict[str, list[str]] = {"reasoning": [], "content": [], "refusal": []}
        self._others: list[Item] = []
        self._executed: dict[int, Object] = {}
        self._calls: list[_Call] = []
        self._at_index: dict[int, _Call] = {}
        self._by_id: dict[tuple[int, str | None], _Call] = {}

    def add(self, delta: Object) -> None:
        self._texts["reasoning"].append(_reasoning(delta))
        self._texts["refusal"].append(as_text(delta.get("refusal")))
        made = _extras(without(delta, "executed_tools")) if "images" in delta or "audio" in delta else []
        for item in _content("assistant", delta.get("content")) + made:
            if item.kind in ("model_text", "reasoning"):
                self._texts["content" if item.kind == "model_text" else "reasoning"].append(item.text)
            else:
                self._others.append(item)
        for run in map(as_object, as_list(delta.get("executed_tools"))):
            self._executed.setdefault(as_index(run.get("index")), {}).update(run)
        for fragment in _calls(delta):
            self._add_fragment(fragment)

    def _add_fragment(self, fragment: Object) -> None:
        index, call_id = as_index(fragment.get("index")), as_name(fragment.get("id"))
        function = _function(fragment)
        name, arguments = as_text(function.get("name")), _arguments(function)
        call = (self._by_id.get((index, call_id)) if call_id else None) or self._at_index.get(index)
        if call is None or _starts_another(call, call_id, name, arguments):
            call = _Call(call_id)
            self._calls.append(call)
        call.id = call.id or call_id
        self._at_index[index] = self._by_id[index, call.id] = call
        if name != call.name:
            call.name += name
        if arguments:
            call.arguments.append(arguments)

    def message(self) -> Message:
        whole = _read_message({"role": "assistant", **{k: joined(v) for k, v in self._texts.items()}})
        calls = [Item("tool_input", joined(c.arguments), c.name or None, c.id) for c in self._calls]
        executed = _extras({"executed_tools": list(self._executed.values())})
        return Message("assistant", (*whole.items, *calls, *self._others, *executed))


def _starts_another(call: _Call, call_id: str | None, name: str, arguments: str) -> bool:
    """Some vendors give every parallel call index 0, and some of those give no id either."""
    if call_id and call.id:
        return call_id != call.id and (bool(name) or call.is_whole())
    return bool(name) and (not arguments or arguments.lstrip().startswith("{")) and call.is_whole()


def _read_reply(documents: Documents) -> Reply:
    whole: dict[int, Message] = {}
    streamed: dict[int, _Choice] = {}
    reasons: dict[int, str] = {}
    response_id = problem = None
    for document in documents.values:
        response_id = response_id or as_name(document.get("id"))
        problem = error_in(document) or problem
        for position, choice in enumerate(map(as_object, as_list(document.get("choices")))):
            index = as_index(choice.get("index"), position)
            problem = error_in(choice) or problem
            if isinstance(choice.get("message"), dict) and not choice.get("delta"):
                # Numbered by position if the vendor gives every choice the same index.
                index = position if position and index in whole else index
                whole[index] = _read_message({**choice["message"], "role": "assistant"})
            elif isinstance(choice.get("delta"), dict):
                if index not in streamed:
                    streamed[index] = _Choice()
                streamed[index].add(choice["delta"])
            if reason := as_name(choice.get("finish_reason")):
                reasons[index] = reason
    messages = whole | {index: m for index, c in streamed.items() if (m := c.message()).items or not whole}
    finished = bool(messages) and (documents.said_done or streamed.keys() <= reasons.keys())
    return Reply(
        tuple(messages[index] for index in sorted(messages)),
        outcome_of(problem, finished),
        response_id,
        reasons[min(reasons)] if reasons else None,
        problem,
    )


API = ModelApi(
    "openai-chat", re.compile(r"/chat/completions$"), "messages", _read_message, _read_prompt, _read_reply
)
