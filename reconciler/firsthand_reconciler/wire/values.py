"""Small readers of parsed JSON that every API's module shares."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from firsthand_reconciler.wire.types import Item, ItemKind, Outcome, Role

Object = dict[str, Any]

_TEXT_KINDS: dict[Role, ItemKind] = {
    "system": "system_text",
    "user": "user_text",
    "assistant": "model_text",
    "tool": "tool_result",
}
_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
}


def as_object(value: object) -> Object:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    """Several APIs accept one value where they document a list of them."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def as_name(value: object) -> str | None:
    """An id or a name. Some vendors send numbers, and some an empty string for none."""
    return str(value) if isinstance(value, str | int) and value != "" else None


def as_index(value: object, default: int = 0) -> int:
    return value if isinstance(value, int) else default


def as_text(value: object) -> str:
    """A string as it is, and any other value as JSON, so that nothing is dropped."""
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def joined(fragments: Iterable[str]) -> str:
    """Streamed text. A server that counts in UTF-16 can split a character between two deltas."""
    return "".join(fragments).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def role_of(value: object) -> Role:
    return _ROLES.get(str(value), "user")


def said(role: Role, text: object) -> list[Item]:
    return text_item(_TEXT_KINDS[role], text)


def text_item(kind: ItemKind, value: object) -> list[Item]:
    text = as_text(value)
    return [Item(kind, text)] if text else []


def attachment(media_type: object, source: object) -> Item:
    """Names a link by its address, and inline content by the digest of its encoded form."""
    label, text = as_name(media_type) or "file", as_text(source)
    if text.startswith(("http://", "https://", "gs://")):
        return Item("attachment", f"[{label} {text}]")
    if text.startswith("data:"):
        declared, _, text = text[5:].partition(",")
        label = declared.partition(";")[0] or label
    return Item("attachment", f"[{label} {_digest(text)}]")


def opaque(label: object, content: object) -> Item:
    if isinstance(content, dict):
        kept = {key: value for key, value in content.items() if key != "cache_control"}
        content = json.dumps(kept, sort_keys=True)
    return Item("opaque", f"[{as_name(label) or 'block'} {_digest(as_text(content))}]")


def tool_result(
    content: list[Item], call_id: object, tool: object = None, *, is_error: bool = False
) -> list[Item]:
    """One result holding all of the text, followed by whatever else the tool returned."""
    call, name = as_name(call_id), as_name(tool)
    text = "\n".join(item.text for item in content if item.kind == "tool_result")
    others = [Item(item.kind, item.text, name, call) for item in content if item.kind != "tool_result"]
    return [Item("tool_result", text, name, call, is_error), *others]


def error_in(document: Object) -> str | None:
    """The message of the error that a document reports, in any vendor's spelling."""
    error = document.get("error")
    if error:
        return as_text(as_object(error).get("message") or error)
    if "error" in (document.get("type"), document.get("object")):
        return as_text(document.get("message") or document)
    return None


def outcome_of(problem: str | None, finished: bool) -> Outcome:
    return "error" if problem else "complete" if finished else "cut"


def without(fields: Object, *keys: str) -> Object:
    return {key: value for key, value in fields.items() if key not in keys}


def _digest(text: str) -> str:
    return "sha256:" + hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:16]
