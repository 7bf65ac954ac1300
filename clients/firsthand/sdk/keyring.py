"""Chooses which of this host's credentials speaks for each standing."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import grpc

from firsthand.sdk.channel import Servers, StatusError
from firsthand_ledger.credentials import Credential, saved_credentials
from firsthand_proto.errors import FirsthandError, RefusedError
from firsthand_proto.events import MAX_PAYLOAD_BYTES, Standing
from firsthand_proto.v1.ledger_pb2 import GetWriterRequest

_ADVICE = "The ledger's administrator makes one with"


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
        self._refused: set[str] = set()

    @cached_property
    def saved(self) -> dict[Path, Credential]:
        return saved_credentials(self._place)

    def of_standing(self, standing: Standing) -> Identity:
        return self._first(self._files_of(standing))

    def presumed(self, standing: Standing, known: Mapping[str, int]) -> Identity:
        """Without asking the ledger: a writer that it is `known` to have accepted, else the likeliest."""
        files = self._files_of(standing)
        file = next((file for file in files if self.saved[file].name in known), files[0])
        return Identity(self.saved[file], file, known.get(self.saved[file].name, MAX_PAYLOAD_BYTES))

    def named(self, name: str) -> Identity:
        files = [file for file, credential in self.saved.items() if credential.name == name]
        return self._first(self._in_order(files, f"{self._place} holds no credential for {name}"))

    def widest(self) -> Identity:
        """An auditor if there is one, else the harness's writer, which each of a host's runs names."""
        held = {credential.standing for credential in self.saved.values()}
        for standing in (Standing.AUDITOR, Standing.HARNESS, Standing.MODEL, Standing.ENVIRONMENT):
            if standing in held:
                return self.of_standing(standing)
        raise FirsthandError(f"{self._place} holds no credential. {_ADVICE} `firsthand writers add`.")

    def holds(self, name: str) -> bool:
        """Whether one of this host's credentials is that writer's."""
        return any(credential.name == name for credential in self.saved.values())

    def reader_of(self, writer: str) -> Identity:
        """Only an auditor reads every chain, so a host reads each with that chain's own credential."""
        widest = self.widest()
        if widest.credential.standing is Standing.AUDITOR or not self.holds(writer):
            return widest
        return self.named(writer)

    def check(self) -> None:
        """Raises unless the ledger accepts a credential of each standing that this host has one for."""
        for standing in dict.fromkeys(credential.standing for credential in self.saved.values()):
            self.of_standing(standing)

    def updated(self, known: Mapping[str, int]) -> dict[str, int]:
        """Accepted writers with their largest events: those `known`, corrected by what the ledger has said."""
        still = {name: size for name, size in known.items() if name not in self._refused}
        return still | {each.credential.name: each.max_event_bytes for each in list(self._accepted.values())}

    def _files_of(self, standing: Standing) -> list[Path]:
        files = [file for file, credential in self.saved.items() if credential.standing is standing]
        if_none = (
            f"{self._place} holds no credential of {standing} standing. "
            f"{_ADVICE} `firsthand writers add NAME --standing {standing}`."
        )
        return self._in_order(files, if_none)

    def _in_order(self, files: list[Path], if_none: str) -> list[Path]:
        if not files:
            raise FirsthandError(if_none)
        return sorted(files, key=lambda file: _rank(self.saved[file]))

    def _first(self, files: list[Path]) -> Identity:
        """Revoked ones are passed over."""
        for file in files:
            try:
                if file not in self._accepted:
                    writer = self._servers.call("GetWriter", GetWriterRequest(), self.saved[file].token)
                    self._accepted[file] = Identity(self.saved[file], file, writer.max_event_bytes)
                return self._accepted[file]
            except StatusError as error:
                if error.code is not grpc.StatusCode.UNAUTHENTICATED:
                    raise
                self._refused.add(self.saved[file].name)
                failure = RefusedError(f"{error} ({file})")
        raise failure


def _rank(credential: Credential) -> tuple[bool, ...]:
    """Signing writers come first, then an auditor of every team, then one that is named for its standing."""
    is_team_auditor = credential.standing is Standing.AUDITOR and bool(credential.team)
    return not credential.key, is_team_auditor, credential.name != credential.standing
