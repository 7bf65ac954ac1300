"""A company's network on loopback: a proxy with a private authority, and mocks of the providers' hosts behind it."""

import asyncio
import json
import ssl
import subprocess
from contextlib import closing, suppress
from dataclasses import dataclass

from aiohttp import web

from support import bedrock
from support.scripted_model import ScriptedModel, gemini, messages
from support.streams import sse
from support.tools import require

_NEW = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"


@dataclass(frozen=True)
class Seen:
    method: str
    host: str
    path: str  # as it was spelled, with its query
    headers: dict
    body: bytes


class Company(ScriptedModel):
    """Only `hosts` exist. `services` maps HOST/PATH to a JSON answer, or to a function of the request.

    On any other path of any of the hosts, the scripted model answers.
    """

    def __init__(self, folder, hosts, services, scripts, aside=lambda body: None):
        super().__init__(scripts, aside)
        self._hosts, self.services, self.seen = hosts, services, []
        self.authority = folder / "company.pem"
        self._context = _certify(folder, self.authority, hosts)

    def __enter__(self):
        super().__enter__()
        self._await(self._listen())
        return self

    def __exit__(self, *_):
        self._await(self._close())
        super().__exit__()

    @property
    def variables(self):
        """What the company's machines have in their environment."""
        url = f"http://127.0.0.1:{self._proxy.sockets[0].getsockname()[1]}"
        trust = dict.fromkeys(("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"), str(self.authority))
        return {"HTTPS_PROXY": url, "https_proxy": url, **trust}

    def _await(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _listen(self):
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._context).start()
        self._proxy = await asyncio.start_server(self._tunnel, "127.0.0.1", 0)

    async def _close(self):
        self._proxy.close()
        under_way = asyncio.all_tasks() - {asyncio.current_task()}
        for task in under_way:
            task.cancel()
        await asyncio.gather(*under_way, return_exceptions=True)

    async def _tunnel(self, reader, writer):
        with closing(writer), suppress(OSError, EOFError, asyncio.CancelledError):
            method, target, _ = (await reader.readuntil(b"\r\n\r\n")).decode().split(" ", 2)
            if method != "CONNECT" or target.removesuffix(":443") not in self._hosts:
                writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
                return
            far_reader, far_writer = await asyncio.open_connection(*self._runner.addresses[1])
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))

    async def _serve(self, request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        seen = Seen(request.method, request.url.host, request.raw_path, headers, await request.read())
        self.seen.append(seen)
        if (answer := self.services.get(seen.host + request.path)) is not None:
            answer = answer(seen) if callable(answer) else answer
            return answer if isinstance(answer, web.Response) else web.json_response(answer)
        if request.path.startswith("/v1internal:") and request.path.endswith("enerateContent"):
            return self._code_assist(seen)
        if request.path.startswith("/model/"):
            return self._bedrock(seen)
        return await super()._serve(request)

    def _code_assist(self, seen):
        asked = json.loads(seen.body)
        said = self._reply(asked["request"], seen.body.decode()), next(self._serials), asked["model"]
        if "stream" not in seen.path:
            return web.json_response({"response": gemini.whole(*said)})
        chunks = ({"response": chunk} for chunk in gemini.stream(*said))
        return web.Response(body=sse(*chunks), content_type="text/event-stream")

    def _bedrock(self, seen):
        if not bedrock.is_rightly_signed(seen):
            return web.json_response({"message": "The signature does not match."}, status=403)
        said = (
            self._reply(json.loads(seen.body), seen.body.decode()),
            next(self._serials),
            "claude-sonnet-4-5",
        )
        if "-stream" not in seen.path:
            return web.json_response(messages.whole(*said))
        events = messages.stream(*said)
        return web.Response(body=bedrock.chunks(*events), content_type=bedrock.CONTENT_TYPE)


async def _copy(reader, writer):
    with closing(writer), suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()


def _certify(folder, authority, hosts):
    """Makes the company's authority, and returns a server's context for all the hosts."""
    key, leaf = folder / "company.key", folder / "hosts.pem"
    names = ",".join(f"DNS:{host}" for host in hosts)
    root = [
        "-subj",
        "/CN=Company",
        "-addext",
        "keyUsage=critical,keyCertSign",
        "-keyout",
        key,
        "-out",
        authority,
    ]
    signed = ["-subj", "/O=Hosts", "-CA", authority, "-CAkey", key, "-keyout", leaf, "-out", leaf]
    extensions = ["-addext", f"subjectAltName={names}", "-addext", "basicConstraints=critical,CA:FALSE"]
    for options in (root, signed + extensions):
        subprocess.run([require("openssl"), *_NEW.split(), *options], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(leaf)
    return context
