"""The folder of a run that opened in the spool: its signed manifest, its writers' spools, and its closing.

The process that is running or delivering it holds a lock on the folder. The manifest is removed once the
ledger has it, and the folder once it is empty.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

from firsthand_ledger.files import private_folder, sync_folder, try_lock, write_private
from firsthand_proto.statements import Signed

REFUSED = "refused"

_WAITING = "waiting"
_OPENING = "opening"


class WaitingRun:
    """It is named TIME-RUN, so that runs are delivered in the order of their opening."""

    def __init__(self, folder: Path, lock: int) -> None:
        self.folder, self.run = folder, folder.name.rpartition("-")[2]
        self._lock: int | None = lock

    @classmethod
    def create(cls, spool: Path, opened_us: int, manifest: Signed) -> Self:
        """Makes and locks the folder. It is durable on return."""
        name = f"{opened_us:020}-{manifest.digest.hex()}"
        draft = private_folder(spool / _WAITING / f".{name}")  # or another command could take it first
        lock = os.open(draft, os.O_RDONLY)
        try_lock(lock)
        write_private(draft / _OPENING, manifest.encode())
        folder = draft.rename(draft.with_name(name))
        sync_folder(folder.parent)
        return cls(folder, lock)

    @property
    def opening(self) -> Path:
        """The file of the signed manifest, which exists until the ledger has taken it."""
        return self.folder / _OPENING

    def set_aside(self) -> None:
        """Moves it among the refused."""
        refused = private_folder(self.folder.parents[1] / REFUSED)
        self.folder = self.folder.rename(refused / self.folder.name)

    def explain(self, refusal: Exception) -> str:
        """Why a run that was set aside is not in the ledger, and where it is."""
        return (
            f"run {self.run[:12]} is not in the ledger, because {refusal}. It opened before the ledger could be "
            "asked, and by then one of its writers was revoked, or had a new key or token. "
            f"All of it is kept in {self.folder}, and is offered again until you move that folder away."
        )

    def release(self) -> None:
        """Lets other commands have it."""
        if self._lock is not None:
            with suppress(OSError):  # it still holds something
                self.folder.rmdir()
            os.close(self._lock)
            self._lock = None


def waiting_runs(spool: Path) -> Iterator[WaitingRun]:
    """Each one that no process holds, the refused too, oldest first. It is locked while it is being yielded."""
    folders = [folder for place in (_WAITING, REFUSED) for folder in spool.glob(f"{place}/[0-9]*-*/")]
    for folder in sorted(folders, key=lambda folder: folder.name):
        try:
            lock = os.open(folder, os.O_RDONLY)
        except FileNotFoundError:
            continue
        if not (try_lock(lock) and folder.is_dir()):
            os.close(lock)
            continue
        waiting = WaitingRun(folder, lock)
        try:
            yield waiting
        finally:
            waiting.release()
