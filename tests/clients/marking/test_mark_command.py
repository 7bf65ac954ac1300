import json

import pytest
from click.testing import CliRunner

from firsthand.cli.mark import command
from firsthand_proto.errors import FirsthandError
from support.watermarks import KEY, OTHER_KEY, commands, mini_record


def mark(*arguments):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)


def verify(*arguments, key="key", owner=42):
    done = mark("verify", *arguments, "--key", key, "--owner", owner, "--json")
    return done.exit_code, json.loads(done.stdout)


@pytest.fixture
def marked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "key").write_text(KEY.file_text())
    (tmp_path / "records").mkdir()
    for n in range(25):
        (tmp_path / f"records/{n}.traj.json").write_text(mini_record(commands(n)))
    assert (
        "not executed"
        in mark("simulate", "records", "--key", "key", "--owner", "0x2a", "--out", "out").stdout
    )
    return sorted((tmp_path / "out").iterdir())


def test_a_key_is_private_never_printed_and_never_overwritten(tmp_path):
    path = tmp_path / "keys" / "mark.key"
    shown = mark("keygen", "-o", path).output
    secret = path.read_text()
    assert path.stat().st_mode & 0o777 == 0o600
    assert secret.strip()[-64:] not in shown
    with pytest.raises(FirsthandError, match="never overwritten"):
        mark("keygen", "-o", path)
    assert path.read_text() == secret


def test_exit_codes_follow_the_decision(marked, tmp_path):
    assert {tuple(json.loads(line)) for line in marked[0].read_text().splitlines()} == {("action", "status")}
    code, report = verify(*marked)
    assert (code, report["owner"]["decision"], report["owner"]["decoded"]) == (0, "accept", 42)
    assert [(one["path"], one["alarms"]) for one in report["trajectories"]] == [(str(p), []) for p in marked]
    code, report = verify("out", owner=7)
    assert (code, report["owner"]["decision"], report["owner"]["decoded"]) == (1, "reject", 42)
    code, report = verify(marked[0])
    assert (code, report["owner"]["decision"], report["owner"]["decoded"]) == (3, "abstain", None)
    assert "more file names" in mark("verify", marked[0], "--key", "key", "--owner", 42).stdout
    (tmp_path / "other").write_text(OTHER_KEY.file_text())
    for code, report in (verify("out", key="other"), verify("records")):
        assert (code, report["owner"]["decision"]) == (1, "abstain")


@pytest.mark.parametrize(("layers", "code"), [("both", 1), ("integrity", 1), ("owner", 3)])
def test_an_unmarked_trajectory_is_called_unmarked(marked, layers, code):
    done = mark("verify", "records/0.traj.json", "--key", "key", "--owner", 42, "--layers", layers)
    assert (done.exit_code, "Found no mark in 1 of 1" in done.stdout) == (code, True)
    assert not any(word in done.stdout.lower() for word in ("seal", "alarm", "needed"))
    assert [one["marked"] for one in verify("records/0.traj.json", marked[0])[1]["trajectories"]] == [
        False,
        True,
    ]


@pytest.mark.parametrize("layers", ["owner", "integrity"])
def test_either_layer_verifies_alone(marked, layers):
    mark("simulate", "records", "--key", "key", "--owner", 42, "--out", "alone", "--layers", layers)
    assert verify("alone", "--layers", layers)[0] == 0
    assert verify("alone")[0] != 0


@pytest.mark.parametrize(
    "edit",
    [
        lambda lines: lines[1:],
        lambda lines: lines[:-1],
        lambda lines: [],
        lambda lines: [*lines[:3], '{"action": "cat x.py", "status": "success", "role": "seal"}', *lines[3:]],
        lambda lines: [line.replace("test_forms", "test_other") for line in lines],
    ],
)
def test_an_edited_file_alone_has_alarms_and_the_owner_survives(marked, edit):
    marked[3].write_text("\n".join(edit(marked[3].read_text().splitlines())))
    code, report = verify(*marked)
    assert (code, report["owner"]["decision"]) == (1, "accept")
    assert [one["path"] for one in report["trajectories"] if one["alarms"]] == [str(marked[3])]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_read_alike(marked, tmp_path, encoding):
    for path in (marked[0], tmp_path / "key"):
        path.write_bytes(("\r\n" + path.read_text().replace("\n", "\r\n\r\n")).encode(encoding))
    assert verify(*marked)[0] == 0


def test_a_list_that_went_through_jq_reads_alike(marked):
    lines = [json.loads(line) for line in marked[0].read_text().splitlines()]
    marked[0].write_text(json.dumps(lines, indent=2))
    marked[1].write_text("\n".join(json.dumps(line, indent=2) for line in lines))
    assert verify(*marked)[0] == 0


def test_bad_input_is_named(marked):
    with pytest.raises(FirsthandError, match="0 to 63"):
        verify(*marked, owner=64)
    with pytest.raises(FirsthandError, match="not a watermark key"):
        verify(*marked, key=marked[0])
    with pytest.raises(FirsthandError, match="watermarked already"):
        mark("simulate", marked[0], "--key", "key", "--owner", 1, "--out", "again")
    marked[0].write_text('{"action": "ls"}\n{"action": ')
    with pytest.raises(FirsthandError, match=r"0\.traj\.jsonl: line 2"):
        verify(*marked)


def test_records_of_one_name_each_get_a_file(marked, tmp_path):
    (tmp_path / "0.traj.json").write_text(mini_record(["ls"]))
    mark("simulate", "records/0.traj.json", "0.traj.json", "--key", "key", "--owner", 1, "--out", "two")
    assert len(list((tmp_path / "two").iterdir())) == 2


def test_no_record_in_a_folder_is_passed_over(marked, tmp_path):
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked/unmarked.json").write_text(mini_record(commands(1)))
    (tmp_path / "out/more").symlink_to(tmp_path / "linked")
    (tmp_path / "out/preds.json").write_text("{}")
    code, report = verify("out")
    assert (code, [one["path"] for one in report["trajectories"] if one["alarms"]]) == (
        1,
        ["out/more/unmarked.json"],
    )
    marked[0].write_text("damaged\n" + marked[0].read_text())
    with pytest.raises(FirsthandError, match=marked[0].name):
        verify("out")


def test_a_simulation_overwrites_neither_its_key_nor_a_record(marked, tmp_path):
    for source in (tmp_path / "key", tmp_path / "records/3.traj.json"):
        marked[0].unlink()
        marked[0].hardlink_to(source)
        before = source.read_text()
        done = mark("simulate", "records", "--key", "key", "--owner", 1, "--out", "out")
        assert (done.exit_code, source.read_text()) == (2, before) and "would overwrite" in done.output
