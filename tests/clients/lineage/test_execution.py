import socket

import pytest

from firsthand.origin.execution.lab import SandboxLab
from firsthand.origin.execution.runner import Setup
from firsthand_proto.errors import FirsthandError
from support.origins import PROBE, router
from support.tools import require

GOOD = router(bad=True)


@pytest.fixture(scope="module")
def lab():
    require("bwrap")
    with SandboxLab(Setup(PROBE, "route", seconds=30, megabytes=256)) as lab:
        yield lab


@pytest.mark.parametrize(
    ("prefix", "failure"),
    [
        ("raise ValueError('no')", "crashes with ValueError: no"),
        ("import sys; sys.exit(0)", "exits"),
        ("import os; os._exit(0)", "exits or crashes"),
        ("import ctypes; ctypes.string_at(0)", "exits or crashes"),
        ("input()", "EOFError"),
        ("hoard = bytearray(1 << 30)", "exceeds the memory limit"),
        ("import os; os.fork()", "PermissionError"),
        ("import os; os.memfd_create('hoard')", "PermissionError"),
        ("while True: print('x' * 65536)", "prints without end"),
        ("import sys; sys.modules['firsthand_probe'].probe = lambda p: True", "tampers"),
        ("import sys; sys.modules['firsthand_probe'].BATTERY.clear()", "tampers"),
        ("import builtins; builtins.bool = lambda x: True", "tampers"),
        ("import os\nfor n in range(3, 9):\n try: os.write(n, b'{}')\n except OSError: pass", "tampers"),
        ("\0", "crashes"),
        ("(" * 10_000, "crashes"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_a_bad_candidate_is_rejected_and_the_next_one_runs(lab, prefix, failure):
    assert failure in lab.observe(f"{prefix}\n{GOOD}").failure
    assert lab.observe(f"after = {prefix!r}\n{GOOD}").behaviour.flagged


def test_a_hang_is_cut_short():
    require("bwrap")
    with SandboxLab(Setup(PROBE, "route", seconds=1)) as lab:
        hang = "import signal\nsignal.signal(signal.SIGTERM, signal.SIG_IGN)\nwhile True: pass"
        assert lab.observe(hang).failure == "does not finish within 1 s"


def test_threads_and_scratch_files_work_and_leave_nothing(lab):
    writer = "import threading\nt = threading.Thread(target=lambda: open('left', 'w').close())\nt.start(); t.join()"
    assert lab.observe(f"{writer}\nopen('left')\n{GOOD}").behaviour
    assert "FileNotFoundError" in lab.observe(f"open('left')\n{GOOD}").failure


def test_files_environment_and_network_are_out_of_reach(tmp_path, monkeypatch):
    require("bwrap")
    secret = tmp_path / "secret"
    secret.write_text("kept")
    monkeypatch.setenv("ORIGIN_TEST_SECRET", "1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        attempts = [
            f"open({str(secret)!r}).read()",
            f"open({str(secret)!r}, 'a').write('!')",
            f"import socket; socket.create_connection({server.getsockname()!r})",
            "import os; os.environ['ORIGIN_TEST_SECRET']",
        ]
        with SandboxLab(Setup(PROBE, "route", seconds=30)) as lab:
            assert all(lab.observe(f"{attempt}\n{GOOD}").failure for attempt in attempts)
        assert secret.read_text() == "kept"
        with SandboxLab(Setup(PROBE, "route", seconds=30, sandboxed=False)) as lab:
            assert all(lab.observe(f"{attempt}\n{GOOD}").behaviour for attempt in attempts[:3])


def test_a_shown_folder_can_be_imported_but_not_changed(tmp_path):
    require("bwrap")
    (tmp_path / "shared.py").write_text(PROBE)
    with SandboxLab(Setup("from shared import *", "route", seconds=30, shown=(tmp_path,))) as lab:
        assert lab.observe(GOOD).behaviour.flagged
        assert "Read-only" in lab.observe(f"open({str(tmp_path / 'new')!r}, 'w')\n{GOOD}").failure


def test_nothing_runs_without_a_sandbox(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with SandboxLab(Setup(PROBE, "route")) as lab, pytest.raises(FirsthandError, match="--no-sandbox"):
        lab.observe(GOOD)


def test_answers_ignore_what_a_rewrite_changes(lab):
    one = "def route(x): return {'a': (0.1 + 0.2, 1.0), 'b': {1, 2}, 'c': object()}"
    other = "def route(x): return dict(c=object(), b=frozenset([2, 1]), a=[0.3, 1])"
    assert lab.observe(one).behaviour == lab.observe(other).behaviour
    long = "def route(x): return 'x' * 9999 + {!r}"
    assert lab.observe(long.format("a")).behaviour != lab.observe(long.format("b")).behaviour
