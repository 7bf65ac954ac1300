"""Bedrock's InvokeModel, which passes on a request in the form of whichever model it names."""

import json
import re

from firsthand_reconciler.wire import anthropic, bedrock, openai_chat
from firsthand_reconciler.wire.api import ModelApi
from firsthand_reconciler.wire.values import as_list, as_object

PATH = re.compile(r"/model/(?P<model>.+)/invoke(?P<streamed>-with-response-stream)?$")


def is_embedding(route: str) -> bool:
    """Whether it invokes a model that answers with numbers."""
    invoked = PATH.search(route)
    return bool(invoked and re.search(r"embed|rerank", invoked["model"]))


def invoked_api(invoked: re.Match[str], body: bytes) -> ModelApi | None:
    """None for a model that takes one bare prompt. A profile's ARN names no model, so the body decides."""
    if "anthropic." in invoked["model"] and b'"messages"' in body:
        return anthropic.API
    fields = as_object(json.loads(body))
    if "anthropic_version" in fields:
        return anthropic.API
    messages = as_list(fields.get("messages"))
    # Mistral's stream looks like chat completions, but calls each piece a whole message.
    if not messages or (invoked["streamed"] and "mistral." in invoked["model"]):
        return None
    content = as_object(messages[0]).get("content")
    has_untyped_blocks = isinstance(content, list) and not any(
        "type" in as_object(block) for block in content
    )
    return bedrock.API if has_untyped_blocks else openai_chat.API
