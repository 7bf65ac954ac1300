"""The embedded ledger's cluster, shared by every command that is running."""

import fcntl
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from firsthand_ledger.cluster import Cluster
from firsthand_ledger.files import locked, private_folder, sync_folder, try_lock, write_private
from firsthand_proto.errors import FirsthandError

NAME = "firsthand"  # of the database and of its owner


class EmbeddedCluster:
    def __init__(self, state: Path) -> None:
        self._state = private_folder(state)
        self.cluster = Cluster(state)
        self._identity = state / "identity.json"
        self._owner_marker = state / "owner-is-set-up"
        self.upgrade_folder = state / "upgrade"
        self.replaced_data = self.upgrade_folder / "replaced"

    @property
    def database(self) -> str:
        """As the ledger's owner, which is no superuser and so is bound by the row policies."""
        return self.cluster.dsn(NAME, NAME)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keeps PostgreSQL running. The kernel drops a dead holder's lock, so no count can go stale."""
        with (self._state / "holders.lock").open("ab") as holders:
            try:
                with locked(self._state / "cluster.lock"):
                    fcntl.flock(holders, fcntl.LOCK_SH)
                    self.settle()
                    self._start()
                    if not self.is_set_up:
                        self._set_up()
                yield
            finally:
                with locked(self._state / "cluster.lock"):
                    try:
                        if try_lock(holders):  # or another command still needs it
                            self.cluster.stop()
                    finally:
                        fcntl.flock(holders, fcntl.LOCK_UN)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Keeps every other command waiting, and raises if one is using the ledger."""
        with locked(self._state / "cluster.lock"), (self._state / "holders.lock").open("ab") as holders:
            if not try_lock(holders):
                raise FirsthandError(
                    "another command is using the embedded ledger; try again when it has ended"
                )
            self.settle()
            yield

    def settle(self) -> None:
        """Finishes an upgrade that got as far as taking the old cluster away, and drops any other."""
        if not self.upgrade_folder.exists():
            return
        copy = Cluster(self.upgrade_folder)
        copy.stop()
        if self.replaced_data.exists() and not self.cluster.data.exists():
            copy.data.rename(self.cluster.data)
            sync_folder(self._state)
        # An interrupted `initdb` may still be writing there, and the next command then removes the rest.
        shutil.rmtree(self.upgrade_folder, ignore_errors=True)

    def restart_if_down(self) -> None:
        if not self.cluster.running():
            with locked(self._state / "cluster.lock"):
                self._start()

    @property
    def is_set_up(self) -> bool:
        """Whether starting PostgreSQL is all that is left to do."""
        return self._identity.exists() and self._owner_marker.exists()

    def _start(self) -> None:
        if self._identity.exists() and not self.cluster.data.exists():
            raise FirsthandError(
                f"its database, {self.cluster.data}, is gone, and receipts for its runs cannot be checked. "
                f"Restore it, or move {self._state} away to begin a new ledger."
            )
        self.cluster.start()

    def _set_up(self) -> None:
        from firsthand_ledger.embedded.setting_up import set_up_ledger, set_up_owner

        set_up_owner(self.cluster.dsn(), NAME)
        if not self._identity.exists():
            write_private(self._identity, set_up_ledger(self.database, self._state))
        write_private(self._owner_marker, b"")
