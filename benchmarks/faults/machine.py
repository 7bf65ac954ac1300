"""Namespaces, disks, clocks and processes. Every fault stays inside what the suite itself made."""

import glob
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from support.tools import loopback_only


def isolated(argv):
    """Its own mounts, processes and network, so nothing outlives it. The shell reaps orphans."""
    root = [] if os.geteuid() == 0 else ["--map-root-user"]
    inside = 'mount -t tmpfs tmpfs /dev/shm && "$@"; exit $?'
    namespaces = ["unshare", *root, "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    return loopback_only([*namespaces, "sh", "-c", inside, "sh", *argv])


def kill_tree(pid):
    """SIGKILL for a process and all below it, as a machine's death would be."""
    with suppress(ProcessLookupError, FileNotFoundError):
        os.kill(pid, signal.SIGSTOP)
        children = [int(child) for task in Path(f"/proc/{pid}/task").iterdir() for child in _children(task)]
        for child in children:
            kill_tree(child)
        os.kill(pid, signal.SIGKILL)


def _children(task):
    try:
        return (task / "children").read_text().split()
    except OSError:
        return []


class Disk:
    """A small tmpfs."""

    def __init__(self, path, megabytes):
        self.path = path
        path.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", path], check=True)

    @contextmanager
    def full(self):
        ballast = self.path / "ballast"
        with ballast.open("wb", buffering=0) as file:
            for step in (1 << 24, 1 << 18, 1 << 12):
                with suppress(OSError):
                    while True:
                        os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, step)
        assert os.statvfs(self.path).f_bavail < 256, "the disk did not fill"
        try:
            yield
        finally:
            ballast.unlink()


class Clock:
    """The wall clock of the processes that are started with its environment, through libfaketime."""

    def __init__(self, file):
        self._file = file
        self.set(0)
        libraries = glob.glob("/usr/lib*/**/faketime/libfaketimeMT.so.1") + glob.glob(
            "/usr/lib*/faketime/*MT.so.1"
        )
        if not libraries:
            raise SystemExit("libfaketime is missing; install it (apt install faketime)")
        self.environment = {
            "LD_PRELOAD": libraries[0],
            "FAKETIME_TIMESTAMP_FILE": str(file),
            "PYTHONPATH": os.pathsep.join([str(Path(__file__).with_name("faketime")), *sys.path]),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }

    def set(self, seconds):
        draft = self._file.with_suffix(".draft")
        draft.write_text(f"{seconds:+}\n")
        draft.replace(self._file)


class Process:
    def __init__(self, argv, environment, log):
        self._argv, self._environment, self.log = list(map(str, argv)), environment, log
        self.start()

    def start(self):
        with self.log.open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.popen = subprocess.Popen(self._argv, env=self._environment, **streams)

    def kill(self):
        kill_tree(self.popen.pid)
        self.popen.wait()

    def stop(self):
        self.popen.terminate()
        return self.popen.wait(120)

    def check_alive(self):
        if self.popen.poll() is not None:
            raise AssertionError(
                f"{self.log.stem} exited {self.popen.returncode}: {self.log.read_text()[-1500:]}"
            )
