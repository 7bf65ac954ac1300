"""A disk that loses power. It keeps no more than POSIX promises, which is less than ext4 keeps.

A file keeps the bytes that it had at its last fsync, and a folder the names that it had at its own. A process
that runs as `python -m benchmarks.faults.power PLATTER MODULE ...` copies both to PLATTER at each fsync.
"""

import json
import os
import runpy
import shutil
import stat
import sys
import threading
from pathlib import Path

_PAGE = 4096


class Platter:
    """What has reached the disk, by inode. tmpfs does not give out an inode's number twice."""

    def __init__(self, folder):
        self.folder, self._lock = folder, threading.Lock()

    def keep(self, path):
        """What an fsync of this file or folder does."""
        with self._lock:
            status, draft = path.stat(), self.folder / "draft"
            draft.write_bytes(_listing(path) if stat.S_ISDIR(status.st_mode) else path.read_bytes())
            draft.replace(self.folder / str(status.st_ino))

    def keep_all(self, root):
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        for path in (root, *root.rglob("*")):
            self.keep(path)

    def cut(self, root, rng):
        """Leaves in `root` what outlasts the cut. Half the time some unsynced pages had been written too."""
        is_torn = rng.random() < 0.5
        cached = {path.stat().st_ino: path.read_bytes() for path in root.rglob("*") if path.is_file()}
        survivors = list(self._below(root, root.stat().st_ino))
        shutil.rmtree(root)
        root.mkdir(mode=0o700)
        for path, inode, is_folder in survivors:
            if is_folder:
                path.mkdir(mode=0o700)
                continue
            synced = self._read(inode)
            path.touch(mode=0o600)
            path.write_bytes(_torn(synced, cached.get(inode, synced), rng) if is_torn else synced)
        self.keep_all(root)

    def _below(self, folder, inode):
        for name, child, is_folder in json.loads(self._read(inode) or "[]"):
            yield folder / name, child, is_folder
            if is_folder:
                yield from self._below(folder / name, child)

    def _read(self, inode):
        kept = self.folder / str(inode)
        return kept.read_bytes() if kept.exists() else b""


def _listing(folder):
    with os.scandir(folder) as entries:
        return json.dumps([(entry.name, entry.inode(), entry.is_dir()) for entry in entries]).encode()


def _torn(synced, cached, rng):
    """Each page is the old one or the new, and so is the length."""
    size = rng.choice([len(synced), len(cached)])
    versions = [content[:size].ljust(size, b"\0") for content in (synced, cached)]
    return b"".join(rng.choice(versions)[start : start + _PAGE] for start in range(0, size, _PAGE))


def main():
    platter, module = Platter(Path(sys.argv[1])), sys.argv[2]
    os.fsync = os.fdatasync = lambda descriptor: platter.keep(Path(f"/proc/self/fd/{descriptor}"))
    del sys.argv[1:3]
    runpy.run_module(module, run_name="__main__")


if __name__ == "__main__":
    main()
