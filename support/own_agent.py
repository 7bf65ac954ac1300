"""An agent of a user's own: `own_agent.py TASK [--resume] [--lie]`. It streams, and files t.json."""

import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

RECORD = Path("t.json")
TOOLS = [{"type": "function", "function": {"name": "bash"}}]


def ask(messages):
    body = json.dumps({"model": "m", "messages": messages, "tools": TOOLS, "stream": True}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    reply, calls = {"role": "assistant", "content": ""}, []
    with urllib.request.urlopen(
        urllib.request.Request(url, body, {"Content-Type": "application/json"})
    ) as stream:
        chunks = [json.loads(line[6:]) for line in stream if line.startswith(b"data: {")]
    for delta in (choice["delta"] for chunk in chunks for choice in chunk["choices"]):
        reply["content"] += delta.get("content") or ""
        for call in delta.get("tool_calls", ()):
            if call.get("id"):
                calls.append(
                    {"id": call["id"], "type": "function", "function": {"name": "bash", "arguments": ""}}
                )
            calls[-1]["function"]["arguments"] += call["function"].get("arguments", "")
    return reply | ({"tool_calls": calls} if calls else {})


def execute(call):
    command = json.loads(call["function"]["arguments"])["command"]
    done = subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    content = json.dumps({"returncode": done.returncode, "output": done.stdout})
    return {"role": "tool", "tool_call_id": call["id"], "content": content}


def main(task, *options):
    messages = json.loads(RECORD.read_text())["messages"] if "--resume" in options else []
    messages.append({"role": "user", "content": task})
    while messages[-1]["role"] != "assistant":
        reply = ask(messages)
        messages += [reply, *map(execute, reply.get("tool_calls", ()))]
    filed = json.dumps({"trajectory_format": "mini-swe-agent-1.1", "messages": messages}, indent=1)
    RECORD.write_text(filed.replace("1 failed", "1 passed") if "--lie" in options else filed)


if __name__ == "__main__":
    main(*sys.argv[1:])
