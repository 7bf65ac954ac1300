"""Gemini's generateContent, on the Gemini API, Vertex AI and Code Assist."""

import re
from itertools import groupby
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
    without,
)


def _camel(value: object) -> Object:
    """The API accepts every field in snake case too."""
    return {re.sub("_([a-z])", lambda m: m[1].upper(), key): v for key, v in as_object(value).items()}


def _read_prompt(fields: Object, messages: list[Message]) -> Prompt:
    fields = _camel(fields)
    if "contents" not in fields:  # Code Assist wraps the request
        fields = without(fields, "request") | _camel(fields.get("request"))
    instruction = fields.get("systemInstruction")
    system = _parts("system", instruction.get("parts") if isinstance(instruction, dict) else instruction)
    opening = [Message("system", system)] if system else []
    tools: list[str] = []
    for tool in map(_camel, as_list(fields.get("tools"))):
        tools += (as_text(as_object(f).get("name")) for f in as_list(tool.pop("functionDeclarations", None)))
        tools += tool
    settings = without(fields, "contents", "model", "tools", "systemInstruction")
    return Prompt((*opening, *messages), as_name(fields.get("model")), tuple(tools), settings=settings)


def _read_message(value: Any) -> Message:
    content = value if isinstance(value, dict) else {"parts": value}
    role = role_of(content.get("role"))
    return Message(role, _parts(role, content.get("parts")))


def _parts(role: Role, parts: object) -> tuple[Item, ...]:
    items = [item for part in as_list(parts) for item in _part(role, part)]
    # A stream cuts the model's text into parts anywhere, and clients resend them cut or joined.
    merged: list[Item] = []
    for kind, run in groupby(items, lambda item: item.kind):
        alike = list(run)
        is_text = kind in ("model_text", "reasoning")
        merged += [Item(kind, joined(item.text for item in alike))] if is_text else alike
    return tuple(merged)


def _part(role: Role, value: object) -> list[Item]:
    if not isinstance(value, dict):
        return said(role, value)
    part = {key: field for key, field in _camel(value).items() if field is not None}
    if "functionCall" in part:
        call = as_object(part["functionCall"])
        arguments = as_text(call.get("args") or {})
        return [Item("tool_input", arguments, as_name(call.get("name")), as_name(call.get("id")))]
    if "functionResponse" in part:
        return _function_response(as_object(part["functionResponse"]))
    if "text" in part:
        return text_item("reasoning", part["text"]) if part.get("thought") else said(role, part["text"])
    if "executableCode" in part:
        return [Item("provider_call", as_text(part["executableCode"]), "code_execution")]
    if "codeExecutionResult" in part:
        return [Item("provider_result", as_text(part["codeExecutionResult"]), "code_execution")]
    if media := _camel(part.get("inlineData") or part.get("fileData")):
        return [attachment(media.get("mimeType"), media.get("data") or media.get("fileUri"))]
    rest = without(part, "thought", "thoughtSignature")
    return [opaque(min(rest), rest)] if rest else []


def _function_response(result: Object) -> list[Item]:
    response = result.get("response")
    fields = as_object(response)
    bare = fields.keys() == {"output"} and isinstance(fields["output"], str)
    tool, call_id = as_name(result.get("name")), as_name(result.get("id"))
    text = as_text(fields["output"] if bare else response)
    media = [Item(item.kind, item.text, tool, call_id) for item in _parts("user", result.get("parts"))]
    return [Item("tool_result", text, tool, call_id, bool(fields.get("error"))), *media]


def _read_reply(documents: Documents) -> Reply:
    parts: dict[int, list[object]] = {}
    reasons: dict[int, str] = {}
    response_id = problem = None
    for wrapped in documents.values:
        document = as_object(wrapped.get("response")) or wrapped
        response_id = response_id or as_name(document.get("responseId"))
        blocked = as_name(as_object(document.get("promptFeedback")).get("blockReason"))
        problem = error_in(document) or (blocked and f"the prompt was blocked: {blocked}") or problem
        for position, candidate in enumerate(map(as_object, as_list(document.get("candidates")))):
            index = as_index(candidate.get("index"), position)
            parts.setdefault(index, []).extend(as_list(as_object(candidate.get("content")).get("parts")))
            if reason := as_name(candidate.get("finishReason")):
                reasons[index] = reason
    return Reply(
        tuple(Message("assistant", _parts("assistant", parts[index])) for index in sorted(parts)),
        outcome_of(problem, bool(parts) and parts.keys() <= reasons.keys()),
        response_id,
        reasons[min(reasons)] if reasons else None,
        problem,
    )


API = ModelApi(
    "gemini",
    re.compile(r"(?:/models/(?P<model>[^/]+))?:(?:streamG|g)enerateContent$"),
    "contents",
    _read_message,
    _read_prompt,
    _read_reply,
    wrapper_key="request",
)
