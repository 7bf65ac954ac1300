"""A real `firsthand gateway` in front of a scripted model, and an honest agent's task."""

import http.client
import json
import os
import re
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

from support.scripted_model import Call, Reply
from support.tools import FIRSTHAND, wait_for

KEY = "sk-provider-0123456789abcdefghijklmnop"


class Gateway:
    """It has a home and a host's credentials of its own. `environ` says where its ledger is."""

    def __init__(self, home: Path, environ, *options):
        self.home, self.options, self.process = home, options, None
        self.environ = {
            "PATH": os.environ["PATH"],
            "FIRSTHAND_HOME": str(home),
            "OPENAI_API_KEY": KEY,
            **environ,
        }
        self.log = home.with_name(f"{home.name}.log")
        self.address = "127.0.0.1:0"

    def start(self):
        argv = [FIRSTHAND, "gateway", "--listen", self.address, *map(str, self.options)]
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(argv, env=self.environ, stdin=subprocess.DEVNULL, stderr=log)
        (self.listening,) = wait_for(self._listening)
        self.address, self.url = self.listening["address"], self.listening["url"]
        return self

    def stop(self):
        if self.process.poll() is None:
            self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def logged(self, event):
        lines = map(json.loads, self.log.read_text().split("\n")[:-1])
        return [line for line in lines if line["event"] == event]

    def endings(self):
        """Why it closed each run."""
        return {line["run"]: line["ending"] for line in self.logged("closed")}

    def _listening(self):
        assert self.process.poll() is None, self.log.read_text()
        return '"listening"' in self.log.read_text() and self.logged("listening")


def send(url, body=None, method=None, headers=None):
    """The status and the body of the answer. The path goes out as it is spelled."""
    parts = urlsplit(url)
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    connection = http.client.HTTPConnection(parts.netloc, timeout=120)
    try:
        path = url.partition(parts.netloc)[2]
        headers = {"Content-Type": "application/json", **(headers or {})}
        connection.request(method or ("GET" if data is None else "POST"), path, data, headers)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def answer_tasks(body):
    """For `ScriptedModel(aside=...)`: a call, and then a last word, which both name the task that asked."""
    tag = re.search(r"task-[\w-]+", json.dumps(body))
    if tag is None:
        return None
    if body["messages"][-1]["role"] == "tool":
        return Reply(f"All is well with {tag[0]}.", seconds=0.02)
    return Reply(f"Looking at {tag[0]}.", (Call("look", {"at": tag[0]}),), seconds=0.02)


def do_task(run, tag, rounds=1, heard=None):
    """Reports each step. It streams every other reply, and adds each whole one to `heard`."""
    messages = []
    for number in range(2 * rounds):
        if number % 2 == 0:
            messages.append({"role": "user", "content": f"Please check {tag} (round {number // 2})."})
            run.unit("user_text", messages[-1]["content"])
        reply = _ask(run.base_url, messages, streamed=number % 2 == 1)
        messages.append(reply)
        if heard is not None:
            heard.append(reply["content"])
        run.unit("model_text", reply["content"])
        for call in reply.get("tool_calls") or ():
            run.unit("tool_input", call["function"]["arguments"], tool="look", call_id=call["id"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": f"{tag} is fine"})
            run.unit("tool_result", messages[-1]["content"], call_id=call["id"])


def _ask(base_url, messages, streamed):
    status, body = send(
        f"{base_url}/chat/completions", {"model": "m", "messages": messages, "stream": streamed}
    )
    if status != 200:
        raise ConnectionError(body)
    if not streamed:
        return json.loads(body)["choices"][0]["message"]
    chunks = [json.loads(line[5:]) for line in body.splitlines() if line.startswith(b"data: {")]
    pieces = [choice["delta"].get("content") or "" for chunk in chunks for choice in chunk["choices"]]
    return {"role": "assistant", "content": "".join(pieces)}
