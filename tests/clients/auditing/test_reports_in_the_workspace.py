"""What was written about an erased run must not come back in a later run's diffs."""

import pytest

from firsthand import open_run
from firsthand.run.witness.environment.diffs import Differ
from firsthand_reconciler.secrets import Redactor


def diff(path, old, new):
    return Differ(Redactor({}), lambda path: False).diff(path, old, new)


@pytest.mark.parametrize("path", ["agent.log", "logs/agent.log.1", "agent.log.2026-12-01", "nohup.out"])
def test_a_log_has_no_diff(path):
    assert diff(path, b"user: find the address\n", b"user: say hello\n") is None
    assert "address" in diff("log.py", b"# find the address\n", b"")


def test_no_form_of_a_report_has_a_diff(server, firsthand, tmp_path):
    with open_run() as run:
        run.emit("note", "9 Quarry Lane")
    firsthand("audit", run.id, "--html", tmp_path / "page")
    ways = ("audit", "audit --json", "show --events", "show --events --json", "show --events --tsv")
    reports = [firsthand(*way.split(), run.id).stdout_bytes for way in ways]
    for report in (*reports, (tmp_path / "page").read_bytes()):
        assert report and diff("kept", report, b"new\n") is None
        assert diff("moved", b"", report) is None
