"""The connection that all of a process's runs share."""

import atexit
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from firsthand.home import Home
from firsthand.sdk.choosing import choose_server, named_server
from firsthand_proto.errors import FirsthandError
from firsthand_proto.events import Event

if TYPE_CHECKING:
    from firsthand.sdk.ledger import Ledger


@dataclass
class _Shared:
    ledger: "Ledger | None" = None
    holders: int = 0


_shared: dict[object, _Shared] = {}
_sharing = threading.Lock()


class Client:
    """Holds the connection open. Without one, it lasts only as long as some run is open."""

    def __init__(self, server: str | None = None) -> None:
        self._server, self._home, self._process = named_server(server), Home.find(), os.getpid()
        self._key = (self._process, self._server, self._home)
        is_shared = bool(choose_server(self._server, self._home, create=True))
        with _sharing:
            self._shared = _shared.setdefault(self._key, _Shared())
            if is_shared or self._home.has_embedded:  # or the first run makes it
                self._connect(create=False)
            self._shared.holders += 1
        self._closed = False
        atexit.register(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def read(self, run: str) -> Iterator[Event]:
        """The events of a run (an id, a name or "last"), chain by chain, as stored. It verifies nothing."""
        for chain in self._ledger(create=False).evidence(run).chains.values():
            yield from chain

    def close(self) -> None:
        if os.getpid() != self._process:
            return
        with _sharing:
            if self._closed:
                return
            self._closed = True
            atexit.unregister(self.close)
            self._shared.holders -= 1
            if not self._shared.holders and (ledger := _shared.pop(self._key).ledger):
                ledger.close()

    def _ledger(self, *, create: bool) -> "Ledger":
        with _sharing:
            if self._closed:
                raise FirsthandError("the client is closed")
            return self._connect(create=create)

    def _connect(self, *, create: bool) -> "Ledger":
        from firsthand.sdk.ledger import connect  # an agent under `firsthand run` never needs gRPC

        if self._shared.ledger is None:
            self._shared.ledger = connect(self._server, self._home, create=create)
        return self._shared.ledger


def connect(server: str | None = None) -> Client:
    """Connects to `server`, else to FIRSTHAND_SERVER, else to the embedded ledger."""
    return Client(server)
