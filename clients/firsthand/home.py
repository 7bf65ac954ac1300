"""Where Firsthand keeps its state on this machine."""

import json
import os
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Self

from firsthand_ledger.files import private_folder, socket_folder


@dataclass(frozen=True)
class Home:
    root: Path
    chosen_credentials: Path | None = None

    @classmethod
    def find(cls) -> Self:
        root, credentials = (os.environ.get(name) for name in ("FIRSTHAND_HOME", "FIRSTHAND_CREDENTIALS"))
        if not root:
            from platformdirs import user_data_dir

            root = user_data_dir("firsthand")
        return cls(_absolute(root), _absolute(credentials) if credentials else None)

    def folder(self, name: str) -> Path:
        """Made on first use, and open to its owner only."""
        return private_folder(self.root / name)

    @property
    def credentials(self) -> Path:
        """The folder of this host's credentials for a shared server."""
        return self.chosen_credentials or self.root / "credentials"

    @property
    def embedded(self) -> Path:
        """The embedded ledger: its cluster, keys and credentials."""
        return self.root / "embedded"

    @property
    def embedded_credentials(self) -> Path:
        return self.embedded / "credentials"

    @property
    def has_embedded(self) -> bool:
        """Whether an embedded ledger was made here, even if part of it is gone."""
        return any(os.path.exists(self.embedded / name) for name in ("identity.json", "cluster"))

    def embedded_origin(self) -> str | None:
        """The embedded ledger's name, if there is one and it can be read."""
        try:
            return str(json.loads((self.embedded / "identity.json").read_bytes())["origin"])
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def known(self, origin: str) -> Path:
        """The file of what this host last learnt from a ledger."""
        return self.root / "known" / f"{_folder_name(origin)}.json"

    @property
    def all_receipts(self) -> Path:
        """Holds a folder for each ledger."""
        return self.root / "receipts"

    def receipts(self, origin: str) -> Path:
        """One ledger's receipts, each an encoded `Signed` named RUN.receipt."""
        return self.all_receipts / _folder_name(origin)

    def spool(self, origin: str) -> Path:
        return self.root / "spool" / _folder_name(origin)

    def private_paths(self) -> list[Path]:
        """Everything that a harness must not see. Some of these may not exist."""
        tls_key = os.environ.get("FIRSTHAND_TLS_KEY")
        paths = [
            self.root,
            self.credentials,
            socket_folder(self.embedded),
            *([Path(tls_key)] if tls_key else []),
        ]
        return [path.resolve() for path in paths]


def _absolute(path: str) -> Path:
    return Path(path).expanduser().resolve()


def _folder_name(origin: str) -> str:
    """A server chooses its origin, so it cannot be used as a path."""
    return sha256(origin.encode()).hexdigest()[:16]
