"""Firsthand's filter must let the witness see all that strace's own does, which stands in where it cannot."""

import ctypes
import os
import platform
import shutil
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firsthand.run.sandbox import support, tracer
from support.tools import require
from support.witnessed import Witnessed

CHANGING = ["O_WRONLY", "O_RDWR", "O_CREAT", "O_TRUNC"]
OTHERS = ["O_APPEND", "O_CLOEXEC", "O_NOFOLLOW", "O_NONBLOCK", "O_NOCTTY", "O_SYNC"]
EVERY_KIND_OF_CHANGE = """
import ctypes, os, struct, subprocess
libc = ctypes.CDLL(None)
os.mkdir("sub")
folder, anchor = os.open("sub", os.O_DIRECTORY), os.open("sub", os.O_PATH)
libc.creat(b"created", 0o600)
os.open("emptied", os.O_RDONLY | os.O_TRUNC)
os.open("relative", os.O_CREAT, dir_fd=folder)
libc.syscall(437, -100, b"by-openat2", struct.pack("QQQ", os.O_CREAT, 0o600, 0), 24)
os.truncate("shortened", 1)
os.link("created", "linked")
os.link("created", "linked", dst_dir_fd=folder)
os.symlink("created", "pointer")
os.symlink("created", "pointer", dir_fd=folder)
os.rename("linked", "renamed")
os.rename("linked", "renamed", src_dir_fd=folder, dst_dir_fd=folder)
os.unlink("relative", dir_fd=folder)
os.unlink(f"/proc/self/fd/{anchor}/pointer")
os.fchdir(folder)
subprocess.run(["rm", "renamed"], check=True)
os.rmdir("../sub", dir_fd=folder)
"""
# Makes a file through the 32-bit calling convention, in which open is number 5.
OLD_CONVENTION = r"""
static const char name[] = "by-int-0x80";
int main(void) {
    int result;
    __asm__ volatile("int $0x80" : "=a"(result) : "a"(5), "b"(name), "c"(0101), "d"(0600) : "memory");
    return result < 0;
}
"""


@pytest.fixture
def first_choice():
    """Forgets which way of tracing was found to work."""
    support._first_that_works.cache_clear()
    yield
    support._first_that_works.cache_clear()


def witnessed_changes(workspace):
    workspace.mkdir()
    for name in ("emptied", "shortened"):
        (workspace / name).write_text("text")
    run = Witnessed(workspace).start(sys.executable, "-c", EVERY_KIND_OF_CHANGE)
    assert run.status == 0 and not run.units("gap")
    kinds = ("exec", "file_write", "file_rename", "file_delete")
    return sorted((kind, unit["text"]) for kind in kinds for unit in run.units(kind))


def test_without_libseccomp_the_same_is_witnessed(workspace, monkeypatch, first_choice):
    assert support.working_tracer(sandboxed=True).rules
    with_ours = witnessed_changes(workspace / "ours")

    def absent(name):
        raise OSError(f"{name}: cannot open shared object file")

    monkeypatch.setattr(ctypes, "CDLL", absent)
    monkeypatch.setattr(tracer, "trace_filter", tracer.trace_filter.__wrapped__)
    support._first_that_works.cache_clear()
    assert support.working_tracer(sandboxed=True).rules is None
    assert witnessed_changes(workspace / "straces") == with_ours
    assert len(with_ours) >= 16


def test_a_strace_that_ignores_our_filter_is_given_its_own(workspace, tmp_path, monkeypatch):
    (tmp_path / "strace").write_text(
        '#!/bin/bash\ncase " $* " in *" -p "*) set -- "${@/--seccomp-bpf/-f}"; shift;; esac\n'
        f'exec {shutil.which("strace")} "$@"\n'
    )
    (tmp_path / "strace").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert support.working_tracer(sandboxed=True).rules is None
    assert [unit["path"] for unit in Witnessed(workspace).shell(": > made").units("file_write")] == ["made"]


def test_a_command_never_runs_if_strace_does_not_attach(workspace, tmp_path):
    (tmp_path / "strace").write_text(
        '#!/bin/sh\nwhile [ "$1" != -p ]; do shift; done; child=$2; shift 3; "$@"\n'
        'while [ -e "/proc/$child/exe" ]; do sleep 0.05; done\n'
    )
    (tmp_path / "strace").chmod(0o755)
    command = tracer.Tracer(str(tmp_path / "strace"), rules=tracer.trace_filter()).command(os.devnull)
    done = subprocess.run([*command, "/bin/echo", "ran"], capture_output=True, text=True, timeout=20)
    assert done.stdout == "" and "Function not implemented" in done.stderr


def test_an_open_is_witnessed_exactly_when_it_could_change_the_file(workspace):
    @settings(max_examples=5, deadline=None)
    @given(st.lists(st.sets(st.sampled_from(CHANGING + OTHERS), max_size=3), max_size=60))
    def check(drawn):
        opens = [*drawn, *({flag} for flag in CHANGING)]
        program = ["import os"]
        for number, flags in enumerate(opens):
            (workspace / str(number)).touch()
            program.append(f"os.open('{number}', {sum(getattr(os, flag) for flag in flags)})")
        run = Witnessed(workspace).start(sys.executable, "-c", "\n".join(program))
        seen = {int(unit["path"]) for unit in run.units("file_write")}
        assert seen == {number for number, flags in enumerate(opens) if flags & set(CHANGING)}

    check()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the convention is x86's")
def test_a_call_in_another_convention_is_witnessed(workspace, tmp_path):
    program = tmp_path / "old"
    subprocess.run(
        [require("cc"), "-no-pie", "-xc", "-", "-o", program], input=OLD_CONVENTION.encode(), check=True
    )
    if subprocess.run([program], cwd=tmp_path).returncode:
        pytest.skip("this kernel runs no 32-bit code")
    assert [unit["path"] for unit in Witnessed(workspace).start(program).units("file_write")] == [
        "by-int-0x80"
    ]
