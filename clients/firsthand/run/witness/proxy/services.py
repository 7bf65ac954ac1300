"""Calls for logins, settings and telemetry. Only their method, path, status and sizes are recorded."""

import re
from collections.abc import Mapping

from firsthand.run.witness.proxy.journal import Journal
from firsthand.run.witness.proxy.recording import MAX_PART_BYTES, Asked, decoded
from firsthand.run.witness.proxy.routes import WitnessedHost
from firsthand.run.witness.proxy.tokens import Tokens
from firsthand_reconciler.wire import headers as wire
from firsthand_reconciler.wire.exchange import holds_a_prompt, holds_a_turn, is_model_call

# A server may read any of these as leading to another path than the one that is written.
_DETOUR = re.compile(r"\.\.|//|[;\\]|%(?:2e|2f|5c|3b|25|00)", re.IGNORECASE)


def is_service_call(host: WitnessedHost | None, asked: Asked) -> bool:
    """A described path excuses nothing if the request could be a model call."""
    path, headers = asked.outgoing.url.raw_path, asked.outgoing.headers
    if host is None or not any(described.fullmatch(path) for described in host.described):
        return False
    if _DETOUR.search(path) or is_model_call(path):
        return False
    return not holds_a_prompt(asked.body, headers.get("Content-Encoding", ""))


class ServiceRecording:
    """Creating one notes the call. Its reply is looked at in memory, for tokens and for a model's turn."""

    def __init__(self, journal: Journal, asked: Asked, tokens: Tokens) -> None:
        url = asked.outgoing.url
        self._journal, self._tokens = journal, tokens
        self._status: int | None = None
        self._encoding = ""
        self._start = bytearray()
        self._received = 0
        self.ended = False
        tokens.learn(asked.body)
        path = tokens.out_of(asked.outgoing.secrets.out_of_text(url.raw_path).encode()).decode()
        self._seq = journal.note(
            wire.SERVICE, method=asked.method, host=url.raw_host, path=path, sent=len(asked.body)
        )

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        """The reply's head has come."""
        self._status, self._encoding = status, headers.get("Content-Encoding", "")

    def add(self, data: bytes) -> None:
        """More of its body has come."""
        self._start += data[: MAX_PART_BYTES - len(self._start)]
        self._received += len(data)

    def checkpoint(self) -> None:
        """Nothing is written before the end."""

    async def end(self, ended: wire.Ending, problem: str | None = None) -> None:
        """Only the first call counts."""
        if self.ended:
            return
        start = bytes(self._start)
        self._tokens.learn(decoded(start, self._encoding) or b"")
        self._journal.note(
            wire.SERVICE_REPLY,
            request=self._seq,
            status=self._status,
            received=self._received,
            ended=ended,
            turn=holds_a_turn(start, self._encoding),
        )
        self.ended = True

    async def durable(self) -> None:
        """Returns once all that was written is durable."""
        await self._journal.durable()
