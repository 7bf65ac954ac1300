"""Which process, if any, is the server of a data folder.

Its pid file outlives a crash or a reboot, and the id in it may be a stranger's by now. So an id counts
only while that process is `postgres` on this very folder.
"""

import os
import subprocess
from pathlib import Path


def postmaster_of(data: Path) -> int | None:
    """The id of the folder's running server. No other id may be signalled."""
    try:
        pid = int((data / "postmaster.pid").read_bytes().partition(b"\n")[0])
    except (FileNotFoundError, ValueError):
        return None
    return pid if pid > 0 and serves(pid, data) else None


def serves(pid: int, data: Path) -> bool:
    """Whether this process is `postgres -D DATA`. One that has exited is not, even before it is reaped."""
    program, _, rest = _command_line(pid).partition(" -D ")
    if Path(program).name != "postgres":
        return False
    started_on = rest.rpartition(" -k ")[0]
    # The first is for a folder that was moved while its server ran.
    return any(_same_folder(folder, data) for folder in (f"/proc/{pid}/cwd", started_on))


def _command_line(pid: int) -> str:
    if not os.path.exists("/proc/self/cmdline"):
        listing = subprocess.run(["ps", "-ww", "-o", "command=", "-p", str(pid)], capture_output=True)
        return os.fsdecode(listing.stdout)
    try:
        return os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes().replace(b"\0", b" "))
    except OSError:
        return ""


def _same_folder(one: str, other: Path) -> bool:
    try:
        return other.samefile(one)
    except OSError:
        return False
