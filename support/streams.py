"""Small model replies, for tests of the proxy and of the readers of its events."""

import json


def sse(*documents):
    """Strings are sent as they are, such as "[DONE]"."""
    texts = (d if isinstance(d, str) else json.dumps(d, ensure_ascii=False) for d in documents)
    return "".join(f"data: {text}\n\n" for text in texts).encode()


def chunk(index=0, finish=None, **delta):
    return {"choices": [{"index": index, "delta": delta, "finish_reason": finish}]}


def completion(text=None, **message):
    message = {"role": "assistant", "content": text, **message}
    return json.dumps({"id": "c1", "choices": [{"message": message, "finish_reason": "stop"}]}).encode()


def question(text="hello", **fields):
    return json.dumps({"model": "m", "messages": [{"role": "user", "content": text}], **fields}).encode()
