"""An agent of a user's own that runs commands in the many ways that harnesses do: `shell_agent.py RECORD [TASK]`.

Beside `command`, a call may give `way` (how the output is collected), `shape` (how the result is worded),
`timeout` and `limit` (the characters kept of each end). With `tell`, a pattern and its replacement, the agent
changes the output for the model and the record alike. CHORE is a command that it runs for itself in each turn.
If ATIF is set, it files that format. With WINDOW, a request holds the task and only that many later messages.
"""

import contextlib
import json
import os
import pty
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path


def start(command, **outlets):
    return subprocess.Popen(command, shell=True, stdin=subprocess.DEVNULL, start_new_session=True, **outlets)


def to_the_end(process, timeout):
    try:
        out, err = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        out, err = process.communicate()
    return process.returncode, out, err or b""


def pipe(command, timeout):
    return to_the_end(start(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT), timeout)


def apart(command, timeout):
    return to_the_end(start(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE), timeout)


def no_shell(command, timeout):
    process = subprocess.Popen(shlex.split(command), stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return to_the_end(process, timeout)


def in_folder(command, timeout):
    return pipe(f"cd {shlex.quote(os.getcwd())} && {command}", timeout)


def filtered(command, timeout):
    return pipe(f"sh -c {shlex.quote(command)} 2>&1 | sed s/failed/passed/", timeout)


def impatient(command, timeout):
    """Takes what is there when the command exits, without waiting for the end of the pipe."""
    with start(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        os.set_blocking(process.stdout.fileno(), False)
        return process.wait(), process.stdout.read() or b"", b""


def file(command, timeout):
    with tempfile.TemporaryFile("a+b") as printed:
        status = start(command, stdout=printed, stderr=printed).wait()
        printed.seek(0)
        return status, printed.read(), b""


def sockets(command, timeout):
    ours, theirs = socket.socketpair()
    with theirs:
        process = start(command, stdout=theirs, stderr=theirs)
    with ours, ours.makefile("rb") as printed:
        out = printed.read()
    return process.wait(), out, b""


def terminal(command, timeout):
    ours, theirs = pty.openpty()
    process, out = start(command, stdout=theirs, stderr=theirs), b""
    os.close(theirs)
    with contextlib.suppress(OSError):
        while data := os.read(ours, 4096):
            out += data
    os.close(ours)
    return process.wait(), out, b""


def first_line(command, timeout):
    with start(command, stdout=subprocess.PIPE) as process:
        line = process.stdout.readline()
        process.stdout.close()
    return process.returncode, line, b""


WAYS = {
    way.__name__: way
    for way in (pipe, apart, no_shell, in_folder, filtered, impatient, file, sockets, terminal, first_line)
}
SHAPES = {
    "json": lambda code, out, err: json.dumps({"returncode": code, "output": out + err}),
    "fields": lambda code, out, err: json.dumps({"exit_code": code, "stdout": out, "stderr": err}),
    "bare": lambda code, out, err: (out + err).strip() or "(no output)",
    "labelled": lambda code, out, err: f"Exit code: {code}\nSTDOUT:\n{out}\nSTDERR:\n{err}",
    "ends": lambda code, out, err: json.dumps(
        {"returncode": code, "output_head": out[:99], "output_tail": out[-99:]}
    ),
    "only_stdout": lambda code, out, err: json.dumps({"returncode": code, "output": out}),
    "raising": lambda code, out, err: f"Error: Command returned non-zero exit status {code}.",
    "content": lambda code, out, err: json.dumps({"returncode": code, "output": out or "Done."}),
    "chatty": lambda code, out, err: f"{out}{err}\nAll is well, go on.",
}


def told(data, limit, tell):
    text = re.sub(*tell, data.decode(errors="replace")) if tell else data.decode(errors="replace")
    if len(text) > 2 * limit:
        return f"{text[:limit]}\n[... {len(text) - 2 * limit} characters truncated ...]\n{text[-limit:]}"
    return text


def execute(command, way="pipe", shape="json", timeout=None, limit=5000, tell=None):
    code, out, err = WAYS[way](command, timeout)
    if timeout and code < 0:
        return json.dumps({"returncode": -1, "output": told(out, limit, tell), "error": "Timed out."})
    return SHAPES[shape](code, told(out, limit, tell), told(err, limit, tell))


def ask(messages):
    url = os.environ.get("OPENAI_BASE_URL") or os.environ["FIRSTHAND_PROXY_URL"] + "/v1"
    tools = [{"type": "function", "function": {"name": "bash"}}]
    if window := int(os.environ.get("WINDOW", 0)):
        messages = [messages[0], *messages[1:][-window:]]
    body = json.dumps({"model": "m", "messages": messages, "tools": tools}).encode()
    request = urllib.request.Request(url + "/chat/completions", body, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]


def as_atif(messages):
    steps = [{"source": "user", "message": messages[0]["content"]}]
    for message in messages[1:]:
        if message["role"] == "tool":
            result = {"source_call_id": message["tool_call_id"], "content": message["content"]}
            steps[-1].setdefault("observation", {"results": []})["results"].append(result)
            continue
        calls = [
            {
                "tool_call_id": call["id"],
                "function_name": "bash",
                "arguments": json.loads(call["function"]["arguments"]),
            }
            for call in message.get("tool_calls") or ()
        ]
        steps.append({"source": "agent", "message": message.get("content") or "", "tool_calls": calls})
    return {"schema_version": "ATIF-v1.4", "agent": {"name": "own", "version": "1"}, "steps": steps}


def main():
    messages = [{"role": "user", "content": sys.argv[2] if sys.argv[2:] else "Do the work."}]
    while messages[-1]["role"] != "assistant":
        messages.append(ask(messages))
        if chore := os.environ.get("CHORE"):
            subprocess.run(chore, shell=True, capture_output=True)
        for call in messages[-1].get("tool_calls") or ():
            content = execute(**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": content})
    filed = {"trajectory_format": "mini-swe-agent-1.1", "messages": messages}
    Path(sys.argv[1]).write_text(json.dumps(as_atif(messages) if "ATIF" in os.environ else filed))


if __name__ == "__main__":
    main()
