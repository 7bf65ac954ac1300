"""Starts and stops a gateway."""

import asyncio
import gc
import logging
import os
import resource
import signal
import socket
import ssl
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from firsthand.gateway.http import HttpService
from firsthand.gateway.ledger import GatewayLedger
from firsthand.gateway.metrics import Metrics
from firsthand.gateway.rpc import RpcService
from firsthand.gateway.runs import Limits, Runs
from firsthand.gateway.upstreams import Upstream
from firsthand.home import Home
from firsthand.run.witness.inbox.door import GrpcDoor
from firsthand.run.witness.proxy.connection import Connection, make_runner
from firsthand.run.witness.proxy.credentials import public_url
from firsthand.run.witness.proxy.outward import Outward, authority
from firsthand_ledger.files import read_pem
from firsthand_ledger.server.telemetry import log_as_json, serve_collector
from firsthand_proto.errors import FirsthandError
from firsthand_proto.v1.conventions import is_local

log = logging.getLogger(__name__)

_SILENT_SECONDS = 75  # longer than load balancers and model clients keep an idle connection
_BACKLOG = 4096


@dataclass(frozen=True)
class Settings:
    """What the operator chose."""

    listen: str
    upstreams: Mapping[str, Upstream]
    limits: Limits
    grace_seconds: float
    tls: ssl.SSLContext | None = None
    allow_plaintext: bool = False
    public_url: str | None = None
    metrics: str | None = None


def tls_context(certificate: Path, key: Path, client_roots: Path | None) -> ssl.SSLContext:
    """With `client_roots`, a client must show a certificate of theirs."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["http/1.1", "h2"])  # in this order, only gRPC clients get HTTP/2
    try:
        context.load_cert_chain(certificate, key, password="")
        if client_roots:
            context.load_verify_locations(cadata=read_pem(client_roots).decode())
            context.verify_mode = ssl.CERT_REQUIRED
    except (ssl.SSLError, ValueError, TypeError) as error:
        raise FirsthandError(
            f"the TLS files must be PEM, and the key must be the certificate's and have no password: {error}"
        ) from error
    return context


def serve(settings: Settings) -> None:
    """Serves until SIGTERM or SIGINT."""
    if not (settings.tls or settings.allow_plaintext or is_local(settings.listen)):
        raise FirsthandError(
            f"{settings.listen} is not a loopback address, and tokens and prompts would travel in the clear. "
            "Give --tls-cert and --tls-key, or --allow-plaintext."
        )
    log_as_json()
    logging.getLogger(__package__).setLevel(logging.INFO)
    with suppress(ValueError):  # macOS has no such limit as the one that it reports
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # each task holds three connections
    with _listener(settings.listen) as listener, GatewayLedger(Home.find()) as ledger:
        asyncio.run(_serve(settings, listener, ledger))


async def _serve(settings: Settings, listener: socket.socket, ledger: GatewayLedger) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with AsyncExitStack() as stack:
        outward = Outward(os.environ)
        stack.push_async_callback(outward.close)
        runs = Runs(ledger, outward, settings.upstreams, settings.limits)
        metrics = serve_collector(settings.metrics, Metrics(runs)) if settings.metrics else ""
        await runs.check_in()
        url = await _listen(settings, listener, runs, stack)
        chores = [runs.keep_closing_abandoned(), runs.keep_checking_in(), runs.keep_tidying()]
        tasks: list[asyncio.Task[object]] = [asyncio.create_task(chore) for chore in chores]
        gc.freeze()  # collections need not walk all that was imported
        for each in settings.upstreams.values():
            facts = {
                "upstream": each.name,
                "url": public_url(each.url),
                "key_from": each.variable or "nowhere",
            }
            log.info("upstream", extra=facts)
        address = authority(*listener.getsockname()[:2])
        log.info(
            "listening", extra={"address": address, "url": url, "ledger": ledger.origin, "metrics": metrics}
        )
        tasks.append(asyncio.create_task(stop.wait()))
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        log.info("stopping")
        for task in tasks:
            task.cancel()
        await runs.stop(settings.grace_seconds)
        ended.pop().result()  # a chore ends only by a fault, which must not pass unseen


async def _listen(settings: Settings, listener: socket.socket, runs: Runs, stack: AsyncExitStack) -> str:
    """Serves HTTP and gRPC on one port, and returns the gateway's URL."""
    host, port = listener.getsockname()[:2]
    name = (
        socket.gethostname() if host in ("0.0.0.0", "::") else settings.listen.rpartition(":")[0].strip("[]")
    )
    url = settings.public_url or f"{'https' if settings.tls else 'http'}://{authority(name, port)}"
    runner = make_runner(HttpService(runs, settings.public_url).serve)
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    rpc = RpcService(runs, url)
    door = GrpcDoor(rpc.find_inbox, rpc.handlers())
    stack.push_async_callback(door.close)

    def connection() -> asyncio.Protocol:
        assert runner.server is not None
        return door.sort(Connection(runner.server, lambda: None, _SILENT_SECONDS), _SILENT_SECONDS)

    loop = asyncio.get_running_loop()
    server = await loop.create_server(connection, sock=listener, ssl=settings.tls, backlog=_BACKLOG)
    stack.callback(server.close)
    return url


def _listener(address: str) -> socket.socket:
    host, _, port = address.rpartition(":")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]"), int(port)), family=family, backlog=_BACKLOG)
    except (OSError, ValueError, OverflowError) as error:
        raise FirsthandError(
            f"cannot listen on {address}: it is in use, or not HOST:PORT of this machine"
        ) from error
