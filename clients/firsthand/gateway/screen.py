"""What stands between one model call's agent and the provider, once the call is under way."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from firsthand.gateway.run_secrets import scrubbed
from firsthand.gateway.stored import StoredState
from firsthand.gateway.upstreams import Upstream
from firsthand.run.witness.proxy.messages import Refusal, TooLarge
from firsthand.run.witness.proxy.recording import Asked


@dataclass(frozen=True)
class Terms:
    """What the gateway allows one run's calls, and how they are counted."""

    upstreams: Mapping[str, Upstream]
    max_bytes: int
    admit: Callable[[], None]  # counts a call, or raises Refusal
    on_refusal: Callable[[int, str], None]  # of a message on a WebSocket, given the status and the peer


class CallScreen:
    """The proxy's `Screen`, for a request that may be forwarded."""

    def __init__(self, asked: Asked, state: StoredState, terms: Terms) -> None:
        self._asked, self._state, self._terms = asked, state, terms
        self._key = b"".join(key.secret.encode() for key in asked.outgoing.injected)
        self._held = b""

    def cleaned(self, message: bytes) -> bytes:
        """A message on a WebSocket, without any run's secret."""
        return scrubbed(message)

    def check(self, message: bytes) -> None:
        """A message on a WebSocket is a call like any other, so the same limits hold for it."""
        try:
            if len(message) > self._terms.max_bytes:
                raise TooLarge(self._terms.max_bytes)
            self._terms.admit()
            self._state.check(message)
        except Refusal as refusal:
            self._terms.on_refusal(refusal.status, "")
            raise

    def heard(self, headers: Mapping[str, str], piece: bytes) -> None:
        """Learns the ids that the run may name from now on."""
        self._state.learn(headers, piece)

    def relayed(self, piece: bytes, *, is_last: bool) -> bytes:
        """An error can come inside a successful reply, and quote the key. The agent gets what the ledger gets."""
        data = self._asked.outgoing.secrets.out_of_reply(self._held + piece, self._asked.body)
        starts = (self._key[:size] for size in range(len(self._key) - 1, 0, -1))
        self._held = b"" if is_last else next(filter(data.endswith, starts), b"")
        return data.removesuffix(self._held)
