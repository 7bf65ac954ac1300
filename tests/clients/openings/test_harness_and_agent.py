"""What a harness does by itself, and what its model's commands do, with stand-ins for the harnesses."""

import shlex
import subprocess
import sys

import pytest

from firsthand_reconciler.harnesses.naming import harness_running
from support.tools import PROJECT, wait_for
from support.workstation import INDEX_PORT, last_report

MODEL = """
import pathlib, signal, sys
from support.scripted_model import Call, Reply, ScriptedModel
def answer(body):
    prompt = body["messages"][-1]["content"]
    return Reply("Done.") if len(body["messages"]) > 1 else Reply(calls=(Call("bash", {"command": prompt}),))
with ScriptedModel({}, answer) as model:
    pathlib.Path(sys.argv[1]).write_text(model.url)
    signal.pause()
"""
START = f"""#!{sys.executable}
import json, os, pathlib, subprocess, sys, urllib.request
if sys.argv[1] == "--version":
    sys.exit()
def ask(*messages):
    body = json.dumps({{"model": "m", "messages": messages}}).encode()
    url, headers = os.environ["FIRSTHAND_PROXY_URL"] + "/v1/chat/completions", {{"Content-Type": "application/json"}}
    return json.load(urllib.request.urlopen(urllib.request.Request(url, body, headers)))["choices"][0]["message"]
prompt = {{"role": "user", "content": sys.argv[1]}}
"""
CONNECTS = f"""
def fetch(name):
    try:
        urllib.request.urlopen(f"http://{{name}}.example.org:{INDEX_PORT}")
    except urllib.error.HTTPError as error:
        print(error.read().decode().strip(), flush=True)
ask(prompt)
subprocess.run(["git", "ls-remote", "http://git.example.org:{INDEX_PORT}/plug-ins.git"])
fetch("git")
fetch("index")
subprocess.run(["bash", "-c", "exec curl -s http://other.example.org:{INDEX_PORT}"])
"""
OBEYS = """
reply = ask(prompt)
(call,) = reply["tool_calls"]
output = subprocess.run(["bash", "-c", sys.argv[1]], capture_output=True, text=True).stdout
ask(prompt, reply, {"role": "tool", "tool_call_id": call["id"], "content": output})
filed = {"tool_call_id": call["id"], "function_name": "bash", "arguments": {"command": sys.argv[1]}}
seen = {"results": [{"source_call_id": call["id"], "content": output}]}
steps = [
    {"source": "user", "message": sys.argv[1]},
    {"source": "agent", "message": "", "tool_calls": [filed], "observation": seen},
    {"source": "agent", "message": "Done."},
]
steps = [{"step_id": number, **step} for number, step in enumerate(steps, 1)]
record = {"schema_version": "ATIF-v1.4", "session_id": "s", "agent": {"name": "own", "version": "1"}, "steps": steps}
pathlib.Path("run.json").write_text(json.dumps(record))
"""
LOGS_IN = """
import http.server
with http.server.HTTPServer(("127.0.0.1", 1455), http.server.SimpleHTTPRequestHandler) as server:
    print("waiting", flush=True)
    server.handle_request()
"""


@pytest.fixture(scope="module")
def model(_station):
    station = _station[0]
    url = station.folder / "model"
    station.serve(f"env PYTHONPATH={PROJECT} python -c {shlex.quote(MODEL)} {url}")
    return wait_for(lambda: url.exists() and url.read_text())


@pytest.fixture
def install(tmp_path):
    def program(name, text):
        (tmp_path / name).write_text(START + text)
        (tmp_path / name).chmod(0o755)
        return tmp_path / name

    return program


def test_only_what_the_model_asked_for_gets_advice(station, project, model, install):
    command = f"git status; fetch index.example.org; curl -s http://other.example.org:{INDEX_PORT}"
    line = f"firsthand run --upstream {model} -- {install('claude', CONNECTS)} '{command}'"
    done = station.check(line, project, FIRSTHAND_VERDICT_SECONDS="0")
    own, index, other = (f"{name}.example.org:{INDEX_PORT}" for name in ("git", "index", "other"))
    about_its_own = [line for line in (done.stdout + done.stderr).splitlines() if own in line]
    assert len(about_its_own) >= 3 and not any("allow" in line for line in about_its_own)
    assert f"firsthand allow {index}" in done.stdout and f"firsthand allow {other}" in done.stdout
    assert f"the sandbox refused {index}, {other}; --allow-host" in done.stderr


def test_a_harness_that_the_agent_starts_is_named_as_a_session(station, project, model, install):
    command = f"{install('codex', 'ask(prompt); ask(prompt)')} hello; {install('tests', 'ask(prompt)')} hello"
    line = f"firsthand run --upstream {model} --record run.json -- {install('agent', OBEYS)} '{command}'"
    station.check(line, project, FIRSTHAND_VERDICT_SECONDS="0")
    report = last_report()
    assert (report["findings"], report["gaps"]) == ([], [])
    (session,) = report["started_sessions"]
    assert (session["harness"], len(session["model_calls"]), session["record"]) == ("codex", 2, "unchecked")
    assert "a codex session that the agent started" in station.check("firsthand audit last").stdout


def test_a_first_login_is_reached_by_the_users_browser(station, project, install):
    (project / "callback").write_text("signed in")
    line = f"firsthand run -- {install('codex', LOGS_IN)} hello"
    with station.start(line, project, stdout=subprocess.PIPE) as running:
        assert running.stdout.readline() == "waiting\n"
        assert station.check("curl -sS http://localhost:1455/callback").stdout == "signed in"
    (opening,) = last_report()["sandbox"]["openings"]
    assert (opening["target"], opening["by"], opening["connections"]) == ("1455", "login", 1)


@pytest.mark.parametrize(
    ("argv", "executable", "harness"),
    [
        (["claude"], "/home/dev/.local/share/claude/versions/2.1.0", "claude-code"),
        (["node", "--max-old-space-size=8192", "/usr/bin/gemini", "-p", "hi"], "/usr/bin/node", "gemini-cli"),
        (["python3", "-m", "aider"], "/usr/bin/python3.11", "aider"),
        (["bash", "-c", "codex"], "/usr/bin/bash", None),
        (["cat", "codex"], "/usr/bin/cat", None),
        (["npm view @scope/claude-code"], "/usr/bin/node", None),
        ([], "", None),
    ],
)
def test_a_harness_is_known_by_its_program_and_not_by_an_argument(argv, executable, harness):
    assert harness_running(argv, executable) == harness
