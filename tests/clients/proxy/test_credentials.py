import base64
import gzip
import json

import pytest

from firsthand.run.witness.proxy import ProviderKey, Proxy, Route, public_url
from support.raw_http import SlowChain, call, proxied, reply, request, upstream
from support.streams import completion, question

pytestmark = pytest.mark.timeout(60)

KEY = "sk-live/0123456789abcdef"
BASIC = base64.b64encode(f"me:{KEY}".encode()).decode()
REFUSAL = json.dumps({"error": {"message": f"Incorrect key {KEY}"}}).encode()


def assert_no_key(chain):
    assert chain.events
    assert KEY[8:].encode() not in chain.stored()
    assert BASIC.encode() not in chain.stored()


@pytest.mark.parametrize(
    ("query", "headers"),
    [
        ("", f"Authorization: Bearer {KEY}\r\n"),
        ("", f"Authorization: Basic {BASIC}\r\n"),
        ("", f"x-api-key: {KEY}\r\nUser-Agent: tool ({KEY})\r\n"),
        ("", f"X-Gateway-Pass: {KEY}\r\n"),
        ("", f"Cookie: theme=dark; sid={KEY}\r\n"),
        (f"?alt=sse&key={KEY.replace('/', '%2F')}", ""),
        (f"?code={KEY}", ""),
        (f"?{KEY}", ""),
    ],
)
async def test_a_credential_is_passed_on_but_not_stored_even_when_echoed(query, headers):
    scripted = reply(REFUSAL, "401 No", f"X-Request-ID: {KEY}\r\nSet-Cookie: new={KEY[8:]}\r\n")
    async with proxied(scripted) as proxy:
        received = await call(proxy, request(question(), "/v1/chat/completions" + query, headers))
    assert b"".join(received) == scripted
    assert (
        query.encode() in proxy.upstream.requests[0][0] and headers.encode() in proxy.upstream.requests[0][0]
    )
    assert_no_key(proxy.chain)
    assert proxy.chain.exchanges()[0].problem == "status 401: Incorrect key [withheld]"


@pytest.mark.parametrize(
    "scripted",
    [
        reply(gzip.compress(REFUSAL), "403 No", "Content-Encoding: gzip\r\n"),
        reply(REFUSAL.replace(b"/", b"\\/"), "400 No"),
        reply(b"event: error\ndata: " + REFUSAL + b"\n\n"),
        reply(gzip.compress(REFUSAL), headers="Content-Encoding: gzip\r\n"),
    ],
    ids=["gzip", "escaped", "after 200", "gzip after 200"],
)
async def test_other_shapes_of_echo_are_not_stored(scripted):
    async with proxied(scripted) as proxy:
        assert b"".join(await call(proxy, request(question(), headers=f"api-key: {KEY}\r\n"))) == scripted
    assert_no_key(proxy.chain)
    assert "Incorrect key [withheld]" in proxy.chain.exchanges()[0].problem
    assert proxy.chain.exchanges()[0].credential == "passed_through"


@pytest.mark.parametrize(("key", "asked"), [("test", "hello"), (KEY, f"cat .env gave {KEY}")])
async def test_the_conversation_stays_exact(key, asked):
    async with proxied(reply(completion(f"run the test with {KEY}"))) as proxy:
        await call(proxy, request(question(asked), headers=f"Authorization: Bearer {key}\r\n"))
    (exchange,) = proxy.chain.exchanges()
    assert (exchange.sent[0].text, exchange.reply[0].text) == (asked, f"run the test with {KEY}")


async def test_an_upstreams_password_is_sent_and_not_stored():
    chain = SlowChain()
    async with upstream(reply(REFUSAL, "401 No")) as server:
        url = server.url.replace("//", f"//me:{KEY.replace('/', '%2F')}@") + "/v1?sig=abc&api-version=1"
        async with Proxy(chain, [Route("", url)], environ={}) as proxy:
            await call(proxy, request(question(), "/chat/completions"))
    assert f"Authorization: Basic {BASIC}".encode() in server.requests[0][0]
    assert_no_key(chain)
    assert public_url(url) == server.url + "/v1?sig=[withheld]&api-version=1"


async def test_a_key_goes_only_to_its_own_upstream_and_never_back_to_the_harness():
    chain, refusal = (
        SlowChain(),
        reply(gzip.compress(REFUSAL), "401 No", f"Content-Encoding: gzip\r\nX: {KEY}\r\n"),
    )
    async with upstream(refusal) as own, upstream(reply()) as other:
        routes, keys = (
            [Route("", own.url), Route("/other", other.url)],
            [ProviderKey("stand-in", KEY, own.url)],
        )
        async with Proxy(chain, routes, keys=keys, environ={}) as proxy:
            head, body = await call(proxy, request(path="/x?key=stand-in", headers="api-key: stand-in\r\n"))
            await call(proxy, request(path="/other/x?key=stand-in", headers="api-key: stand-in\r\n"))
    assert f"api-key: {KEY}".encode() in own.requests[0][0] and b"stand-in" not in own.requests[0][0]
    assert KEY[8:].encode() not in other.requests[0][0]
    assert (json.loads(body), KEY.encode() in head) == (
        {"error": {"message": "Incorrect key stand-in"}},
        False,
    )
    assert_no_key(chain)
    assert [exchange.credential for exchange in chain.exchanges()] == ["injected", None]


async def test_an_id_under_an_unknown_header_is_not_taken_for_a_key():
    session = "0123456789abcdef0123"
    async with proxied(reply(completion(f"git show {session}"))) as proxy:
        await call(proxy, request(question(), headers=f"X-Project: {session}\r\nX-Session-Id: {session}\r\n"))
    (exchange,) = proxy.chain.exchanges()
    assert (exchange.headers["x-project"], exchange.headers["x-session-id"]) == ("[withheld]", session)
    assert exchange.reply[0].text == f"git show {session}"
