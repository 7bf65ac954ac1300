"""Relays an HTTP reply as it comes, but lets the harness have its end only once it is durable."""

import asyncio
import json
import re
from collections.abc import Mapping
from contextlib import suppress

import aiohttp
from aiohttp import web
from aiohttp.http import HttpProcessingError
from multidict import CIMultiDict

from firsthand.run.witness.proxy.credentials import Outgoing
from firsthand.run.witness.proxy.journal import Unrecorded
from firsthand.run.witness.proxy.messages import Relayed, end_to_end, hang_up
from firsthand.run.witness.proxy.recording import MAX_PART_BYTES, Recorder, Screen, decoded
from firsthand_proto.errors import FormatError
from firsthand_reconciler.wire import event_stream
from firsthand_reconciler.wire.compression import Decoder

# Clients act on a stream's last event without waiting for the connection to end.
# A false match, as when a model writes these words, costs only an extra event.
LAST_EVENT = re.compile(
    rb"""data:\s*\[DONE\] | event:\s*(?:message_stop|error|response\.(?:completed|incomplete|failed))
    | "(?:message_stop|response\.(?:completed|incomplete|failed|done)|error)"(?!\s*:\s*null)
    | "(?:finish_reason|finishReason|stop_reason|stopReason)"\s*:\s*"[^"] | "done"\s*:\s*true""",
    re.VERBOSE,
)
_OVERLAP = 64
# What follows a last event nearly always comes at once, and is then recorded along with it.
_GATHER_SECONDS = 0.02


class _EndWatch:
    """Says whether a reply has come to its last event, wherever the network splits it."""

    def __init__(self, headers: Mapping[str, str]) -> None:
        self._is_binary = headers.get("Content-Type", "").startswith(event_stream.CONTENT_TYPE)
        self._tail = b""
        self._seen = False
        try:
            self._decoder = Decoder(headers.get("Content-Encoding", ""))
        except FormatError:
            self._seen = True  # nothing can be ruled out

    def seen(self, piece: bytes) -> bool:
        if not self._seen:
            try:
                self._seen = bool(LAST_EVENT.search(self._text(self._tail + self._decoder.feed(piece))))
            except FormatError:
                self._seen = True
        return self._seen

    def _text(self, window: bytes) -> bytes:
        if self._is_binary:
            events, self._tail = event_stream.read_events(window)
            return json.dumps(events).encode()
        self._tail = window[-_OVERLAP:]
        return window


class Relay:
    """One reply on its way to the client."""

    def __init__(
        self,
        request: web.Request,
        reply: aiohttp.ClientResponse,
        outgoing: Outgoing,
        recording: Recorder,
        screen: Screen | None = None,
    ) -> None:
        self._request, self._reply, self._outgoing, self._recording = request, reply, outgoing, recording
        self._screen = screen
        self._held = bytearray()
        self._over = self._cut = False

    async def run(self) -> web.StreamResponse:
        """Returns the response once it has been sent."""
        self._recording.begin(self._reply.status, self._reply.headers)
        headers = self._headers()
        if self._reply.status >= 300:
            await self._read_error(headers)
        if self._screen:
            headers.popall("Content-Length", None)
        response = Relayed(self._reply.status, self._reply.reason, headers)
        try:
            if not self._over:
                await self._stream(response)
            await self._recording.end("upstream_cut" if self._cut else "complete")
            await self._recording.durable()
        except Unrecorded:
            if not response.prepared:
                raise
            hang_up(self._request)
            return response
        await response.prepare(self._request)
        if self._cut:
            await response.write(self._take())
            hang_up(self._request)
        else:
            await response.write_eof(self._take())
        return response

    async def _stream(self, response: web.StreamResponse) -> None:
        """Passes on all but the last piece. A reply that is already whole waits to be durable."""
        watch = _EndWatch(self._reply.headers)
        if not self._reply.content.is_eof():
            await response.prepare(self._request)
        while True:
            piece = await self._read()
            if not self._over and watch.seen(piece):
                with suppress(TimeoutError):
                    async with asyncio.timeout(_GATHER_SECONDS):
                        await self._read_on()
                if not self._over:
                    self._recording.checkpoint()
                    await self._recording.durable()
            if self._over:
                return
            await response.prepare(self._request)
            await response.write(self._take())

    async def _read_error(self, headers: CIMultiDict[str]) -> None:
        """An error is read whole, because a key that it quotes can straddle any two pieces."""
        await self._read_on()
        self._cut, self._over = self._cut or not self._over, True
        plain = decoded(bytes(self._held), headers.get("Content-Encoding", ""))
        if plain is not None and (hidden := self._outgoing.with_placeholders(plain)) != plain:
            self._held = bytearray(hidden)
            headers.popall("Content-Encoding", None)
            headers["Content-Length"] = str(len(hidden))

    async def _read_on(self) -> None:
        while not self._over and len(self._held) < MAX_PART_BYTES:
            await self._read()

    async def _read(self) -> bytes:
        content = self._reply.content
        try:
            piece = await content.readany()
            self._over = content.at_eof()
        except (aiohttp.ClientError, HttpProcessingError, OSError):
            # aiohttp reports a broken connection ahead of the bytes that came before the break.
            piece = content._read_nowait(-1)
            self._over = self._cut = True
        self._held += piece
        self._recording.add(piece)
        return piece

    def _take(self) -> bytes:
        held, self._held = bytes(self._held), bytearray()
        return self._screen.relayed(held, is_last=self._over) if self._screen else held

    def _headers(self) -> CIMultiDict[str]:
        headers = end_to_end(self._reply.headers)
        for name, value in list(headers.items()) if self._outgoing.injected else ():
            raw = value.encode("utf-8", "surrogateescape")
            if (hidden := self._outgoing.with_placeholders(raw)) != raw:
                headers[name] = hidden.decode("utf-8", "replace")
        return headers
