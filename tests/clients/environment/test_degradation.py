"""Without strace or bubblewrap a run still works, and everything says what was missing."""

import json
import os
import shutil
import sys

import pytest

from firsthand.run.sandbox import probe
from firsthand_proto.errors import FirsthandError


@pytest.fixture
def tools(tmp_path, monkeypatch, workspace):
    """The only folder on PATH. It has what the embedded ledger needs, and neither strace nor bwrap."""
    (tmp_path / "bin").mkdir()
    for path in filter(None, map(shutil.which, ("unshare", "setpriv", "true", "sh", "pg_ctl"))):
        (tmp_path / "bin" / os.path.basename(path)).symlink_to(path)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return tmp_path / "bin"


def test_a_program_that_is_there_but_does_not_work_is_named_with_its_complaint(tools):
    (tools / "bwrap").write_text("#!/bin/sh\necho 'bwrap: no permission to make a namespace' >&2; exit 1\n")
    (tools / "bwrap").chmod(0o755)
    support = probe()
    assert support.trace.state == "unavailable: strace is not installed"
    assert "no permission to make a namespace" in support.sandbox.state
    with pytest.raises(FirsthandError, match="max_user_namespaces"):
        support.require()


def test_macos_is_told_that_both_need_linux(tools, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert ["needs Linux" in warning for warning in probe().warnings()] == [True, True]


def test_what_was_switched_off_is_no_warning():
    support = probe(trace=False, sandbox=False)
    assert (support.trace.state, support.sandbox.state, support.warnings()) == ("off", "off", [])


def test_the_run_goes_on_and_the_audit_states_what_was_in_force(home, cli, tools, workspace):
    refused = cli("run", "--require-isolation", "--", "sh", "-c", ": > ran", cwd=workspace)
    assert refused.returncode == 2 and "bubblewrap is not installed" in refused.stderr
    assert not (workspace / "ran").exists()
    run = cli("run", "--", "sh", "-c", "exit 6", cwd=workspace)
    assert run.returncode == 6
    assert (
        "strace is not installed. Install" in run.stderr
        and "bubblewrap is not installed. Install" in run.stderr
    )
    assert json.loads(cli("audit", "last", "--json").stdout)["environment"] == {
        "witness": "unavailable: strace is not installed",
        "isolation": "unavailable: bubblewrap is not installed",
    }


def test_doctor_finds_everything_here(home, cli, workspace):
    done = cli("doctor", "--strict")
    assert done.returncode == 0 and "strace at" in done.stdout and "bubblewrap at" in done.stdout


def test_doctor_says_what_is_missing(home, cli, tools):
    done = cli("doctor", "--json", "--strict")
    parts = json.loads(done.stdout)["parts"]
    assert done.returncode == 3
    assert {name for name, part in parts.items() if not part["works"]} == {"witness", "sandbox"}
    assert "strace" in parts["witness"]["advice"]
