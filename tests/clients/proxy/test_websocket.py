from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from firsthand.run.witness.proxy import ProviderKey, Proxy, Route
from firsthand_proto.payloads import read_bodies
from support.raw_http import SlowChain, call, proxied, reply, request

pytestmark = pytest.mark.timeout(60)

KEY = "sk-live-0123456789abcdef"
CREATE = '{"type": "response.create",  "input": "北京"}'
FRAMES = [
    '{"type":"response.output_text.delta","delta":"yes\u2028"}',
    '{"type":"response.completed","response":{"id":"r1","output":[]}}',
]


@asynccontextmanager
async def connected(chain, converse, counts=None):
    async def provider(incoming):
        assert incoming.headers["Authorization"] == f"Bearer {KEY}"
        socket = web.WebSocketResponse(protocols=["v2"])
        socket.headers["x-turn-state"] = "warm"
        await socket.prepare(incoming)
        await converse(socket, incoming)
        return socket

    async with RawTestServer(provider) as server, aiohttp.ClientSession() as client:
        url = str(server.make_url(""))
        async with Proxy(
            chain, [Route("", url)], keys=[ProviderKey("stand-in", KEY, url)], environ={}
        ) as proxy:
            options = {
                "headers": {"Authorization": "Bearer stand-in"},
                "protocols": ["v1", "v2"],
                "compress": 15,
            }
            async with client.ws_connect(proxy.url + "/v1/responses", **options) as socket:
                yield socket
    if counts is not None:
        counts.append(proxy.exchanges)


def frames(events):
    return [body.data for body in read_bodies(events) if body.event.kind == "model.frame"]


async def test_messages_pass_unchanged_and_are_durable_in_time():
    async def converse(socket, _):
        seen.append((await socket.receive_str(), frames(chain.durable)))
        for frame in FRAMES:
            await socket.send_str(frame)
        await socket.receive()
        await socket.close(code=4001, message=b"enough")

    chain, seen, counts = SlowChain(), [], []
    async with connected(chain, converse, counts) as socket:
        assert (socket.protocol, socket._response.headers["x-turn-state"]) == ("v2", "warm")
        await socket.send_str(CREATE)
        assert [await socket.receive_str() for _ in FRAMES] == FRAMES
        assert frames(chain.durable) == [text.encode() for text in (CREATE, *FRAMES)]
        await socket.send_str(CREATE)
        farewell = await socket.receive()
    assert (farewell.data, farewell.extra, seen) == (4001, "enough", [(CREATE, [CREATE.encode()])])
    first, second = chain.exchanges()
    assert (first.outcome, first.sent[0].text, first.reply[0].text) == ("complete", "北京", "yes\u2028")
    assert (second.outcome, counts) == ("unanswered", [2])
    assert KEY.encode() not in chain.stored()


async def test_a_broken_socket_is_a_cut_turn():
    async def converse(socket, incoming):
        await socket.receive()
        await socket.send_str(FRAMES[0])
        incoming.transport.close()

    chain = SlowChain()
    async with connected(chain, converse) as socket:
        await socket.send_str(CREATE)
        assert await socket.receive_str() == FRAMES[0]
        assert (await socket.receive()).type is aiohttp.WSMsgType.CLOSED
    assert [(x.outcome, x.reply[0].text) for x in chain.exchanges()] == [("cut", "yes\u2028")]


async def test_a_message_that_cannot_be_recorded_closes_the_socket():
    async def converse(socket, _):
        seen.extend([message.data async for message in socket])

    chain, seen = SlowChain(), []
    async with connected(chain, converse) as socket:
        chain.full = True
        await socket.send_str(CREATE)
        assert (await socket.receive()).data == aiohttp.WSCloseCode.TRY_AGAIN_LATER
    assert seen == []


@pytest.mark.parametrize("status", ["404 No", "302 Moved"])
async def test_a_refused_upgrade_is_handed_over_whole(status):
    scripted = reply(b'{"error":"use HTTP"}', status, "Location: /elsewhere\r\n")
    upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
    async with proxied(scripted) as proxy:
        assert b"".join(await call(proxy, request(b"", "/v1/responses", upgrade, "GET"))) == scripted
    assert [exchange.api for exchange in proxy.chain.exchanges()] == ["utility"]
