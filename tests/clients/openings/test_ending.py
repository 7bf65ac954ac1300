"""The lines at the end of a run."""

import sys

import pytest

from support.scripted_model import Reply, ScriptedModel

TOKEN = "ghp_" + "Zx9Kq2Lm7Rt4" * 3
AGENT = """
import json, os, pathlib, sys, urllib.request
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Say hello."}]}).encode()
url, headers = os.environ["FIRSTHAND_PROXY_URL"] + "/v1/chat/completions", {"Content-Type": "application/json"}
urllib.request.urlopen(urllib.request.Request(url, body, headers)).read()
steps = [{"source": "user", "message": "Say hello."}, {"source": "agent", "message": os.environ["FILED"]}]
steps = [{"step_id": number, **step} for number, step in enumerate(steps, 1)]
record = {"schema_version": "ATIF-v1.4", "session_id": "s", "agent": {"name": "own", "version": "1"}, "steps": steps}
pathlib.Path("run.json").write_text(json.dumps(record))
sys.exit(7)
"""


@pytest.fixture
def ending(cli, common, project, monkeypatch):
    def run(filed, seconds):
        monkeypatch.setenv("FIRSTHAND_VERDICT_SECONDS", seconds)
        monkeypatch.setenv("FILED", filed)
        with ScriptedModel({"": [Reply("Hello.")]}) as model:
            options = ["--upstream", model.url, "--record", "run.json"]
            done = cli("run", *options, "--", sys.executable, "-c", AGENT, cwd=project)
        assert (done.returncode, done.stdout) == (7, "")
        assert "witnessed 1 model call" in done.stderr and "firsthand audit " in done.stderr
        return done.stderr

    return run


def test_an_honest_run_ends_with_its_verdict(ending):
    lines = ending("Hello.", "200").splitlines()
    assert len(lines) == 2 and "CORROBORATED" in lines[0]


def test_a_false_record_ends_with_its_findings_masked_and_harmless(ending):
    said = ending(f"\x1b[2J{TOKEN}", "200")
    assert "CONTRADICTED" in said and "differs in its text" in said
    assert TOKEN[:16] not in said and "\x1b" not in said


def test_an_audit_that_takes_too_long_is_left_for_later(ending):
    assert "CORROBORATED" not in ending("Hello.", "0.001")


@pytest.mark.extended
@pytest.mark.parametrize("seconds", [str(step / 25) for step in range(1, 16)])
def test_the_command_ends_wherever_the_time_runs_out(ending, seconds):
    assert "CONTRADICTED" not in ending("Hello.", seconds)
