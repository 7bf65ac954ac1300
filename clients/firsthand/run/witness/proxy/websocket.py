"""Relays a WebSocket message by message. Each leg settles its own compression and pings."""

import asyncio
from contextlib import suppress

import aiohttp
from aiohttp import WSCloseCode, WSMsgType, web
from multidict import CIMultiDict

from firsthand.run.witness.proxy.credentials import Outgoing
from firsthand.run.witness.proxy.journal import Unrecorded
from firsthand.run.witness.proxy.messages import MAX_MESSAGE_BYTES, Refusal, end_to_end, hang_up
from firsthand.run.witness.proxy.outward import Outward
from firsthand.run.witness.proxy.recording import Recording
from firsthand.run.witness.proxy.relay import LAST_EVENT, Relay
from firsthand_reconciler.wire.headers import Ending, Sender

_Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


class _NotUpgraded(Exception):
    """Carries a refusal past aiohttp, which would drop its body or follow its redirect."""


def wants_websocket(request: web.Request) -> bool:
    """Whether a request asks for the upgrade."""
    return request.method == "GET" and request.headers.get("Upgrade", "").strip().lower() == "websocket"


async def relay_websocket(
    request: web.Request, outward: Outward, outgoing: Outgoing, recording: Recording
) -> web.StreamResponse:
    """Upgrades the client only if the provider agrees, and otherwise relays its refusal."""
    answers: list[aiohttp.ClientResponse] = []

    async def keep_answer(
        upgrade: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        answers.append(await send(upgrade))
        if answers[-1].status != 101:
            raise _NotUpgraded
        return answers[-1]

    url = outgoing.url
    offered = ",".join(request.headers.getall("Sec-WebSocket-Protocol", ()))
    async with outward.new_session(keep_answer) as session:
        try:
            provider = await session.ws_connect(
                url,
                headers=_without_handshake(outgoing.headers),
                protocols=[name.strip() for name in offered.split(",") if name.strip()],
                compress=15
                if "permessage-deflate" in request.headers.get("Sec-WebSocket-Extensions", "")
                else 0,
                max_msg_size=MAX_MESSAGE_BYTES,
                proxy=outward.proxy_for(url.scheme, url.host or "", url.port),
            )
        except _NotUpgraded:
            async with answers[-1] as refusal:
                return await Relay(request, refusal, outgoing, recording).run()
        async with provider:
            return await _bridge(request, provider, answers[-1], outgoing, recording)


async def _bridge(
    request: web.Request,
    provider: aiohttp.ClientWebSocketResponse,
    answer: aiohttp.ClientResponse,
    outgoing: Outgoing,
    recording: Recording,
) -> web.StreamResponse:
    recording.begin(answer.status, answer.headers)
    recording.write_part()
    recording.announce()
    protocols = [provider.protocol] if provider.protocol else []
    harness = web.WebSocketResponse(protocols=protocols, max_msg_size=MAX_MESSAGE_BYTES, compress=False)
    harness.headers.extend(_without_handshake(end_to_end(answer.headers)))
    await harness.prepare(request)
    upward = asyncio.create_task(_pump(harness, provider, "harness", outgoing, recording))
    downward = asyncio.create_task(_pump(provider, harness, "provider", outgoing, recording))
    try:
        done, _ = await asyncio.wait([upward, downward], return_when=asyncio.FIRST_COMPLETED)
        farewell = done.pop().result()
        clean = farewell.type is WSMsgType.CLOSE
        ended: Ending = "complete" if clean else "client_left" if upward.done() else "upstream_cut"
        await recording.end(ended)
        await recording.durable()
        if clean:
            other = provider if upward.done() else harness
            await other.close(code=farewell.data or 1000, message=(farewell.extra or "").encode())
    except Unrecorded as refusal:
        await harness.close(code=WSCloseCode.TRY_AGAIN_LATER, message=str(refusal).encode()[:60])
    except Refusal as refusal:
        await recording.end("unreachable", str(refusal))
        await harness.send_json(refusal.document() | {"status": refusal.status})
        await harness.close(code=WSCloseCode.POLICY_VIOLATION)
    finally:
        upward.cancel()
        downward.cancel()
        hang_up(request)
    return harness


async def _pump(
    source: _Socket, target: _Socket, sender: Sender, outgoing: Outgoing, recording: Recording
) -> aiohttp.WSMessage:
    """Returns the message that ended the source."""
    screen = recording.screen if sender == "harness" else None
    while (message := await source.receive()).type in (WSMsgType.TEXT, WSMsgType.BINARY):
        binary = message.type is WSMsgType.BINARY
        data: bytes = message.data if binary else message.data.encode()
        data = screen.cleaned(data) if screen else data
        await recording.frame(sender, data, binary=binary)
        if screen:
            screen.check(data)
        if sender == "harness" or binary or LAST_EVENT.search(data):
            await recording.durable()
        if sender == "provider":
            data = outgoing.with_placeholders(data)
        with suppress(ConnectionError):  # the other pump reports that the target has gone
            await target.send_frame(data, message.type)
    if isinstance(message.data, aiohttp.WebSocketError) and message.data.code == WSCloseCode.MESSAGE_TOO_BIG:
        recording.oversized(f"a message may be at most {MAX_MESSAGE_BYTES >> 20} MiB")
    return message


def _without_handshake(headers: CIMultiDict[str]) -> CIMultiDict[str]:
    return CIMultiDict((n, v) for n, v in headers.items() if not n.lower().startswith("sec-websocket-"))
