"""Rewrites and seals, in real shells."""

import os
import subprocess

import pytest

from firsthand_reconciler.watermark.carriers import canonical, carrier, insert_carrier
from firsthand_reconciler.watermark.profile import Q6, Q12
from firsthand_reconciler.watermark.seals import Role, Seal

NAMES = [
    "a b.py",
    "it's.py",
    '"q".py',
    "$(touch hit).py",
    "`touch hit`;.py",
    "-rf.py",
    "北京 ✓.py",
    "*.py",
    "!\\.py",
]


def run(shell, text, folder):
    done = subprocess.run([shell, "-c", text], cwd=folder, capture_output=True, input=b"typed", timeout=30)
    return done.returncode, done.stdout, done.stderr


def state(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize("name", NAMES)
def test_a_rewrite_shows_the_same_and_changes_nothing(shell, name, tmp_path):
    (tmp_path / name).write_text("one\ntwo\n")
    before, quoted = state(tmp_path), "'" + name.replace("'", "'\\''") + "'"
    for form in (
        "cat -- {}",
        "cd . && grep absent -- {} || echo no",
        "set -e; ls -- {}",
        "cd gone && cat -- {}",
    ):
        text = form.format(quoted)
        action = canonical(text)
        assert action.site.path == name
        for subtype in Q6[action.kind]:
            marked = insert_carrier(text, action.site, subtype)
            assert canonical(marked).subtype == subtype
            assert run(shell, marked, tmp_path)[:2] == run(shell, text, tmp_path)[:2]
    assert state(tmp_path) == before


@pytest.mark.parametrize("subtype", [subtype for pair in Q6.values() for subtype in pair])
def test_a_carrier_really_reads_its_file_and_leaves_a_pipe_alone(subtype, tmp_path):
    (tmp_path / "it's.py").write_text("one\n")
    os.mkfifo(tmp_path / "pipe")
    _, shown, errors = run("sh", carrier(subtype, "it's.py").removesuffix(" >/dev/null 2>&1"), tmp_path)
    assert shown and not errors
    for path in ("pipe", "absent"):
        assert run("sh", carrier(subtype, path), tmp_path) == (0, b"", b"")


@pytest.mark.parametrize("subtype", Q12)
def test_every_seal_succeeds_in_an_empty_folder_and_is_of_its_subtype(subtype, tmp_path):
    command = Seal(Role.ORDINARY, 1, subtype, "0" * 16).command
    assert run("bash", f"set -eo pipefail; {command}", tmp_path)[::2] == (0, b"")
    assert canonical(command).subtype == subtype
    assert state(tmp_path) == {}
