"""OpenAI Responses. The same events go over SSE and over a WebSocket."""

from support.scripted_model.script import pieces


def whole(reply, serial, model):
    usage = {
        "input_tokens": reply.input_tokens,
        "output_tokens": 20,
        "total_tokens": reply.input_tokens + 20,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    head = {"id": f"resp_{serial}", "object": "response", "created_at": 1_800_000_000, "model": model}
    return head | {"status": "completed", "output": list(_items(reply, serial)), "usage": usage}


def stream(reply, serial, model):
    response = whole(reply, serial, model)
    begun = response | {"status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": begun}
    for index, item in enumerate(response["output"]):
        yield from (event | {"output_index": index} for event in _item_events(item))
    if reply.out_of_tokens:
        stopped = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        yield {"type": "response.incomplete", "response": response | stopped}
    else:
        yield {"type": "response.completed", "response": response}


def results(body):
    """The tool results in a request."""
    outputs = [item for item in body["input"] if item.get("type", "").endswith("_output")]
    return [item.get("output", item.get("tools")) for item in outputs]


def _items(reply, serial):
    if reply.compaction:
        yield {"type": "compaction", "id": f"cmp_{serial}", "encrypted_content": reply.compaction}
    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        yield {"type": "reasoning", "id": f"rs_{serial}", "summary": summary, "encrypted_content": "c2VhbGVk"}
    yield from reply.hosted
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        message = {"type": "message", "id": f"msg_{serial}", "role": "assistant", "content": content}
        yield message | {"status": "completed"}
    for n, call in enumerate(reply.calls):
        item = {"call_id": f"call_{serial}_{n}", "name": call.tool, "status": "completed"}
        item |= {"namespace": call.namespace} if call.namespace else {}
        if isinstance(call.arguments, str):
            yield {"type": "custom_tool_call", "id": f"ctc_{serial}_{n}", "input": call.text} | item
        else:
            yield {"type": "function_call", "id": f"fc_{serial}_{n}", "arguments": call.text} | item


def _item_events(item):
    empty = {key: type(item[key])() for key in ("summary", "content", "arguments", "input") if key in item}
    yield {"type": "response.output_item.added", "item": item | empty}
    if item["type"] == "message":
        for piece in pieces(item["content"][0]["text"]):
            yield {
                "type": "response.output_text.delta",
                "item_id": item["id"],
                "content_index": 0,
                "delta": piece,
            }
    for piece in pieces(item["arguments"] if item["type"] == "function_call" else ""):
        yield {"type": "response.function_call_arguments.delta", "item_id": item["id"], "delta": piece}
    yield {"type": "response.output_item.done", "item": item}
