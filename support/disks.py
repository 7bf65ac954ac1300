"""Looks for text in real files, and makes small file systems to fill."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress

from support.tools import missing

MIB = 1 << 20


def new_secret():
    return os.urandom(16).hex().encode()


def files_holding(text, folder):
    found = []
    for parent, _, names in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            with suppress(FileNotFoundError):
                if os.path.isfile(path):
                    with open(path, "rb") as file:
                        found += [os.path.relpath(path, folder)] if text in file.read() else []
    return found


@contextmanager
def small_disk(folder, size):
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={size},mode=700", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        missing("the right to mount a tmpfs")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def leave_free(folder, size):
    """Fills the disk with a file until just that much is free."""
    with (folder / "ballast").open("wb") as ballast:
        os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(folder).free - size)
