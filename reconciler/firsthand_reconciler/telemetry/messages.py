"""Messages as instrumentations write them, read into the items that the wire is read into.

The conventions' own form is a role and typed parts. Their earlier events, OpenLLMetry and OpenInference
write a role, a content and tool calls, the last two spread over numbered attributes.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from firsthand_reconciler.records.values import canonical_arguments, parsed
from firsthand_reconciler.wire.types import Item, ItemKind
from firsthand_reconciler.wire.values import Object, as_list, as_name, as_object, as_text

_TEXT_KINDS: dict[str, ItemKind] = {
    **dict.fromkeys(("system", "developer"), "system_text"),
    **dict.fromkeys(("assistant", "model", "ai"), "model_text"),
    **dict.fromkeys(("tool", "function"), "tool_result"),
}
_TEXTS = ("text", "input_text", "output_text", "refusal")
_REASONING = ("reasoning", "thinking")
_ATTACHMENTS = ("blob", "file", "uri", "binary", "image", "audio", "video", "document", "input_")
_WRAPPERS = ("message", "tool_call", "message_content")
_WITHHELD = ("__REDACTED__", "[Scrubbed due to ")
_MOST_KEY_PARTS = 16


class NoContentError(Exception):
    """The instrumentation left a message's content out."""


class CutContentError(Exception):
    """A message's content was cut to a limit of length."""


def decoded(value: Any) -> Any:
    """A structured attribute, which spans carry as JSON text."""
    if not isinstance(value, str):
        return value
    _text(value)
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        raise CutContentError from None


def numbered(attributes: Object, prefix: str) -> list[Object]:
    """The messages that are spread over attributes such as `PREFIX.0.role`."""
    tree: Object = {}
    for key, value in attributes.items():
        if key.startswith(f"{prefix}."):
            *path, last = key.removeprefix(f"{prefix}.").split(".", _MOST_KEY_PARTS)
            node = tree
            for name in (name for name in path if name not in _WRAPPERS):
                if not isinstance(node.get(name), dict):
                    node[name] = {}
                node = node[name]
            node[last] = value
    return [message for message in _listed(tree) if isinstance(message, dict)]


def items_of(messages: Iterable[Any], role: str) -> list[Item]:
    """`role` is that of a message that names none."""
    return [item for message in messages for item in _message(as_object(message), role)]


def instructions_of(value: Any) -> list[Item]:
    """`gen_ai.system_instructions`, which some write as plain text."""
    is_plain = isinstance(value, str) and not value.startswith("[{")
    parts = value if is_plain else decoded(value)
    return items_of([{"parts": parts}], "system")


def _listed(value: Any) -> list[Any]:
    if isinstance(value, dict) and any(key.isdecimal() for key in value):
        numbers = sorted((key for key in value if key.isdecimal()), key=lambda key: (len(key), key))
        return [value[key] for key in numbers]
    return as_list(value or None)


def _message(message: Object, role: str) -> Iterator[Item]:
    kind = _TEXT_KINDS.get(as_text(message.get("role") or role).lower(), "user_text")
    content = next((message[key] for key in ("parts", "contents", "content") if key in message), None)
    parts = _listed(content)
    if kind == "tool_result" and not any(
        as_object(part).get("type") == "tool_call_response" for part in parts
    ):
        yield _whole_result(message, content)
        return
    if content is None and kind != "model_text":
        raise NoContentError
    parts = [part if isinstance(part, dict) else {"type": "text", "content": part} for part in parts]
    items = [item for part in parts for item in _part(part, kind)]
    items += map(_call, map(as_object, _listed(message.get("tool_calls"))))
    yield from _without_dumped_blocks(items)


def _without_dumped_blocks(items: list[Item]) -> Iterator[Item]:
    """An instrumentation may write an API's block that it does not know as a text that holds its JSON."""
    calls = {(item.call_id, item.tool): item for item in items if item.kind == "tool_input"}
    for item in items:
        may_be_block = item.kind == "opaque" or (item.kind == "model_text" and item.text.startswith("{"))
        block = as_object(parsed(item.text)) if may_be_block else {}
        call = calls.get((as_name(block.get("call_id") or block.get("id")), as_name(block.get("name"))))
        arguments = as_text(block.get("arguments", block.get("input")))
        if block and call and canonical_arguments(arguments) == canonical_arguments(call.text):
            continue
        is_reasoning = block.get("type") in _REASONING and not block.keys().isdisjoint(
            ("summary", "signature")
        )
        yield Item("opaque", item.text) if is_reasoning else item


def _whole_result(message: Object, content: Any) -> Item:
    if content is None and not message.get("tool_call_id"):
        raise NoContentError
    parts = [as_object(part) for part in _listed(content)]
    if parts and all(part.get("type") in _TEXTS for part in parts):
        content = "\n".join(map(_words, parts))
    return Item(
        "tool_result", _text(content), call_id=as_name(message.get("tool_call_id") or message.get("id"))
    )


def _part(part: Object, kind: ItemKind) -> Iterator[Item]:
    named = as_text(part.get("type")) or "text"
    if named in _TEXTS:
        yield Item(kind, _words(part))
    elif named in _REASONING:
        yield Item("reasoning", _text(part.get("content") or part.get("text") or part.get("thinking")))
    elif named == "tool_call":
        yield _call(part)
    elif named == "tool_call_response":
        text = _text(part.get("response", part.get("result")))
        yield Item("tool_result", text, call_id=as_name(part.get("id")))
    elif not named.startswith(_ATTACHMENTS):
        yield Item("opaque", as_text(part))


def _words(part: Object) -> str:
    for key in ("content", "text", "refusal"):
        if key in part:
            return _text(part[key])
    raise NoContentError


def _call(call: Object) -> Item:
    function = as_object(call.get("function")) or call
    arguments = _text(function.get("arguments"))
    return Item("tool_input", arguments, as_name(function.get("name")), as_name(call.get("id")))


def is_withheld(value: Any) -> bool:
    """Whether a value is an instrumentation's mark for content that it was told to hide."""
    return isinstance(value, str) and value.startswith(_WITHHELD)


def _text(value: Any) -> str:
    if is_withheld(value):
        raise NoContentError
    return as_text(value)
