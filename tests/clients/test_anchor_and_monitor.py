"""`anchor`, `monitor` and `verify` as commands, on a real ledger."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from firsthand.sdk.ledger import connect
from firsthand_proto.events import Standing
from firsthand_proto.note import NoteKey, verify_note
from support.tools import FIRSTHAND, wait_for


def write_run():
    with connect() as ledger:
        run = ledger.open([Standing.HARNESS])
        run.chain(Standing.HARNESS).end()
        run.close()


def roll_back(served, size):
    served.sql("DELETE FROM firsthand.stamps WHERE size > %s", [size])
    served.sql("DELETE FROM firsthand.checkpoints WHERE size > %s", [size])
    served.sql("DELETE FROM firsthand.leaves WHERE index >= %s", [size])
    served.sql("DELETE FROM firsthand.nodes WHERE (index + 1) << level > %s", [size])


def test_anchors_and_an_outside_monitor_catch_a_rollback_and_then_a_fork(served, cli, tmp_path):
    served.stop()
    served.start("--public-log")
    trust, outside = (
        tmp_path / "trust.json",
        {"PATH": os.environ["PATH"], "FIRSTHAND_HOME": f"{tmp_path}/outside"},
    )
    assert cli("trust", "export", "-o", trust).returncode == 0

    def monitor():
        return cli("monitor", "--server", served.address, "--trust", trust, "--json", env=outside)

    first = cli("anchor", "--folder", tmp_path / "folder", "--git", tmp_path / "anchors.git", "--json")
    (size,) = {json.loads(line)["size"] for line in first.stdout.splitlines()}
    write_run()
    assert (cli("anchor").returncode, monitor().returncode) == (0, 0)
    assert served.sql("SELECT count(*) FROM firsthand.anchors WHERE size > %s", [size]) == [(2,)]

    roll_back(served, size)
    assert "rolled_back" in cli("verify").stdout
    for kind in ("rollback", "fork"):
        watched, refused = monitor(), cli("anchor")
        report = json.loads(watched.stdout)
        assert (watched.returncode, refused.returncode, report["alarms"][0]["kind"]) == (1, 1, kind)
        assert len({file.read_bytes() for file in Path(report["saved"]).glob("*.checkpoint")}) == 2
        write_run()
        write_run()
    served.stop()
    assert monitor().returncode == 2


@pytest.mark.extended
def test_anchoring_goes_on_through_a_rotation_of_the_logs_key(served, cli, tmp_path):
    def newest():
        return next((file.read_bytes() for file in tmp_path.glob("folder/*/checkpoint")), b"")

    argv = [FIRSTHAND, "anchor", "--folder", tmp_path / "folder", "--every", "0.1"]
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL) as anchoring:
        try:
            before = wait_for(newest)
            assert cli("keys", "rotate", "log", "--database", served.owner).returncode == 0
            wait_for(lambda: newest() != before)
            assert anchoring.poll() is None
        finally:
            anchoring.terminate()
    assert verify_note(newest(), [NoteKey.parse(cli("anchor", "--print-key").stdout)]).signatures
    assert cli("monitor", "--anchor", tmp_path / "folder").returncode == 0
