"""The connection that all of a process's runs share."""

import atexit
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from firsthand.home import Home
from firsthand_proto.events import Event

if TYPE_CHECKING:
    from firsthand.sdk.ledger import Ledger


@dataclass
class _Shared:
    ledger: "Ledger"
    holders: int = 0


_shared: dict[object, _Shared] = {}
_sharing = threading.Lock()


class Client:
    """Holds the connection open. Without one, it lasts only as long as some run is open."""

    def __init__(self, server: str | None = None) -> None:
        from firsthand.sdk.ledger import connect  # an agent under `firsthand run` never needs gRPC

        home, self._process = Home.find(), os.getpid()
        self._key = (self._process, server or os.environ.get("FIRSTHAND_SERVER"), home)
        with _sharing:
            if self._key not in _shared:
                _shared[self._key] = _Shared(connect(server, home))
            _shared[self._key].holders += 1
            self._ledger = _shared[self._key].ledger
        self._closed = False
        atexit.register(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def read(self, run: str) -> Iterator[Event]:
        """The events of a run (an id, a name or "last"), chain by chain, as stored. It verifies nothing."""
        for chain in self._ledger.evidence(run).chains.values():
            yield from chain

    def close(self) -> None:
        if os.getpid() != self._process:
            return
        with _sharing:
            if self._closed:
                return
            self._closed = True
            atexit.unregister(self.close)
            _shared[self._key].holders -= 1
            if not _shared[self._key].holders:
                _shared.pop(self._key).ledger.close()


def connect(server: str | None = None) -> Client:
    """Connects to `server`, else to FIRSTHAND_SERVER, else to the embedded ledger."""
    return Client(server)
