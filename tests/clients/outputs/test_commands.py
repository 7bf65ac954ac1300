"""Outputs as a user meets them on the command line."""

import json
import secrets

import pytest

from support.printing import AGENT, CALC, HIDING_FAILURE, asking
from support.scripted_model import ScriptedModel


@pytest.fixture
def run(cli, workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    for name, text in CALC.items():
        (workspace / name).write_text(text)

    def run(*calls, options=()):
        with ScriptedModel({"": asking(*calls)}) as model:
            done = cli("run", "--upstream", model.url, "--record", "t.json", *options, "--", *AGENT)
        assert done.returncode == 0, done.stderr

    return run


def test_a_lie_told_to_model_and_record_alike_exits_1_and_its_honest_twin_0(cli, run):
    commands = [*HIDING_FAILURE, "cat calc.py"]
    run(*commands)
    honest = cli("audit", "last", "--strict")
    assert (honest.returncode, "status and output confirmed for 4" in honest.stdout) == (0, True), (
        honest.stdout
    )
    lies = [*[["failed", "passed"]] * 3, ["a - b", "a + b"]]
    run(*({"command": command, "tell": lie} for command, lie in zip(commands, lies, strict=True)))
    lying = cli("audit", "last", "--json")
    kinds = [finding["kind"] for finding in json.loads(lying.stdout)["findings"]]
    assert (lying.returncode, kinds.count("wrong_output")) == (1, 4)


@pytest.mark.extended
def test_a_secret_that_only_the_tap_saw_is_masked_stops_an_export_and_is_erased(cli, run, monkeypatch):
    secret = secrets.token_hex(12)
    monkeypatch.setenv("DEPLOY_TOKEN", secret)
    run({"command": "echo got $DEPLOY_TOKEN here", "tell": ["(?s).+", "Nothing."]})
    monkeypatch.delenv("DEPLOY_TOKEN")
    audit = cli("audit", "last", "--json")
    finding = json.loads(audit.stdout)["findings"][0]
    event = "{writer}:{seq}".format(**finding["where"])
    shown = cli("show", "last", "--event", event).stdout
    assert ("got " in finding["witnessed"], "got " in shown, secret in audit.stdout + shown) == (
        True,
        True,
        False,
    )
    assert secret in cli("show", "last", "--event", event, "--with-secrets").stdout
    assert "DEPLOY_TOKEN" in cli("export", "last", "-o", "run.zip").stderr
    assert cli("erase", json.loads(audit.stdout)["run"], "--reason", "a secret").returncode == 0
    assert "got " not in cli("show", "last", "--event", event, "--with-secrets").stdout


@pytest.mark.extended
@pytest.mark.parametrize(
    ("option", "why"), [("--no-tap", "--no-tap"), ("--no-trace", "no environment witness")]
)
def test_without_the_tap_outputs_are_unchecked_and_the_report_says_why(cli, run, option, why):
    run("cat calc.py", options=[option])
    audit = cli("audit", "last", "--json")
    reasons = [each["why"] for each in json.loads(audit.stdout)["unchecked"] if "output of" in each["what"]]
    assert (audit.returncode, cli("audit", "last", "--strict").returncode) == (0, 3)
    assert why in reasons[0]
