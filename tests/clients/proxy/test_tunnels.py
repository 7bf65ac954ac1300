import asyncio
import json
import ssl
import subprocess

import pytest

from firsthand.run.hosts import AllowedHost
from firsthand.run.witness.proxy import Proxy, Route
from firsthand_proto.errors import FormatError
from firsthand_reconciler.wire import tunnels
from support.raw_http import SlowChain, call, read_message, reply, request, sending, until, upstream
from support.streams import completion, question
from support.tools import require

pytestmark = pytest.mark.timeout(60)


def connect(target):
    return f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode()


def attempts(chain):
    return [(tunnel.host, tunnel.port, tunnel.allowed) for tunnel in tunnels(chain.durable)]


async def test_an_allowed_tunnel_carries_bytes_and_records_only_their_number():
    chain, inner, answer = SlowChain(), request(b"private" * 100_000), reply(b"secret" * 200_000)
    async with upstream(answer) as server:
        target = f"127.0.0.1:{server.port}"
        async with Proxy(chain, [], allow_hosts=[target], environ={}) as proxy:
            async with sending(proxy, connect(target) + inner) as (reader, _):
                assert (await read_message(reader))[0].startswith(b"HTTP/1.1 200")
                assert b"".join(await read_message(reader)) == answer
            await until(lambda: len(chain.events) == 2)
    assert attempts(chain) == [("127.0.0.1", server.port, True)]
    counts = json.loads(chain.events[1].payload)
    assert (counts["sent"], counts["received"]) == (len(inner), len(answer))
    assert b"private" not in chain.stored()


async def test_an_absolute_address_is_fetched_from_an_allowed_host():
    chain = SlowChain()
    async with (
        upstream(reply(b"wheel")) as server,
        Proxy(chain, [], allow_hosts=[server.url], environ={}) as proxy,
    ):
        asked = request(b"form", server.url + "/a%2Fb?token=hunter2", "Proxy-Authorization: Basic eA==\r\n")
        assert b"".join(await call(proxy, asked)) == reply(b"wheel")
    host = b"Host: 127.0.0.1:%d" % server.port
    assert b"".join(server.requests[0]) == request(b"form", "/a%2Fb?token=hunter2").replace(
        b"Host: proxy", host
    )
    assert attempts(chain) == [("127.0.0.1", server.port, True)]
    assert b"hunter2" not in chain.stored()


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433"])
@pytest.mark.parametrize("allowed", [[], ["127.0.0.1"], ["*:{port}"]])
async def test_other_hosts_are_refused_and_the_attempts_recorded(host, allowed):
    chain = SlowChain()
    async with upstream(reply()) as server:
        allowed, target = [rule.format(port=server.port) for rule in allowed], f"{host}:{server.port}"
        async with Proxy(chain, [Route("", server.url)], allow_hosts=allowed, environ={}) as proxy:
            for asked in (connect(target), request(path=f"http://{target}/")):
                head, body = await call(proxy, asked)
                assert (head[9:12], f"--allow-host {target}".encode() in body) == (b"403", True)
    assert server.requests == []
    assert attempts(chain) == [(host, server.port, False)] * 2


async def test_a_refusal_carries_the_callers_advice_and_a_host_can_be_allowed_later():
    async def advise(host, port, client_port):
        asked_from.append(client_port)
        return f"type: firsthand allow {host}:{port}\r\nX: é"

    asked_from = []
    async with upstream(reply()) as server, Proxy(SlowChain(), [], on_refusal=advise, environ={}) as proxy:
        target = f"127.0.0.1:{server.port}"
        async with sending(proxy, connect(target)) as (reader, writer):
            head, body = await read_message(reader)
            assert asked_from == [writer.get_extra_info("sockname")[1]]
        line = f"firsthand: type: firsthand allow {target}??X: ?".encode()
        assert (head.split(b"\r\n")[0], body) == (b"HTTP/1.1 403 " + line, line + b"\n")
        proxy.allow(target)
        assert (await call(proxy, connect(target)))[0].startswith(b"HTTP/1.1 200")


async def test_a_client_that_has_finished_sending_still_gets_its_answer():
    async def answer_at_the_end(reader, writer):
        writer.write((await reader.read()).upper())
        writer.close()

    async with upstream(answer_at_the_end) as server:
        target = f"127.0.0.1:{server.port}"
        async with (
            Proxy(SlowChain(), [], allow_hosts=[target], environ={}) as proxy,
            sending(proxy, connect(target)) as (reader, writer),
        ):
            await read_message(reader)
            writer.write(request() + b"last words")
            writer.write_eof()
            assert await reader.read() == b"LAST WORDS"


@pytest.mark.parametrize(
    ("rule", "host", "port", "covered"),
    [
        ("Example.org", "example.org", 443, True),
        ("https://example.org/simple", "example.org", 443, True),
        ("example.org", "example.org", 22, False),
        ("example.org", "badexample.org", 443, False),
        ("*.example.org", "a.b.example.org", 80, True),
        ("*.example.org", "badexample.org", 80, False),
        ("[::1]:8443", "::1", 8443, True),
        ("*", "example.org", 443, True),
    ],
)
def test_what_a_rule_covers(rule, host, port, covered):
    assert AllowedHost.parse(rule).covers(host, port) is covered


@pytest.mark.parametrize("rule", ["", "*example.org", "example.org:port"])
def test_a_bad_rule_is_explained(rule):
    with pytest.raises(FormatError, match="is not a host"):
        AllowedHost.parse(rule)


@pytest.fixture
def certificate(tmp_path):
    path = tmp_path / "both.pem"
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=model.invalid"
    options = ["-addext", "subjectAltName=DNS:model.invalid", "-keyout", path, "-out", path]
    subprocess.run([require("openssl"), *make.split(), *options], check=True, capture_output=True)
    return path


@pytest.mark.parametrize("trusted", [True, False])
async def test_the_outward_leg_uses_the_users_proxy_and_checks_certificates(certificate, trusted):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)

    async def corporate_proxy(reader, writer):
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        try:
            await writer.start_tls(context)
        except OSError:
            raise ConnectionError from None
        await read_message(reader)
        writer.write(reply(completion("yes")))

    chain = SlowChain()
    async with upstream(corporate_proxy) as server:
        environ = {"HTTPS_PROXY": server.url.replace("//", "//me:hunter2@")}
        environ |= {"SSL_CERT_FILE": str(certificate)} if trusted else {}
        async with Proxy(chain, [Route("", "https://model.invalid")], environ=environ) as proxy:
            _, body = await call(proxy, request(question()))
    assert server.requests[0][0].startswith(b"CONNECT model.invalid:443")
    assert b"Basic bWU6aHVudGVyMg==" in server.requests[0][0]
    assert body == completion("yes") if trusted else b"set SSL_CERT_FILE" in body
    assert b"hunter2" not in chain.stored() + body


async def test_a_tunnel_goes_through_the_users_proxy_too():
    async def corporate_proxy(reader, writer):
        writer.write(b"HTTP/1.1 200 OK\r\n\r\ngreeting")
        await reader.read()

    async with upstream(corporate_proxy) as server:
        options = {"allow_hosts": ["*.invalid"], "environ": {"https_proxy": server.url}}
        async with (
            Proxy(SlowChain(), [], **options) as proxy,
            sending(proxy, connect("packages.invalid:443")) as (reader, _),
        ):
            await asyncio.wait_for(reader.readuntil(b"\r\n\r\ngreeting"), 30)
    assert server.requests[0][0].startswith(b"CONNECT packages.invalid:443")
