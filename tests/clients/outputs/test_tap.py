"""The tap sees what commands print, and they cannot tell that it is there."""

import hashlib
import json
import os
import random
import signal
import subprocess
import sys
import threading

import pytest

from firsthand.run.sandbox.filters import call_number
from firsthand.run.witness.output.kept import END_BYTES
from firsthand_proto import environment as events
from firsthand_proto.output import UNTAPPED
from support import shell_agent
from support.printing import MODES, outputs, own_taps, results, tapped
from support.tools import PROJECT, wait_for
from support.witnessed import AS_ORDINARY_USER, Witnessed

KINDS = "for n in 1 2; do test -t $n; echo $?; stat -L -c %F /proc/$$/fd/$n; done"
CASES = [
    *({"command": KINDS, "way": way} for way in ("pipe", "apart", "file", "sockets", "terminal")),
    *(
        {"command": "echo a; echo b >&2; exit 3", "way": way}
        for way in ("pipe", "file", "sockets", "impatient")
    ),
    {"command": "echo a; echo b >&2", "way": "apart", "shape": "fields"},
    {"command": "echo lost; echo b > /dev/stderr", "way": "file"},
    {"command": "echo a; echo b > /dev/stderr", "way": "pipe"},
    {"command": "seq 9000", "way": "impatient"},
    {"command": "seq 200000", "way": "sockets"},
    {"command": "(sleep 0.1; echo late) & echo early"},
    {"command": "echo a; kill -TERM $$"},
    {"command": "yes", "way": "first_line"},
    {"command": "printf '\\0\\377\\r\\n'"},
    {"command": "echo direct", "way": "no_shell"},
    {"command": "echo moved", "way": "in_folder"},
]


def reasons(run):
    return [json.loads(event.payload)["reason"] for event in run.events if event.kind == UNTAPPED]


@pytest.mark.parametrize("mode", MODES)
def test_commands_print_and_end_as_they_do_without_it(workspace, mode):
    run = tapped(workspace, *CASES, mode=mode, together=5)
    assert results(workspace) == [shell_agent.execute(**case) for case in CASES]
    seen = outputs(run)
    assert [output.problem for output, _ in seen] == [
        "it printed to a terminal" if case.get("way") == "terminal" else None for case in CASES
    ]
    assert [data for _, data in seen[5:10]] == [b"a\nb\n"] * 5
    assert [stream.descriptors for stream in seen[9][0].streams] == [[1], [2]]
    assert (seen[14][1], seen[14][0].streams[0].at_exit) in ((b"early\nlate\n", 6), (b"early\nlate\n", 11))
    started = [
        events.decode(event.kind, event.payload)[1] for event in run.events if event.kind == "env.exec"
    ]
    first = {each.pid: each.argv for each in reversed(started)}
    assert all(
        case["command"] in " ".join(first[each.pid]) for case, (each, _) in zip(CASES, seen, strict=True)
    )
    assert not reasons(run)
    assert not run.units("gap")


@pytest.mark.parametrize("way", ["pipe", "file"])
def test_of_a_long_output_both_ends_and_a_digest_are_kept(workspace, way):
    data = random.Random(1).randbytes(3_000_001)
    (workspace / "big").write_bytes(data)
    [(output, kept)] = outputs(tapped(workspace, {"command": "cat big", "way": way}))
    assert (output.streams[0].size, output.streams[0].sha256) == (len(data), hashlib.sha256(data).hexdigest())
    assert kept == data[:END_BYTES] + data[-END_BYTES:]


def test_only_what_the_model_asked_for_is_kept(workspace):
    run = tapped(workspace, "echo env", "sh -c 'echo inner' > /dev/null", "echo inner", CHORE="env")
    assert [data for _, data in outputs(run)] == [b"env\n", b"", b"inner\n"]


def test_it_needs_no_root(workspace):
    code = (
        "from support.printing import *; import sys\n"
        "for mode in MODES:\n"
        "    calls = [{'command': 'echo hi', 'way': way} for way in ('pipe', 'file', 'sockets')]\n"
        "    print([data for _, data in outputs(tapped(sys.argv[1], *calls, mode=mode))])"
    )
    argv = [*AS_ORDINARY_USER, sys.executable, "-c", code, workspace]
    done = subprocess.run(argv, cwd=PROJECT, capture_output=True, text=True)
    assert done.stdout.splitlines() == [str([b"hi\n"] * 3)] * 2, done.stderr


def test_a_job_that_outlives_the_run_keeps_its_output_and_can_start_programs(workspace):
    os.mkfifo(workspace / "go")
    command = "(read x < go; /bin/echo late; echo $? > done) & echo early"
    run = tapped(workspace, {"command": command, "way": "file"}, mode=MODES[0])
    (workspace / "go").write_text("\n")
    wait_for(lambda: (workspace / "done").exists() and (workspace / "done").read_text() == "0\n")
    assert [data for _, data in outputs(run)] == [b"early\n"]


def test_the_run_goes_on_if_the_tap_is_killed(workspace):
    os.mkfifo(workspace / "go")
    earlier = set(own_taps())

    def kill_it():
        with open(workspace / "go", "w"):
            (tap,) = set(own_taps()) - earlier
            os.kill(tap, signal.SIGKILL)
            wait_for(lambda: tap not in own_taps())

    threading.Thread(target=kill_it, daemon=True).start()
    run = Witnessed(workspace, mode=MODES[1]).shell("read x < go; /bin/echo fine > after; exit 7")
    assert (run.status, (workspace / "after").read_text()) == (7, "fine\n")
    assert reasons(run) == ["the tap ended before the run did"]


def test_without_libseccomp_commands_run_untouched(workspace, monkeypatch):
    monkeypatch.setattr("firsthand.run.sandbox.supervisor.tap_filter", lambda: None)
    run = tapped(workspace, "echo hi")
    assert (results(workspace), outputs(run)) == ([shell_agent.execute("echo hi")], [])
    assert "libseccomp" in reasons(run)[0]


@pytest.mark.extended
def test_a_thousand_commands_with_jobs_and_signals_are_unharmed(workspace):
    commands = [
        "true & true & echo a; exit 3",
        "/bin/true & /bin/true & /bin/echo a > /dev/null; echo b >&2; wait; test -t 1",
        "trap 'echo caught' USR1; kill -USR1 $$; (exit 1) & seq 2000; exit 5",
        "sleep 9 & kill $!; wait $! 2> /dev/null; echo $?; kill -INT $$",
        "for n in 1 2 3; do : & done; seq 50 | tail -n 3 2>&1",
    ]
    ways = ("pipe", "apart", "file", "sockets", "impatient")
    cases = [{"command": command, "way": way, "limit": 100} for command in commands for way in ways]
    # Death by a signal cannot be held, so a harness that does not read on may miss the last lines.
    cases.remove({"command": commands[3], "way": "impatient", "limit": 100})
    run = tapped(workspace, *cases * 42, together=100)
    assert results(workspace) == [shell_agent.execute(**case) for case in cases] * 42
    assert [output.problem for output, _ in outputs(run)] == [None] * 1008


# Like dash with glibc 2.39: its handler restarts no call, and an exit that fails is not tried again.
SHELLS_THAT_EXIT_AMONG_JOBS = """
import ctypes, os, signal, sys
libc, exit_group = ctypes.CDLL(None), int(sys.argv[1])
for _ in range(100):
    if os.fork() == 0:
        libc.prctl(15, b"dash")
        signal.signal(signal.SIGCHLD, lambda *_: None)
        jobs = [os.fork() or os._exit(0) for _ in range(2)]
        os.waitpid(jobs[1], 0)
        libc.syscall(exit_group, 0)
        os._exit(1)
    assert os.wait()[1] == 0
"""


@pytest.mark.extended
def test_the_end_of_a_job_does_not_interrupt_its_shells_exit(workspace):
    argv = [sys.executable, "-IS", "-c", SHELLS_THAT_EXIT_AMONG_JOBS, call_number("exit_group")]
    assert Witnessed(workspace, mode=MODES[0]).start(*argv).status == 0
