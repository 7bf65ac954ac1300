"""Anthropic Messages."""

from support.scripted_model.script import pieces

_SIGNATURE = "c2lnbmVk"


def whole(reply, serial, model):
    return {
        "id": f"msg_{serial}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [block for block, _, _ in _blocks(reply, serial)],
        "stop_reason": _stop_reason(reply),
        "stop_sequence": None,
        "usage": {"input_tokens": reply.input_tokens, "output_tokens": 20},
    }


def stream(reply, serial, model):
    message = whole(reply, serial, model)
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, (block, emptied, deltas) in enumerate(_blocks(reply, serial)):
        yield {"type": "content_block_start", "index": index, "content_block": block | emptied}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    if reply.overloaded:
        yield {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
        return
    stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": message["usage"]}
    yield {"type": "message_stop"}


def results(body):
    """The tool results in a request."""
    contents = [message["content"] for message in body["messages"] if isinstance(message["content"], list)]
    return [block.get("content") for blocks in contents for block in blocks if block["type"] == "tool_result"]


def _stop_reason(reply):
    if reply.out_of_tokens:
        return "max_tokens"
    return "tool_use" if reply.calls else "end_turn"


def _blocks(reply, serial):
    """Each block, what of it is empty when it starts, and the deltas that fill it."""
    if reply.reasoning:
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(reply.reasoning)]
        deltas.append({"type": "signature_delta", "signature": _SIGNATURE})
        block = {"type": "thinking", "thinking": reply.reasoning, "signature": _SIGNATURE}
        yield block, {"thinking": "", "signature": ""}, deltas
    yield from ((block, {}, []) for block in reply.hosted)
    if reply.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in pieces(reply.text)]
        yield {"type": "text", "text": reply.text}, {"text": ""}, deltas
    for n, call in enumerate(reply.calls):
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(call.text)]
        block = {"type": "tool_use", "id": f"toolu_{serial}_{n}", "name": call.tool, "input": call.arguments}
        yield block, {"input": {}}, deltas
