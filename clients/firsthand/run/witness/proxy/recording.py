"""Writes one exchange into the model chain, whole."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from firsthand.run.witness.proxy.credentials import Outgoing
from firsthand.run.witness.proxy.journal import Journal
from firsthand.run.witness.proxy.messages import MAX_MESSAGE_BYTES, Refusal
from firsthand.run.witness.proxy.tokens import Tokens
from firsthand_proto.errors import FormatError
from firsthand_reconciler.wire import headers as wire
from firsthand_reconciler.wire.compression import Decoder
from firsthand_reconciler.wire.exchange import is_model_call

MAX_PART_BYTES = 4 << 20

_Stored = tuple[bytes, dict[str, str]]  # a body, and the headers that describe it
# Given the path, the request's stored headers, both bodies, and the reply's stored headers.
Observer = Callable[[str, dict[str, str], bytes, bytes, dict[str, str]], object]
# Given what tells one reply from another, the path, the reply's stored headers, and its next piece.
Hearer = Callable[[object, str, dict[str, str], bytes], object]


class Screen(Protocol):
    """Stands between one request's client and the provider, where the client may not ask for everything."""

    def cleaned(self, message: bytes) -> bytes:
        """A client's message on a WebSocket, as it is recorded and forwarded."""

    def check(self, message: bytes) -> None:
        """Raises Refusal if that message may not be forwarded."""

    def heard(self, headers: Mapping[str, str], piece: bytes) -> None:
        """More of a successful reply, before the client has it."""

    def relayed(self, piece: bytes, *, is_last: bool) -> bytes:
        """What the client gets for the next piece of an HTTP reply."""


@dataclass(frozen=True)
class Asked:
    """A request that has been read to its end."""

    method: str
    outgoing: Outgoing
    body: bytes
    connected_us: int  # when its connection was accepted, on the monotonic clock
    screen: Screen | None = None
    refusal: Refusal | None = None  # it is recorded, and answered with this instead of being forwarded


class Recorder(Protocol):
    """What the relay tells of a reply."""

    ended: bool

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        """The reply's head has come."""

    def add(self, data: bytes) -> None:
        """More of its body has come."""

    def checkpoint(self) -> None:
        """The client may act on what has come, without waiting for the end."""

    async def end(self, ended: wire.Ending, problem: str | None = None) -> None:
        """Only the first call counts."""

    async def durable(self) -> None:
        """Returns once all that was written is durable."""


class Recording:
    """`open` appends the request. The reply is appended in parts, the last by `end`.

    The bodies of a model's turn are stored as they are. Any others are searched for tokens first, in a thread.
    """

    def __init__(
        self, journal: Journal, asked: Asked, tokens: Tokens, observe: Observer | None, hear: Hearer | None
    ) -> None:
        outgoing = asked.outgoing
        self._journal, self._secrets, self._request = journal, outgoing.secrets, asked.body
        self._tokens = None if is_model_call(outgoing.url.raw_path) else tokens
        self._observe, self._hear = observe, hear
        self._path = self._secrets.storable_path(outgoing.url)
        self._request_headers = self._secrets.storable_headers(outgoing.headers)
        self._status: int | None = None
        self._headers: dict[str, str] = {}
        self._unwritten = bytearray()
        self._written = 0
        self._observed = b""
        self.ended = False
        self.turns = 0  # messages that the harness sent on a WebSocket
        self.screen = asked.screen
        self._asked = asked

    async def open(self) -> None:
        """Appends the request."""
        asked = self._asked
        body, headers = asked.body, self._request_headers
        if self._tokens:
            self._path = self._tokens.out_of(self._path.encode()).decode()
            body, headers = await asyncio.to_thread(_cleaned, body, headers, self._tokens.out_of)
        header = wire.request_header(
            asked.method,
            self._path,
            headers,
            upstream=str(asked.outgoing.url.origin()),
            credential=asked.outgoing.credential,
        )
        header |= {"connected_us": asked.connected_us, "redacted": body != asked.body}
        self.seq = self._journal.body(wire.REQUEST, header, body)

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        """The reply's head has come."""
        self._status = status
        self._headers = self._secrets.storable_headers(headers, of_error=self._is_error())

    def add(self, data: bytes) -> None:
        """More of its body has come."""
        self._unwritten += data
        self._pass_to_hearer(data)
        if self._tokens:
            del self._unwritten[MAX_MESSAGE_BYTES + 1 :]
        elif len(self._unwritten) > MAX_PART_BYTES and not self._is_error():
            self.write_part()

    def checkpoint(self) -> None:
        """A body that is searched for tokens waits for its end, since a token could straddle two parts."""
        if not self._tokens:
            self.write_part()

    async def frame(self, sender: wire.Sender, data: bytes, *, binary: bool) -> None:
        """One message on a WebSocket."""
        if sender == "provider":
            data = self._secrets.out_of_reply(data, self._request)
            self._pass_to_hearer(data)
        else:
            self._request = data
            self.turns += 1
        if self._tokens:
            data = await asyncio.to_thread(self._tokens.out_of, data)
        self._journal.body(wire.FRAME, wire.frame_header(self.seq, sender, binary=binary), data, sender)

    def write_part(self) -> None:
        """Appends what has come since the last part."""
        self._write(self._storable(whole=False))

    def _write(self, stored: _Stored, ended: wire.Ending | None = None, problem: str | None = None) -> None:
        exact = bytes(self._unwritten)
        body, headers = stored
        header = wire.response_header(
            self.seq, self._status, headers, ended=ended, redacted=body != exact, problem=problem
        )
        self._journal.body(wire.RESPONSE, header, body)
        self._unwritten.clear()
        self._written += len(exact)
        if len(self._observed) < MAX_PART_BYTES:
            self._observed += body

    async def end(self, ended: wire.Ending, problem: str | None = None) -> None:
        """Only the first call counts. It writes the end also if it is cancelled."""
        if self.ended:
            return
        if self._tokens is None:
            self._write_end(self._storable(whole=not self._written), ended, problem)
            return
        searching = asyncio.get_running_loop().run_in_executor(None, partial(self._storable, whole=True))
        cancelled = None
        while not searching.done():
            try:
                await asyncio.wait([searching])
            except asyncio.CancelledError as error:  # the client has left, or the run is over
                cancelled = error
        self._write_end(searching.result(), ended, problem)
        if cancelled:
            raise cancelled

    def _write_end(self, stored: _Stored, ended: wire.Ending, problem: str | None) -> None:
        self._write(stored, ended, problem and self._secrets.out_of_text(problem))
        self.ended = True
        self.announce()

    def oversized(self, limit: str) -> None:
        """Notes a message on this WebSocket that was too large to pass."""
        self._journal.note(wire.OVERSIZED, method="WS", path=self._path, limit=limit)

    def announce(self) -> None:
        """Shows the exchange so far to the observer."""
        if self._observe:
            self._observe(self._path, self._request_headers, self._request, self._observed, self._headers)

    async def durable(self) -> None:
        """Returns once all that was written is durable."""
        await self._journal.durable()

    def _pass_to_hearer(self, piece: bytes) -> None:
        if self.screen and not self._is_error():
            self.screen.heard(self._headers, piece)
        if self._hear and is_model_call(self._path):
            self._hear((self.seq, self.turns), self._path, self._headers, piece)

    def _is_error(self) -> bool:
        return (self._status or 0) >= 300

    def _storable(self, *, whole: bool) -> _Stored:
        body = bytes(self._unwritten)
        if self._is_error() or self._tokens:
            return _cleaned(body, self._headers, self._without_any_secret)
        is_searchable = whole and decoded(body, self._headers.get("content-encoding", "")) is not None
        if is_searchable:
            return _cleaned(body, self._headers, self._without_own_key)
        return self._without_own_key(body), self._headers

    def _without_own_key(self, body: bytes) -> bytes:
        return self._secrets.out_of_reply(body, self._request)

    def _without_any_secret(self, body: bytes) -> bytes:
        body = self._secrets.out_of_error(body) if self._is_error() else body
        return self._tokens.out_of(body) if self._tokens else body


def decoded(body: bytes, content_encoding: str, limit: int = 2 * MAX_PART_BYTES) -> bytes | None:
    """None if the body does not decompress, or is too long."""
    try:
        return Decoder(content_encoding, limit).feed(body)
    except FormatError:
        return None


def _cleaned(body: bytes, headers: dict[str, str], clean: Callable[[bytes], bytes]) -> _Stored:
    """The exact bytes, unless they hold a credential: then their decoded form, less the credential."""
    plain = decoded(body, headers.get("content-encoding", ""), MAX_MESSAGE_BYTES)
    cleaned = clean(plain or b"")[:MAX_MESSAGE_BYTES]  # what cannot be searched is not kept
    if cleaned == plain:
        return body, headers
    return cleaned, {name: value for name, value in headers.items() if name != "content-encoding"}
