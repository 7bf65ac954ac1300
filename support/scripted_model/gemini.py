"""Gemini's generateContent."""

from support.scripted_model.script import pieces


def whole(reply, serial, model):
    return _chunk(reply, serial, model, _thoughts(reply) + _texts([reply.text]) + _calls(reply), last=True)


def stream(reply, serial, model):
    parts = [[part] for part in _thoughts(reply) + _texts(pieces(reply.text))]
    parts += [_calls(reply)] if reply.calls else []
    for n, some in enumerate(parts, 1):
        yield _chunk(reply, serial, model, some, last=n == len(parts))


def results(body):
    """The tool results in a request."""
    parts = [part for content in body["contents"] for part in content["parts"]]
    return [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]


def _thoughts(reply):
    return [{"text": f"**Thinking**\n\n{reply.reasoning}", "thought": True}] if reply.reasoning else []


def _texts(texts):
    return [{"text": text} for text in texts if text]


def _calls(reply):
    calls = [{"name": call.tool, "args": call.arguments} for call in reply.calls]
    return [{"functionCall": call, "thoughtSignature": "c2lnbmVk"} for call in calls]


def _chunk(reply, serial, model, parts, last):
    candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
    reason = "MAX_TOKENS" if reply.out_of_tokens else "STOP"
    tokens = reply.input_tokens
    return {
        "candidates": [candidate | ({"finishReason": reason} if last else {})],
        "usageMetadata": {
            "promptTokenCount": tokens,
            "candidatesTokenCount": 20,
            "totalTokenCount": tokens + 20,
        },
        "modelVersion": model,
        "responseId": f"gemini-{serial}",
    }
