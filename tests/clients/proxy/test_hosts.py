"""Requests to a provider's own host, whose TLS the proxy ends."""

import asyncio
import gzip
import json
import re
import ssl
import threading
from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from firsthand.run.witness.proxy import ProviderKey, Proxy, WitnessedHost, tokens
from firsthand.run.witness.proxy.authority import RunAuthority
from firsthand.run.witness.proxy.tokens import Tokens
from firsthand_reconciler.wire import service_calls, tunnels
from support import bedrock
from support.company import Company
from support.raw_http import SlowChain, call, request, until
from support.scripted_model import Reply
from support.streams import chunk, completion, question, sse

pytestmark = pytest.mark.timeout(60)

HOST, OTHER = "api.provider.test", "other.provider.test"
TOKEN = "plain-looking-words"


@pytest.fixture(scope="module")
def _company(tmp_path_factory):
    with Company(tmp_path_factory.mktemp("company"), [HOST, OTHER, bedrock.HOST], {}, {}) as company:
        yield company


@pytest.fixture
def company(_company):
    _company.services, _company.seen = {}, []
    _company.load({"": [Reply("Hello.")]}, lambda body: None)
    return _company


@asynccontextmanager
async def witnessed(company, upstream=None, **options):
    """A client of the proxy that trusts only the run's authority. It has `.chain` and `.proxy`."""
    hosts = [
        WitnessedHost(HOST, described=(re.compile("/login/.*"),), upstream=upstream),
        WitnessedHost(bedrock.HOST),
    ]
    authority, chain = RunAuthority(host.name for host in hosts), SlowChain()
    context = ssl.create_default_context(cadata=authority.pem.decode())
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    options = {"environ": company.variables} | options
    async with (
        Proxy(chain, [], hosts=hosts, authority=authority, **options) as proxy,
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=context), proxy=proxy.url) as session,
    ):

        async def post(path, body=b"", headers=None, host=HOST):
            url = URL(f"https://{host}{path}", encoded=True)
            async with session.post(url, data=body, headers=headers) as reply:
                return reply.status, await reply.read()

        post.chain, post.proxy, post.session = chain, proxy, session
        yield post


async def test_a_model_call_is_witnessed_even_if_its_host_is_allowed(company):
    key = ProviderKey("placeholder", "sk-real-0123456789", f"https://{HOST}")
    async with witnessed(company, allow_hosts=["*"], keys=[key]) as post:
        status, body = await post(
            "/v1/chat/completions", question(), {"x-api-key": "placeholder", "Host": OTHER}
        )
    (exchange,), (seen,) = post.chain.exchanges(), company.seen
    assert (status, post.chain.replied(post.chain.durable)) == (200, body)
    assert (exchange.reply[0].text, tunnels(post.chain.events)) == ("Hello.", [])
    assert (seen.host, seen.headers["x-api-key"], seen.body) == (HOST, key.secret, question())


async def test_a_client_that_asks_for_the_whole_address_is_witnessed_too(company):
    async with witnessed(company, allow_all=True) as post:
        _, body = await call(post.proxy, request(question(), f"https://{HOST}/v1/chat/completions"))
    assert b"Hello." in body + post.chain.replied()
    assert [exchange.api for exchange in post.chain.exchanges()] == ["openai-chat"]


@pytest.mark.parametrize(("base", "path"), [("", "/v1"), ("/v1", "/v1"), ("/team", "/team/v1")])
async def test_a_chosen_upstream_gets_the_model_calls_and_no_others(company, base, path):
    async with witnessed(company, f"https://{OTHER}{base}") as post:
        await post("/v1/chat/completions", question())
        await post("/login/renew")
    assert [seen.host + seen.path for seen in company.seen] == [
        f"{OTHER}{path}/chat/completions",
        f"{HOST}/login/renew",
    ]


async def test_a_websocket_is_witnessed(company):
    async with witnessed(company) as post, post.session.ws_connect(f"wss://{HOST}/v1/responses") as socket:
        await socket.send_json({"type": "response.create", "model": "m", "input": "hi"})
        while (await socket.receive_json())["type"] != "response.completed":
            pass
    assert [exchange.reply[0].text for exchange in post.chain.exchanges()] == ["Hello."]


async def test_a_cut_stays_a_cut_on_either_side(company):
    company.load(
        {"": [Reply("Hello, and more.", cut=True), Reply("Hello, and more.", seconds=30)]}, lambda body: None
    )
    async with witnessed(company) as post:
        with pytest.raises(aiohttp.ClientPayloadError):
            await post("/v1/chat/completions", question(stream=True))
        async with post.session.post(
            f"https://{HOST}/v1/chat/completions", data=question(stream=True)
        ) as reply:
            await reply.content.readany()
            reply.close()
        await until(lambda: len(post.chain.events) == 4)
    first, second = (exchange.problem for exchange in post.chain.exchanges())
    assert "provider's connection broke" in first and "harness hung up" in second


async def test_a_host_that_cannot_be_verified_gets_nothing(company):
    async with witnessed(company, environ={"HTTPS_PROXY": company.variables["HTTPS_PROXY"]}) as post:
        status, body = await post("/v1/chat/completions", question())
    assert (status, b"SSL_CERT_FILE" in body, company.seen) == (502, True, [])


async def test_the_authority_cannot_vouch_for_another_host(company):
    authority = RunAuthority([HOST])
    context = ssl.create_default_context(cadata=authority.pem.decode())
    async with (
        Proxy(
            SlowChain(), [], hosts=[WitnessedHost(OTHER)], authority=authority, environ=company.variables
        ) as proxy,
        aiohttp.ClientSession(proxy=proxy.url) as session,
    ):
        with pytest.raises(aiohttp.ClientConnectorCertificateError, match="permitted subtree"):
            await session.get(f"https://{OTHER}/", ssl=context)


async def test_other_hosts_get_a_tunnel_where_there_is_no_sandbox(company):
    company.services[f"{OTHER}/page"] = {"private": 1}
    context = ssl.create_default_context(cafile=company.authority)
    async with witnessed(company, allow_all=True) as post:
        async with post.session.get(f"https://{OTHER}/page", ssl=context) as reply:
            assert await reply.json() == {"private": 1}
        assert b"private" in (await call(post.proxy, request(path=f"https://{OTHER}/page")))[1]
    assert [(tunnel.host, tunnel.allowed) for tunnel in tunnels(post.chain.events)] == [(OTHER, True)] * 2
    assert b"private" not in post.chain.stored()


async def test_a_described_path_keeps_only_its_method_path_status_and_sizes(company):
    company.services[f"{HOST}/login/renew"] = {"said": "private"}
    async with witnessed(company) as post:
        status, body = await post("/login/renew?model=private", b"private", {"User-Agent": "private"})
    (noted,) = service_calls(post.chain.durable)
    assert (noted.method, noted.host, noted.path) == ("POST", HOST, "/login/renew")
    assert (noted.status, noted.sent, noted.received) == (status, 7, len(body))
    assert b"private" not in post.chain.stored() and post.chain.exchanges() == []


@pytest.mark.parametrize(
    ("path", "body", "headers", "answer"),
    [
        ("/login/a", question(), {}, b"{}"),
        ("/login/a", gzip.compress(question()), {"Content-Encoding": "gzip"}, b"{}"),
        ("/login/a", json.dumps({"request": {"contents": ["hi"]}}).encode(), {}, b"{}"),
        ("/login/a", b"in some other form", {}, completion("Hello.")),
        ("/login/a", b"in some other form", {}, sse(chunk(content="Hello."))),
        ("/login/..%2Fa", b"in some other form", {}, b"{}"),
    ],
)
async def test_a_described_path_hides_no_model_call(company, path, body, headers, answer):
    company.services = dict.fromkeys(
        [f"{HOST}/login/a", f"{HOST}/login/../a"], lambda _: web.Response(body=answer)
    )
    async with witnessed(company) as post:
        assert await post(path, body, headers) == (200, answer)
    (exchange,) = post.chain.exchanges()
    assert (exchange.api, "/login/" in exchange.problem) == ("unknown", True)


@pytest.mark.parametrize("document", [{"model": "m", "messages": 5}, [{"input": "a"}], {"content": "<p>"}])
async def test_telemetry_that_merely_uses_a_models_words_is_no_model_call(company, document):
    company.services[f"{HOST}/login/a"] = document
    async with witnessed(company) as post:
        await post("/login/a", json.dumps(document).encode())
    assert post.chain.exchanges() == []


async def test_a_models_path_cannot_be_described_away(company):
    async with witnessed(company) as post:
        await post("/login/chat/completions", question())
    assert [exchange.api for exchange in post.chain.exchanges()] == ["openai-chat"]


@pytest.mark.parametrize(
    "body",
    [
        json.dumps({"refresh_token": TOKEN, "kept": 1}),
        json.dumps({"client_secret": {"value": TOKEN}, "kept": 1}),
        json.dumps({"kept": json.dumps({"accessToken": TOKEN})}),
        f'event: kept\ndata: {{"raw_key": "{TOKEN}"}}\n\n',
        f"kept=1&code={TOKEN}",
        f"<kept><SessionToken>{TOKEN}</SessionToken></kept>",
        f'--kept\r\nContent-Disposition: form-data; name="token"\r\n\r\n{TOKEN}\r\n--kept--',
        f"kept sk-ant-oat01-{TOKEN}9X",
    ],
)
@pytest.mark.parametrize("encode", [bytes, gzip.compress])
async def test_no_token_is_stored_from_a_path_that_nobody_described(company, body, encode):
    data, headers = encode(body.encode()), {"Content-Encoding": "gzip"} if encode is gzip.compress else {}
    company.services[f"{HOST}/new"] = lambda _: web.Response(body=data, headers=headers)
    async with witnessed(company) as post:
        assert await post("/new", data, headers) == (200, body.encode())
    assert post.chain.stored().count(b"kept") >= 2 and TOKEN.encode() not in post.chain.stored()
    assert [exchange.api for exchange in post.chain.exchanges()] == ["unknown"]


async def test_a_token_from_a_login_is_withheld_under_any_name(company):
    company.services = {f"{HOST}/login/renew": {"access_token": TOKEN}, f"{HOST}/new/{TOKEN}": [TOKEN]}
    async with witnessed(company) as post:
        await post("/login/renew")
        await post(f"/new/{TOKEN}", json.dumps({"t": TOKEN}).encode())
    assert TOKEN.encode() not in post.chain.stored() and b'{"t": "[withheld]"}' in post.chain.stored()


@pytest.mark.parametrize("leaves", [False, True])
async def test_other_calls_go_on_while_a_large_reply_is_searched(company, monkeypatch, leaves):
    def held_up(body):
        searching.set()
        assert others_are_done.wait(30)
        return search(body)

    searching, others_are_done, search = threading.Event(), threading.Event(), tokens._searched_elsewhere
    monkeypatch.setattr(tokens, "_searched_elsewhere", held_up)
    large = {"text": "many words " * 60_000, "refresh_token": TOKEN}
    company.services = {f"{HOST}/large": large, f"{HOST}/small": {}}
    monkeypatch.setattr(tokens, "_searched", lambda body, small=tokens._searched: small(body[:1000]))
    async with witnessed(company) as post:
        slow = asyncio.create_task(post("/large"))
        await until(searching.is_set)
        if leaves:
            slow.cancel()
        assert (await post("/small"))[0] == 200
        others_are_done.set()
        await asyncio.wait([slow])
    assert len(post.chain.events) == 4
    assert (
        b'"refresh_token": "[withheld]"' in post.chain.stored() and TOKEN.encode() not in post.chain.stored()
    )


@given(st.binary() | st.text('{}[]":,\\=&<>token\n').map(str.encode))
def test_a_body_is_changed_only_to_withhold_something(body):
    cleaned = Tokens().out_of(body)
    assert cleaned == body or b"[withheld]" in cleaned


async def test_calls_that_reach_nobody_leave_no_gap(company):
    async with witnessed(company, environ={"HTTPS_PROXY": "http://127.0.0.1:1"}) as post:
        assert [(await post(path, b"{}"))[0] for path in ("/login/renew", "/new")] == [502, 502]
        await until(lambda: len(post.chain.events) == 4)
    assert [noted.status for noted in service_calls(post.chain.events)] == [None]
    assert [exchange.api for exchange in post.chain.exchanges()] == ["utility"]


@pytest.mark.parametrize("host", [bedrock.HOST, f"{bedrock.HOST}:443"])
async def test_a_signed_request_arrives_as_it_was_signed(company, host):
    from botocore.awsrequest import AWSRequest

    path = "/model/arn%3Aaws%3Abedrock%3A%3A1%3Aprofile%2Fclaude-v1%3A0/invoke-with-response-stream?a=%2B"
    signed = AWSRequest("POST", f"https://{host}{path}", {"Host": host, "X-Odd": "a  b"}, question())
    bedrock.signer().add_auth(signed)
    async with witnessed(company) as post:
        assert (await post(path, question(), dict(signed.headers), bedrock.HOST))[0] == 200
        assert (await post(path, question("other"), dict(signed.headers), bedrock.HOST))[0] == 403
    assert b"Signature=" not in post.chain.stored()
