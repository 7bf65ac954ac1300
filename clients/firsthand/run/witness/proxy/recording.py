"""Writes one exchange into the model chain."""

from collections.abc import Callable, Mapping

from firsthand.run.witness.proxy.credentials import Outgoing
from firsthand.run.witness.proxy.journal import Journal
from firsthand_proto.errors import FormatError
from firsthand_reconciler.wire import headers as wire
from firsthand_reconciler.wire.compression import Decoder

MAX_PART_BYTES = 4 << 20

# Given the path, the request's stored headers, both bodies, and the reply's stored headers.
Observer = Callable[[str, dict[str, str], bytes, bytes, dict[str, str]], object]


class Recording:
    """Creating one appends the request. The reply is appended in parts, the last by `end`."""

    def __init__(
        self,
        journal: Journal,
        method: str,
        outgoing: Outgoing,
        body: bytes,
        observe: Observer | None,
        connected_us: int,
    ) -> None:
        self._journal, self._secrets, self._request = journal, outgoing.secrets, body
        self._observe = observe
        self._path = self._secrets.storable_path(outgoing.url)
        self._request_headers = self._secrets.storable_headers(outgoing.headers)
        self._status: int | None = None
        self._headers: dict[str, str] = {}
        self._unwritten = bytearray()
        self._written = 0
        self._observed = b""
        self.ended = False
        self.turns = 0  # messages that the harness sent on a WebSocket
        header = wire.request_header(
            method,
            self._path,
            self._request_headers,
            upstream=str(outgoing.url.origin()),
            credential=outgoing.credential,
        )
        self.seq = journal.body(wire.REQUEST, header | {"connected_us": connected_us}, body)

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        self._status = status
        self._headers = self._secrets.storable_headers(headers, of_error=self._is_error())

    def add(self, data: bytes) -> None:
        self._unwritten += data
        if len(self._unwritten) > MAX_PART_BYTES and not self._is_error():
            self.write_part()

    def frame(self, sender: wire.Sender, data: bytes, *, binary: bool) -> None:
        if sender == "provider":
            data = self._secrets.out_of_reply(data, self._request)
        else:
            self._request = data
            self.turns += 1
        self._journal.body(wire.FRAME, wire.frame_header(self.seq, sender, binary=binary), data, sender)

    def write_part(self, ended: wire.Ending | None = None, problem: str | None = None) -> None:
        exact = bytes(self._unwritten)
        body, headers = self._storable(exact, whole=bool(ended) and not self._written)
        header = wire.response_header(
            self.seq, self._status, headers, ended=ended, redacted=body != exact, problem=problem
        )
        self._journal.body(wire.RESPONSE, header, body)
        self._unwritten.clear()
        self._written += len(exact)
        if len(self._observed) < MAX_PART_BYTES:
            self._observed += body

    def end(self, ended: wire.Ending, problem: str | None = None) -> None:
        if not self.ended:
            self.write_part(ended, problem and self._secrets.out_of_text(problem))
            self.ended = True
            self.announce()

    def oversized(self, limit: str) -> None:
        """Notes a message on this WebSocket that was too large to pass."""
        self._journal.note(wire.OVERSIZED, method="WS", path=self._path, limit=limit)

    def announce(self) -> None:
        if self._observe:
            self._observe(self._path, self._request_headers, self._request, self._observed, self._headers)

    async def durable(self) -> None:
        await self._journal.durable()

    def _is_error(self) -> bool:
        return (self._status or 0) >= 300

    def _storable(self, body: bytes, *, whole: bool) -> tuple[bytes, dict[str, str]]:
        """The exact bytes, unless they quote a credential: then their decoded form, less the credential."""
        plain = decoded(body, self._headers.get("content-encoding", "")) if whole else None
        as_decoded = {name: value for name, value in self._headers.items() if name != "content-encoding"}
        if self._is_error():
            cleaned = self._secrets.out_of_error(plain or b"")  # what cannot be searched is not kept
        elif plain is not None:
            cleaned = self._secrets.out_of_reply(plain, self._request)
        else:
            return self._secrets.out_of_reply(body, self._request), self._headers
        return (body, self._headers) if cleaned == plain else (cleaned, as_decoded)


def decoded(body: bytes, content_encoding: str) -> bytes | None:
    try:
        return Decoder(content_encoding, 2 * MAX_PART_BYTES).feed(body)
    except FormatError:
        return None
