"""A small MCP server on standard input and output, which scenarios copy into the user's home."""

import json
import subprocess
import sys
from pathlib import Path

_PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="


def _text(text, **more):
    return {"content": [{"type": "text", "text": text}], **more}


def _save(text):
    Path("saved.txt").write_text(text)
    return _text("the note was saved")


def _history(_):
    return _text("history: " + subprocess.check_output(["git", "log", "--format=%s"], text=True))


_TOOLS = {
    "shout": lambda text: _text(text.upper()),
    "save": _save,
    "history": _history,
    "fail": lambda _: _text("the tracker is down", isError=True),
    "count": lambda text: _text(json.dumps({"letters": len(text)}), structuredContent={"letters": len(text)}),
    "draw": lambda _: {"content": [{"type": "image", "data": _PIXEL, "mimeType": "image/png"}]},
    "dump": lambda _: _text("".join(f"ticket {n:05} is still open\n" for n in range(6000))),
}
_SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}
_GUIDE = {"uri": "notes://guide", "name": "guide", "mimeType": "text/plain"}
_METHODS = {
    "initialize": lambda asked: {
        "protocolVersion": asked["protocolVersion"],
        "capabilities": {"tools": {}, "resources": {}, "prompts": {}},
        "serverInfo": {"name": "notes", "version": "1.0"},
        "instructions": "The notes server keeps the team's notes.",
    },
    "ping": lambda _: {},
    "tools/list": lambda _: {
        "tools": [{"name": name, "description": f"Notes: {name}", "inputSchema": _SCHEMA} for name in _TOOLS]
    },
    "tools/call": lambda asked: _TOOLS[asked["name"]](asked.get("arguments", {}).get("text", "")),
    "resources/list": lambda _: {"resources": [_GUIDE]},
    "resources/templates/list": lambda _: {"resourceTemplates": []},
    "resources/read": lambda _: {"contents": [_GUIDE | {"text": "Sums are checked twice."}]},
    "prompts/list": lambda _: {"prompts": [{"name": "triage", "description": "Sort the tickets"}]},
    "prompts/get": lambda _: {
        "messages": [{"role": "user", "content": {"type": "text", "text": "Sort the tickets by age."}}]
    },
}


def _answer(request):
    if method := _METHODS.get(request["method"]):
        return {"result": method(request.get("params"))}
    return {"error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **_answer(request)}), flush=True)
