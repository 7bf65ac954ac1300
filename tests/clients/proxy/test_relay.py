import asyncio
import gzip
import socket
import zlib

import aiohttp
import pytest

from firsthand.run.witness.proxy import Proxy, Route
from firsthand_proto.errors import FormatError
from firsthand_proto.payloads import read_bodies
from firsthand_reconciler.wire import exchanges
from support import bedrock
from support.raw_http import (
    STREAM,
    SlowChain,
    call,
    chunked,
    proxied,
    read_message,
    reply,
    request,
    sending,
    until,
    upstream,
)
from support.streams import chunk, completion, question, sse

pytestmark = pytest.mark.timeout(60)

STARTED = sse(
    {"type": "message_start", "message": {"id": "m"}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Par"}},
)


async def test_bytes_and_headers_pass_unchanged_both_ways():
    asked, answer = gzip.compress(question()), gzip.compress(completion("yes"))
    scripted = reply(answer, "200 Fine", "Content-Encoding: gzip\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\n")
    path, headers = "/v1/a%2Fb/../chat/completions?x=%7e+%20&x", "Content-Encoding: gzip\r\nx-odd: A  b\r\n"
    async with proxied(scripted) as proxy:
        for _ in range(2):  # the second request would carry any cookie that the proxy had kept
            assert b"".join(await call(proxy, request(asked, path, headers))) == scripted
    host = b"Host: 127.0.0.1:%d" % proxy.upstream.port
    assert b"".join(proxy.upstream.requests[1]) == request(asked, path, headers).replace(b"Host: proxy", host)
    assert [body.data for body in read_bodies(proxy.chain.events)] == [asked, answer] * 2
    assert proxy.chain.exchanges()[0].reply[0].text == "yes"


async def test_a_redirect_is_handed_over_and_not_followed():
    scripted = reply(status="307 Moved", headers="Location: /elsewhere\r\n")
    async with proxied(scripted) as proxy:
        assert b"".join(await call(proxy, request(question()))) == scripted
    assert len(proxy.upstream.requests) == 1


async def test_a_large_chunked_upload_and_a_large_reply():
    asked, answer = question("q" * (3 << 20)), completion("a" * (9 << 20))
    head = request(headers="Expect: 100-continue\r\n").replace(
        b"Content-Length: 0", b"Transfer-Encoding: chunked"
    )
    async with proxied(reply(answer)) as proxy, sending(proxy, head) as (reader, writer):
        assert b"100 Continue" in await reader.readuntil(b"\r\n\r\n")
        writer.write(chunked(asked) + chunked(b""))
        assert (await read_message(reader))[1] == answer
    assert proxy.upstream.requests[0][1] == asked
    assert proxy.chain.exchanges()[0].reply[0].text == "a" * (9 << 20)


async def test_the_request_is_durable_before_it_is_forwarded():
    async def answer(_, writer):
        seen.extend(body.data for body in read_bodies(proxy.chain.durable))
        writer.write(reply(completion("yes")))

    seen = []
    async with proxied(answer) as proxy:
        await call(proxy, request(question()))
    assert seen == [question()]


@pytest.mark.parametrize("body", [b"", b"no last event in here"])
async def test_a_reply_of_known_length_is_durable_before_its_last_byte(body):
    async def answer(_, writer):
        writer.write(reply(body)[:-3])
        await asyncio.sleep(0.05)
        writer.write(reply(body)[-3:])

    async with proxied(answer) as proxy:
        await call(proxy, request(question()))
        assert [found.data for found in read_bodies(proxy.chain.durable)] == [question(), body]


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    "last",
    [
        "[DONE]",
        chunk(finish="tool_calls"),
        {"type": "message_stop"},
        {"type": "response.completed", "response": {"id": "r" * 200}},
        {"candidates": [{"finishReason": "STOP"}]},
    ],
)
async def test_a_last_event_is_durable_before_it_is_passed_on_though_the_connection_lingers(last, zipped):
    body = sse(chunk(content="a"), last)
    deflate = zlib.compressobj(wbits=31)
    pieces = [body[start : start + 9] for start in range(0, len(body), 9)]
    if zipped:
        pieces = [deflate.compress(piece) + deflate.flush(zlib.Z_SYNC_FLUSH) for piece in pieces]

    async def answer(reader, writer):
        writer.write(STREAM.replace(b"\r\n", b"\r\nContent-Encoding: gzip\r\n", zipped))
        for piece in pieces:
            writer.write(chunked(piece))
            await asyncio.sleep(0.001)
        await reader.read()

    async with (
        proxied(answer) as proxy,
        aiohttp.ClientSession() as client,
        client.post(proxy.url + "/v1/chat/completions", data=question()) as response,
    ):
        assert await response.content.readexactly(len(body)) == body
        assert proxy.chain.replied(proxy.chain.durable) == b"".join(pieces)


@pytest.mark.parametrize(
    "last", [bedrock.event("messageStop", stopReason="end_turn"), bedrock.chunks({"type": "message_stop"})]
)
async def test_the_last_event_of_a_binary_stream_is_durable_before_it_is_passed_on(last):
    first = bedrock.event("messageStart", role="assistant")

    async def linger(reader, writer):
        writer.write(
            STREAM.replace(b"text/event-stream", bedrock.CONTENT_TYPE.encode()) + chunked(first + last[:20])
        )
        await has_first.wait()
        writer.write(chunked(last[20:]))
        await reader.read()

    has_first = asyncio.Event()
    async with (
        proxied(linger) as proxy,
        sending(proxy, request(question(), "/model/m/converse-stream")) as (reader, _),
    ):
        await reader.readuntil(first)
        has_first.set()
        await reader.readuntil(last[20:])
        assert proxy.chain.replied(proxy.chain.durable) == first + last


async def test_a_stream_does_not_stall_and_a_split_character_survives():
    body = sse(chunk(content="北京"), chunk(content="✅\u2028"), "[DONE]")
    split, seen = body.index(b"\xe5") + 1, asyncio.Event()

    async def answer(_, writer):
        writer.write(STREAM + chunked(body[:split]))
        await seen.wait()
        writer.write(chunked(body[split:]) + chunked(b""))

    async with (
        proxied(answer) as proxy,
        aiohttp.ClientSession() as client,
        client.post(proxy.url + "/v1/chat/completions", data=question()) as response,
    ):
        first = await response.content.readexactly(split)
        seen.set()
        assert first + await response.read() == body
    assert proxy.chain.replied() == body
    assert proxy.chain.exchanges()[0].reply[0].text == "北京✅\u2028"


async def test_a_harness_that_hangs_up_leaves_the_partial_reply_on_record():
    released = asyncio.Event()

    async def answer(reader, writer):
        writer.write(STREAM + chunked(STARTED))
        await reader.read()
        released.set()

    async with proxied(answer) as proxy:
        async with sending(proxy, request(question(), "/v1/messages")) as (reader, _):
            await reader.readuntil(b"Par")
        await released.wait()  # the provider is told, and stops generating
        await until(proxy.chain.replied)
    (exchange,) = proxy.chain.exchanges()
    assert (exchange.outcome, exchange.reply[0].text, proxy.chain.replied()) == ("cut", "Par", STARTED)
    assert "harness hung up" in exchange.problem


async def test_an_error_event_after_status_200_is_recorded():
    body = STARTED + b'event: error\ndata: {"type":"error","error":{"message":"Overloaded"}}\n\n'
    async with (
        proxied(STREAM + chunked(body) + chunked(b"")) as proxy,
        sending(proxy, request(question(), "/v1/messages")) as (reader, _),
    ):
        await reader.readuntil(b"\r\n0\r\n\r\n")
    (exchange,) = proxy.chain.exchanges()
    assert (exchange.outcome, exchange.problem, exchange.reply[0].text) == ("error", "Overloaded", "Par")


async def test_a_cut_upstream_reaches_the_harness_as_a_cut():
    async def answer(_, writer):
        writer.write(STREAM + chunked(STARTED))
        writer.close()

    async with proxied(answer) as proxy, sending(proxy, request(question(), "/v1/messages")) as (reader, _):
        assert (await reader.read()).endswith(chunked(STARTED))
        assert proxy.chain.replied(proxy.chain.durable) == STARTED
    assert "provider's connection broke" in proxy.chain.exchanges()[0].problem


async def test_stopping_the_proxy_records_a_reply_that_is_under_way():
    async with proxied(STREAM + chunked(STARTED)) as proxy:
        reader, writer = await asyncio.open_connection("127.0.0.1", proxy.port)
        writer.write(request(question(), "/v1/messages"))
        await reader.readuntil(b"Par")
    writer.close()
    assert "run ended" in proxy.chain.exchanges()[0].problem


async def test_an_upstream_that_is_down_is_a_recorded_502():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        chain, url = SlowChain(), f"http://127.0.0.1:{closed.getsockname()[1]}"
        async with Proxy(chain, [Route("", url)], environ={}) as proxy:
            head, body = await call(proxy, request(question()))
    assert head.startswith(b"HTTP/1.1 502") and url.encode() in body
    (exchange,) = chain.exchanges()
    assert (exchange.outcome, url in exchange.problem) == ("error", True)


async def test_nothing_is_forwarded_while_it_cannot_be_recorded():
    async with proxied(reply(completion("yes"))) as proxy:
        proxy.chain.full = True
        head, body = await call(proxy, request(question()))
        assert (head[9:12], b"spool is full" in body, proxy.upstream.requests) == (b"503", True, [])
        proxy.chain.full = False
        assert (await call(proxy, request(question())))[1] == completion("yes")


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_reply_that_cannot_be_recorded_is_not_handed_over(streamed):
    async def answer(_, writer):
        proxy.chain.full = True
        writer.write(
            STREAM + chunked(sse(chunk(content="rm", finish="stop"))) if streamed else reply(b"rm -rf")
        )

    async with (
        proxied(answer) as proxy,
        sending(proxy, request(question(), headers="Connection: close\r\n")) as (reader, _),
    ):
        received = await reader.read()
    assert received.startswith(b"HTTP/1.1 200" if streamed else b"HTTP/1.1 503")
    assert b'"rm' not in received and b"rm -rf" not in received


async def test_an_oversized_request_is_refused_before_it_is_read():
    async with proxied(reply()) as proxy:
        head, body = await call(proxy, request().replace(b"Length: 0", b"Length: 99999999999"))
    assert (head[9:12], b"63 MiB" in body, proxy.upstream.requests) == (b"413", True, [])
    (exchange,) = exchanges(proxy.chain.durable)
    assert (exchange.outcome, exchange.path) == ("unreadable", "/v1/chat/completions")
    assert "63 MiB" in exchange.problem


async def test_an_oversized_header_is_refused_and_recorded():
    async with proxied(reply()) as proxy:
        head, _ = await call(proxy, request(question(), headers=f"X-Long: {'a' * 70_000}\r\n"))
    (exchange,) = proxy.chain.exchanges()
    assert (head[9:12], exchange.outcome, "64 KiB" in exchange.problem) == (b"400", "unreadable", True)


async def test_simultaneous_exchanges_keep_their_own_replies():
    async def echo(_, writer):
        writer.write(reply(completion(proxy.upstream.requests[-1][1].decode())))

    async with proxied(echo) as proxy:
        await asyncio.gather(*(call(proxy, request(question(str(n)))) for n in range(40)))
    found = proxy.chain.exchanges()
    assert [x.reply[0].text.encode() for x in found] == [question(x.sent[0].text) for x in found]
    assert len(found) == proxy.exchanges == 40


@pytest.mark.parametrize(
    ("path", "headers", "forwarded"),
    [
        ("/v1/x?a=1", "", "/base/v1/x?api-version=2&a=1"),
        ("/other/x", "", "/second/x"),
        ("/otherwise", "", "/base/otherwise?api-version=2"),
        ("/v1/x", "Anthropic-Version: 1\r\n", "/third/v1/x"),
        ("//host.invalid/x", "", "/base//host.invalid/x?api-version=2"),
    ],
)
async def test_a_path_goes_to_the_same_path_under_its_route(path, headers, forwarded):
    async with upstream(reply()) as server:
        routes = [
            Route("", server.url + "/base/?api-version=2"),
            Route("/other", server.url + "/second"),
            Route("", server.url + "/third", "anthropic-version"),
        ]
        async with Proxy(SlowChain(), routes, environ={}) as proxy:
            await call(proxy, request(path=path, headers=headers))
    assert server.requests[0][0].split()[1].decode() == forwarded


@pytest.mark.parametrize(
    "url", ["api.example.org/v1", "ftp://user:hunter2@example.org", "http://", "http://h:x"]
)
def test_a_bad_upstream_is_refused_without_being_quoted(url):
    with pytest.raises(FormatError, match="must be an http or https URL") as caught:
        Route("", url)
    assert "hunter2" not in str(caught.value)


async def test_an_observer_is_told_of_each_exchange():
    seen = []
    async with proxied(reply(b"yes"), observe=lambda *exchange: seen.append(exchange)) as proxy:
        await call(proxy, request(b"hi", "/x", "X-Session-Id: s1\r\n"))
    ((path, headers, asked, answer, _),) = seen
    assert (path, headers["x-session-id"], asked, answer) == ("/x", "s1", b"hi", b"yes")


async def test_a_stream_that_ends_by_closing_the_connection():
    body = sse(chunk(content="yes"), "[DONE]")

    async def answer(_, writer):
        writer.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n" + body)
        writer.close()

    async with proxied(answer) as proxy, aiohttp.ClientSession() as client:
        for _ in range(2):
            response = await client.post(proxy.url + "/v1/chat/completions", data=question())
            assert await response.read() == body
    assert [exchange.outcome for exchange in proxy.chain.exchanges()] == ["complete"] * 2


@pytest.mark.parametrize(
    ("method", "scripted"),
    [("HEAD", reply(b"12345")[:-5]), ("DELETE", b"HTTP/1.1 204 No Content\r\n\r\n")],
)
async def test_a_reply_that_has_no_body(method, scripted):
    async with proxied(scripted) as proxy, sending(proxy, request(method=method) * 2) as (reader, _):
        assert await reader.readexactly(2 * len(scripted)) == scripted * 2


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
async def test_a_header_that_is_not_ascii_does_not_stop_an_exchange(encoding):
    title = "X-Title: café\r\n".encode(encoding)
    async with proxied(reply(b"yes").replace(b"Content-", title + b"Content-")) as proxy:
        head, body = await call(proxy, request(b"hi").replace(b"Content-", title + b"Content-"))
    assert (body, b"X-Title: caf" in head, b"X-Title: caf" in proxy.upstream.requests[0][0]) == (
        b"yes",
        True,
        True,
    )
