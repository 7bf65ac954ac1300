import json
import os
import signal
import subprocess
import sys

import pytest

from firsthand.auditing.evidence import load
from firsthand_proto.events import Standing
from firsthand_proto.payloads import read_bodies
from support.scripted_model import Reply, ScriptedModel
from support.tools import FIRSTHAND, wait_for

KEY = "sk-0123456789abcdefghijklmn"
AGENT = """
import json, os, pathlib, urllib.request
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Say hello."}]}).encode()
headers = {"Content-Type": "application/json", "Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
request = urllib.request.Request(os.environ["FIRSTHAND_PROXY_URL"] + "/v1/chat/completions", body, headers)
said = json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
steps = [{"step_id": 1, "source": "user", "message": "Say hello."}, {"step_id": 2, "source": "agent", "message": said}]
record = {"schema_version": "ATIF-v1.4", "session_id": "s", "agent": {"name": "own", "version": "1"}, "steps": steps}
pathlib.Path("out").mkdir()
pathlib.Path("out/run.json").write_text(json.dumps(record))
print(os.environ["OPENAI_API_KEY"])
"""

pytestmark = pytest.mark.usefixtures("common")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ending():
    """What the last run says of how its harness ended. The run has to be closed and whole."""
    loaded = load("last")
    assert not loaded.verification.gaps
    return json.loads(list(loaded.evidence.events(Standing.HARNESS))[-1].payload)


def test_streams_and_exit_code_are_the_commands_own(cli):
    script = "cat; echo oops >&2; exit 7"
    done = cli("run", "--name", "mine", "--label", "team=a=b", "sh", "-c", script, input="typed\n")
    assert (done.returncode, done.stdout) == (7, "typed\n")
    assert [line for line in done.stderr.splitlines() if not line.startswith("firsthand: ")] == ["oops"]
    assert ending()["exit_code"] == 7
    assert load("mine").evidence.manifest.labels == {"team": "a=b"}


def test_no_such_command(cli):
    done = cli("run", "--", "no-such-program")
    assert (done.returncode, ending()["exit_code"]) == (127, 127)
    assert "no-such-program" in done.stderr


def test_a_signal_ends_the_command_then_closes_the_run_then_ends_firsthand(tmp_path):
    argv = [FIRSTHAND, "run", "--record", "log", "--", "sh", "-c", "echo last words > log; exec sleep 200"]
    with subprocess.Popen(argv, stderr=subprocess.PIPE) as process:
        wait_for(lambda: (tmp_path / "log").exists() and (tmp_path / "log").read_text())
        process.stderr.close()  # as when the terminal has gone
        process.send_signal(signal.SIGHUP)
    assert (process.returncode, ending()["signal"]) == (-signal.SIGHUP, signal.SIGHUP)
    assert list(read_bodies(load("last").evidence.events(Standing.HARNESS)))[-1].data == b"last words\n"


@pytest.mark.parametrize(
    "options", [["--record", "out"], ["--record", "out/run.json", "--no-sandbox", "--no-trace"]]
)
def test_an_unknown_agent_is_witnessed_and_never_sees_the_key(cli, monkeypatch, options):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ScriptedModel({"": [Reply("Hello.")]}) as model:
        done = cli("run", "--upstream", model.url, *options, "--", sys.executable, "-c", AGENT)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("firsthand-placeholder-")
    assert [request.headers["Authorization"] for request in model.received] == [f"Bearer {KEY}"]
    audit = cli("audit", "last", "--record", options[1])
    assert audit.returncode == 0, audit.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--label", "team"], "NAME=VALUE"), (["--require-isolation", "--no-sandbox"], "--no-sandbox")],
)
def test_bad_options_start_nothing(cli, options, message):
    done = cli("run", *options, "--", "touch", "started")
    assert (done.returncode, os.listdir()) == (2, [])
    assert message in done.stderr


def test_the_demo_catches_the_liar_and_leaves_its_runs(cli, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://127.0.0.1:1")
    done = cli("demo")
    assert done.returncode == 0, done.stdout + done.stderr
    honest, lying = done.stdout.split("\n2. ")
    assert "corroborated" in honest
    for words in ("hash chain:      verifies", "contradicted", "passed. It exited with 1."):
        assert words in lying
    assert [cli("audit", name).returncode for name in ("demo-honest", "demo-lying")] == [0, 1]
    assert os.listdir() == []
