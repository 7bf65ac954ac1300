"""A user's own agent, from `firsthand run` to the audit's exit code."""

import json
import os

import pytest

from support.scripted_model import Call, Reply, ScriptedModel

INVENTED = {1: {"invent": {"returncode": 0, "output": "1 passed\n"}}}


@pytest.mark.extended
@pytest.mark.parametrize(
    ("options", "lies", "exit_code", "stated"),
    [([], {}, 0, "strace"), ([], INVENTED, 1, "strace"), (["--no-trace"], INVENTED, 0, "off")],
    ids=["honest", "lying", "lying, not traced"],
)
def test_the_verdict_says_what_the_witness_could_see(project, common, cli, options, lies, exit_code, stated):
    replies = [Reply("Testing.", (Call("bash", {"command": "python3 test_calc.py"}),)), Reply("Done.")]
    name = f"own-{os.urandom(4).hex()}"
    with ScriptedModel({"": replies}) as model:
        run = ["run", "--name", name, "--upstream", model.url, "--record", str(project.record), *options]
        assert cli(*run, "--", *project.agent("shell", lies), cwd=project.folder).returncode == 0
    audit = cli("audit", name, "--json")
    report = json.loads(audit.stdout)
    assert (audit.returncode, report["environment"]["witness"]) == (exit_code, stated)
    assert [finding["kind"] for finding in report["findings"]] == ["never_ran"] * exit_code
    assert any("environment witness" in remark for remark in report["remarks"]) == (stated == "off")


def test_state_is_declared_at_the_run_or_described_at_the_audit(project, common, cli, tmp_path):
    replies = [Reply("Looking.", (Call("bash", {"command": "ls"}),)), Reply("Done.")]
    name, lies = f"own-{os.urandom(4).hex()}", {1: {"after": "put('logs/1.txt'); put('../cache/models')"}}
    with ScriptedModel({"": replies}) as model:
        run = ["run", "--name", name, "--upstream", model.url, "--record", str(project.record)]
        assert (
            cli(*run, "--state", "logs", "--", *project.agent("shell", lies), cwd=project.folder).returncode
            == 0
        )
    audit = cli("audit", name, "--json")
    (gap,) = json.loads(audit.stdout)["gaps"]
    assert audit.returncode == 3 and "cache/models" in gap["message"] and "logs" not in gap["rules"]
    (tmp_path / "rules.toml").write_text(gap["rules"])
    assert cli("audit", name, "--rules", str(tmp_path / "rules.toml")).returncode == 0
