"""OpenAI chat completions."""

from support.scripted_model.script import pieces


def whole(reply, serial, model):
    message = {"role": "assistant", "content": reply.text or None}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.calls:
        message["tool_calls"] = [_call(call, serial, n, call.text) for n, call in enumerate(reply.calls)]
    choice = {"index": 0, "message": message, "finish_reason": _finish(reply)}
    return _head(serial, model, "chat.completion") | {"choices": [choice], "usage": _usage(reply)}


def stream(reply, serial, model):
    head = _head(serial, model, "chat.completion.chunk")
    for delta in _deltas(reply, serial):
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": _finish(reply)}]}
    yield head | {"choices": [], "usage": _usage(reply)}
    yield "[DONE]"


def results(body):
    """The tool results in a request."""
    return [message["content"] for message in body["messages"] if message["role"] == "tool"]


def _deltas(reply, serial):
    yield {"role": "assistant", "content": ""}
    yield from ({"reasoning_content": piece} for piece in pieces(reply.reasoning))
    yield from ({"content": piece} for piece in pieces(reply.text))
    for n, call in enumerate(reply.calls):
        yield {"tool_calls": [{"index": n} | _call(call, serial, n, "")]}
        for piece in pieces(call.text):
            yield {"tool_calls": [{"index": n, "function": {"arguments": piece}}]}


def _call(call, serial, n, arguments):
    function = {"name": call.tool, "arguments": arguments}
    return {"id": f"call_{serial}_{n}", "type": "function", "function": function}


def _head(serial, model, kind):
    return {"id": f"chatcmpl-{serial}", "object": kind, "created": 1_800_000_000, "model": model}


def _finish(reply):
    if reply.out_of_tokens:
        return "length"
    return "tool_calls" if reply.calls else "stop"


def _usage(reply):
    tokens = reply.input_tokens
    return {"prompt_tokens": tokens, "completion_tokens": 20, "total_tokens": tokens + 20}
