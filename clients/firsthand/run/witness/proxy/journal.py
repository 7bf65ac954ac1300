"""The model chain, as the proxy writes it."""

import time
from collections.abc import Mapping
from typing import Protocol

from firsthand.run.witness.proxy.messages import Refusal
from firsthand_proto.errors import FirsthandError
from firsthand_proto.payloads import BodyWriter, to_json
from firsthand_reconciler.wire.headers import VERSION


class Chain(Protocol):
    """What the proxy needs of a writer's chain."""

    def append(self, kind: str, payload: bytes) -> int:
        """Returns the event's sequence number."""

    async def aflush(self) -> None:
        """Returns once all that was appended is durable."""


class Unrecorded(Refusal):
    """The chain cannot be written."""

    def __init__(self, cause: Exception) -> None:
        super().__init__(503, f"traffic is refused while it cannot be recorded: {cause}")


class Journal:
    """Any failure to write the chain becomes a refusal of the traffic."""

    def __init__(self, chain: Chain, bodies: BodyWriter | None = None) -> None:
        self._chain = chain
        self._bodies = bodies or BodyWriter(chain)

    def body(self, kind: str, header: Mapping[str, object], body: bytes, series: str | None = None) -> int:
        """Appends an envelope."""
        timed = {**header, "monotonic_us": time.monotonic_ns() // 1000}
        try:
            return self._bodies.append(kind, timed, body, series=series)
        except (FirsthandError, OSError) as error:
            raise Unrecorded(error) from error

    def note(self, kind: str, **fields: object) -> int:
        """Appends an event that is plain JSON."""
        try:
            return self._chain.append(kind, to_json({"version": VERSION, **fields}))
        except (FirsthandError, OSError) as error:
            raise Unrecorded(error) from error

    async def durable(self) -> None:
        """Returns once all that was appended is in the ledger or the flushed spool."""
        try:
            await self._chain.aflush()
        except (FirsthandError, OSError) as error:
            raise Unrecorded(error) from error
