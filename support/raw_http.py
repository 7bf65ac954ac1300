"""HTTP by hand on loopback, so that a test controls and sees every byte on both sides of the proxy."""

import asyncio
from contextlib import asynccontextmanager, suppress

from firsthand.run.witness.proxy import Proxy, Route
from firsthand_proto.errors import FirsthandError
from firsthand_proto.payloads import read_bodies
from firsthand_reconciler.wire import exchanges
from support.captures import ListChain

STREAM = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


class SlowChain(ListChain):
    """A chain whose flushes take long enough for anything that overtakes them to show."""

    def __init__(self):
        super().__init__()
        self.durable, self.full = [], False

    def append(self, kind, payload):
        if self.full:
            raise FirsthandError("the spool is full")
        return super().append(kind, payload)

    async def aflush(self):
        appended = list(self.events)
        await asyncio.sleep(0.03)
        self.durable = max(appended, self.durable, key=len)

    def stored(self):
        """Everything that a reader of the chain could learn."""
        bodies = b"".join(repr(body.header).encode() + body.data for body in read_bodies(self.events))
        return bodies + b"".join(event.payload for event in self.events)

    def replied(self, events=None):
        found = read_bodies(self.events if events is None else events)
        return b"".join(body.data for body in found if body.event.kind == "model.response")

    def exchanges(self):
        return list(exchanges(self.events))


def reply(body=b"", status="200 OK", headers=""):
    return f"HTTP/1.1 {status}\r\n{headers}Content-Length: {len(body)}\r\n\r\n".encode() + body


def chunked(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def request(body=b"", path="/v1/chat/completions", headers="", method="POST"):
    head = f"{method} {path} HTTP/1.1\r\nHost: proxy\r\n{headers}Content-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


async def read_message(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    _, found, rest = head.lower().partition(b"content-length: ")
    return head, await reader.readexactly(int(rest.split(b"\r")[0])) if found else b""


@asynccontextmanager
async def upstream(answer, **options):
    """`answer` is the bytes to send, or a coroutine function of the reader and writer. Keeps its requests."""
    tasks = []

    async def serve(reader, writer):
        tasks.append(asyncio.current_task())
        with suppress(asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            while not writer.is_closing():
                server.requests.append(await read_message(reader))
                writer.write(answer) if isinstance(answer, bytes) else await answer(reader, writer)
        writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1", 0, **options)
    server.requests, server.port = [], server.sockets[0].getsockname()[1]
    server.url = f"http://127.0.0.1:{server.port}"
    try:
        yield server
    finally:
        server.close()
        for task in tasks:
            task.cancel()


@asynccontextmanager
async def proxied(answer, **options):
    """A proxy in front of a scripted upstream. It has `.chain` and `.upstream`."""
    async with upstream(answer) as server:
        chain = SlowChain()
        async with Proxy(chain, [Route("", server.url)], **{"environ": {}} | options) as proxy:
            proxy.chain, proxy.upstream = chain, server
            yield proxy


@asynccontextmanager
async def sending(proxy, data):
    reader, writer = await asyncio.open_connection("127.0.0.1", proxy.port)
    writer.write(data)
    try:
        yield reader, writer
    finally:
        writer.close()


async def call(proxy, data):
    async with sending(proxy, data) as (reader, _):
        return await read_message(reader)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)
