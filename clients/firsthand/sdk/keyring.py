"""Chooses which of this host's credentials speaks for each standing."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import grpc

from firsthand.sdk.channel import Servers, StatusError
from firsthand_ledger.credentials import Credential, saved_credentials
from firsthand_proto.errors import FirsthandError
from firsthand_proto.events import Standing
from firsthand_proto.v1.ledger_pb2 import GetWriterRequest


@dataclass
class Identity:
    """A credential that the ledger has accepted."""

    credential: Credential
    path: Path
    max_event_bytes: int

    def reload(self) -> bool:
        """Takes up a token that was rotated meanwhile. Says whether there was one."""
        try:
            before, saved = self.credential, Credential.load(self.path)
        except (OSError, FirsthandError):
            return False
        if (saved.ledger, saved.name) == (before.ledger, before.name):
            self.credential = saved
        return self.credential.token != before.token


class Keyring:
    def __init__(self, place: Path, servers: Servers) -> None:
        self._place, self._servers = place, servers
        self._accepted: dict[Path, Identity] = {}

    @cached_property
    def saved(self) -> dict[Path, Credential]:
        return saved_credentials(self._place)

    def of_standing(self, standing: Standing) -> Identity:
        files = [file for file, credential in self.saved.items() if credential.standing is standing]
        return self._first(
            files,
            f"{self._place} holds no credential of {standing} standing. "
            f"The ledger's administrator makes one with `firsthand writers add NAME --standing {standing}`.",
        )

    def named(self, name: str) -> Identity:
        files = [file for file, credential in self.saved.items() if credential.name == name]
        return self._first(files, f"{self._place} holds no credential for {name}")

    def widest(self) -> Identity:
        """An auditor if there is one, since it sees every run."""
        auditors = [
            file for file, credential in self.saved.items() if credential.standing is Standing.AUDITOR
        ]
        return self._first(
            auditors or list(self.saved),
            f"{self._place} holds no credential. The ledger's administrator makes one with `firsthand writers add`.",
        )

    def check(self) -> None:
        """Raises unless the ledger accepts a credential of each standing that this host has one for."""
        for standing in dict.fromkeys(credential.standing for credential in self.saved.values()):
            self.of_standing(standing)

    @property
    def accepted(self) -> dict[str, int]:
        """The writers that the ledger has accepted so far, each with its largest event."""
        return {identity.credential.name: identity.max_event_bytes for identity in self._accepted.values()}

    def _first(self, files: list[Path], if_none: str) -> Identity:
        """Signing writers come first, then one that is named for its standing. Revoked ones are passed over."""
        failure = FirsthandError(if_none)
        for file in sorted(
            files, key=lambda f: (not self.saved[f].key, self.saved[f].name != self.saved[f].standing)
        ):
            try:
                if file not in self._accepted:
                    writer = self._servers.call("GetWriter", GetWriterRequest(), self.saved[file].token)
                    self._accepted[file] = Identity(self.saved[file], file, writer.max_event_bytes)
                return self._accepted[file]
            except StatusError as error:
                if error.code is not grpc.StatusCode.UNAUTHENTICATED:
                    raise
                failure = FirsthandError(f"{error} ({file})")
        raise failure
