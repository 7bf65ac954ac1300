"""The inbox over HTTP: sessions and events as JSON, the SDK's own form, and OTLP."""

import asyncio
import json
import zlib
from http import HTTPStatus
from typing import Any

import msgspec
from aiohttp import web

from firsthand.run.witness.inbox.inbox import (
    MAX_EXPORT_BYTES,
    Inbox,
    Reported,
    TooLargeError,
    export_too_large,
)
from firsthand.sdk.inbox import DOMAIN, EVENTS_PATH, SESSIONS_PATH
from firsthand_proto.errors import FirsthandError, FormatError
from firsthand_proto.events import MAX_PAYLOAD_BYTES
from firsthand_proto.payloads import to_json
from firsthand_reconciler.telemetry.otlp import Signal

_SIGNALS = {"/v1/traces": Signal.TRACES, "/v1/logs": Signal.LOGS, "/v1/metrics": None}
_PROTOBUF = "application/x-protobuf"
_MAX_EVENTS_BYTES = MAX_PAYLOAD_BYTES + (1 << 20)
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class _Session(msgspec.Struct, forbid_unknown_fields=True):
    name: str = ""
    labels: dict[str, str] = {}


class _Event(msgspec.Struct, forbid_unknown_fields=True):
    kind: str
    payload: Any
    session: str = ""


class _UnsupportedError(FormatError):
    """A content type or an encoding that the inbox does not take."""


def serves(path: str) -> bool:
    """Whether a path is the inbox's."""
    return path in (EVENTS_PATH, SESSIONS_PATH) or path in _SIGNALS


async def serve(inbox: Inbox, request: web.Request, path: str) -> web.Response:
    """Answers once what was reported is durable, or says why it was refused."""
    if request.method != "POST":
        return _refusal(request, HTTPStatus.METHOD_NOT_ALLOWED, f"{path} takes only POST")
    try:
        return await _receive_or_note(inbox, request, path)
    except TooLargeError as error:
        return _refusal(request, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, str(error))
    except _UnsupportedError as error:
        return _refusal(request, HTTPStatus.UNSUPPORTED_MEDIA_TYPE, str(error))
    except FormatError as error:
        return _refusal(request, HTTPStatus.BAD_REQUEST, str(error))
    except (FirsthandError, OSError) as error:
        return _refusal(request, HTTPStatus.SERVICE_UNAVAILABLE, f"this could not be recorded: {error}")


async def _receive_or_note(inbox: Inbox, request: web.Request, path: str) -> web.Response:
    try:
        if path in _SIGNALS:
            return await _receive_export(inbox, request, _SIGNALS[path])
        return await _receive_own(inbox, request, path)
    except TooLargeError as error:
        if path == EVENTS_PATH or _SIGNALS.get(path):
            await inbox.note_refusal(str(error))
        raise


async def _receive_export(inbox: Inbox, request: web.Request, signal: Signal | None) -> web.Response:
    """Metrics hold no step. They are taken and dropped, so that an exporter of everything does not complain."""
    is_json = request.content_type == "application/json"
    if not is_json and request.content_type != _PROTOBUF:
        raise _UnsupportedError(f"OTLP's Content-Type is {_PROTOBUF} or application/json")
    body = await _body(request, MAX_EXPORT_BYTES, export_too_large())
    if signal:
        await inbox.export(signal, body, is_json=is_json)
    return web.json_response({}) if is_json else web.Response(content_type=_PROTOBUF)


async def _receive_own(inbox: Inbox, request: web.Request, path: str) -> web.Response:
    too_large = TooLargeError(f"events may be at most {MAX_PAYLOAD_BYTES >> 20} MiB a request")
    body = await _body(request, _MAX_EVENTS_BYTES, too_large)
    if path == SESSIONS_PATH:
        session: _Session = _decoded(body or b"{}", _Session)
        return web.json_response({"session": await inbox.open_session(session.name, session.labels)})
    await inbox.report(await asyncio.to_thread(_events, body, request.query.get("session", "")))
    return web.json_response({})


def _events(body: bytes, session: str) -> list[Reported]:
    if body.startswith(DOMAIN):
        kind, _, payload = body.removeprefix(DOMAIN).partition(b"\0")
        return [Reported(kind.decode(errors="replace"), payload, session)]
    decoded = _decoded(body, _Event | list[_Event])
    events = decoded if isinstance(decoded, list) else [decoded]
    return [Reported(event.kind, _as_bytes(event.payload), event.session or session) for event in events]


def _as_bytes(payload: object) -> bytes:
    return payload.encode(errors="surrogatepass") if isinstance(payload, str) else to_json(payload)


def _decoded(body: bytes, shape: Any) -> Any:
    try:
        return msgspec.convert(json.loads(body), shape)
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise FormatError(f"the request's JSON cannot be read: {error}") from error


async def _body(request: web.Request, limit: int, too_large: TooLargeError) -> bytes:
    """The body, unpacked. It is refused as soon as it is known to be over `limit`."""
    encoding = request.headers.get("Content-Encoding", "").strip().lower()
    if encoding not in ("", "identity", "gzip", "deflate"):
        raise _UnsupportedError("a Content-Encoding must be gzip or deflate")
    if (request.content_length or 0) > limit:
        raise too_large
    body = bytearray()
    async for piece in request.content.iter_any():
        body += piece
        if len(body) > limit:
            raise too_large
    if encoding in ("", "identity"):
        return bytes(body)
    unpacked = await asyncio.to_thread(_unpacked, bytes(body), limit + 1)
    if len(unpacked) > limit:
        raise too_large
    return unpacked


def _unpacked(body: bytes, most: int) -> bytes:
    unpacker = zlib.decompressobj(_GZIP_OR_ZLIB)
    try:
        unpacked = unpacker.decompress(body, most)
    except zlib.error as error:
        raise FormatError(f"the body cannot be unpacked: {error}") from error
    if len(unpacked) < most and (not unpacker.eof or unpacker.unused_data):
        raise FormatError("the body is not one whole packed stream")
    return unpacked


def _refusal(request: web.Request, status: HTTPStatus, reason: str) -> web.Response:
    """OTLP asks for a `google.rpc.Status`, in the request's encoding. Exporters log only the reason phrase."""
    from opentelemetry.proto.trace.v1.trace_pb2 import Status  # its `message` has the same field number

    message = f"firsthand: {reason}"
    phrase = "".join(letter if " " <= letter <= "~" else "?" for letter in message[:200])
    if request.content_type == _PROTOBUF:
        body = Status(message=phrase).SerializeToString()
        return web.Response(status=status, reason=phrase, body=body, content_type=_PROTOBUF)
    return web.json_response({"message": message}, status=status, reason=phrase)
