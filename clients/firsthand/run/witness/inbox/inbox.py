"""Adds what an agent reports to its run's harness chain, however it came."""

import asyncio
import secrets
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from firsthand.sdk.inbox import check_agent_kind, check_unit
from firsthand_proto.errors import FormatError
from firsthand_proto.events import MAX_PAYLOAD_BYTES, REFUSED, SESSION, TELEMETRY, UNIT
from firsthand_proto.payloads import from_json, to_json
from firsthand_reconciler.telemetry import otlp
from firsthand_reconciler.telemetry.otlp import Signal
from firsthand_reconciler.telemetry.spans import read_spans

MAX_EXPORT_BYTES = 32 << 20
MAX_SESSION_BYTES = 64 << 10  # of a name and its labels
MAX_SESSION_ID = 200


class Chain(Protocol):
    """The harness's chain in one run."""

    def append(self, kind: str, payload: bytes) -> int: ...

    async def aflush(self) -> None: ...


class Reported(NamedTuple):
    """One event of the agent's. `session` says which of its tasks a step belongs to."""

    kind: str
    payload: bytes
    session: str = ""


class TooLargeError(FormatError):
    """A report is past a limit of size."""


class Inbox:
    """One run's. Each method returns once its events are durable, and writes nothing if it refuses."""

    def __init__(self, chain: Chain) -> None:
        self._chain = chain

    async def open_session(self, name: str, labels: Mapping[str, str]) -> str:
        """Starts one task of the agent's, and returns its id."""
        session = secrets.token_hex(32)
        payload = to_json({"v": 1, "id": session, "name": name, "labels": dict(labels)})
        if len(payload) > MAX_SESSION_BYTES:
            raise TooLargeError(f"a session's name and labels may be at most {MAX_SESSION_BYTES >> 10} KiB")
        await self._write([(SESSION, payload)])
        return session

    async def report(self, events: Sequence[Reported]) -> None:
        """Adds the agent's own events."""
        await self._write(await asyncio.to_thread(lambda: [_checked(event) for event in events]))

    async def export(self, signal: Signal, data: bytes, *, is_json: bool) -> None:
        """Adds one OTLP export."""
        if len(data) > MAX_EXPORT_BYTES:
            raise export_too_large()
        if payload := await asyncio.to_thread(_worth_keeping, signal, data, is_json):
            await self._write([(TELEMETRY, payload)])

    async def note_refusal(self, reason: str) -> None:
        """An honest agent's steps can be lost to a limit, and an audit must not take them for left out."""
        await self._write([(REFUSED, to_json({"v": 1, "reason": reason}))])

    async def _write(self, events: Sequence[tuple[str, bytes]]) -> None:
        if any(len(payload) > MAX_PAYLOAD_BYTES for _, payload in events):
            raise TooLargeError(f"an event may be at most {MAX_PAYLOAD_BYTES >> 20} MiB")
        await asyncio.to_thread(lambda: [self._chain.append(kind, payload) for kind, payload in events])
        await self._chain.aflush()


def export_too_large() -> TooLargeError:
    """The refusal of an export that is past the limit."""
    return TooLargeError(
        f"an OTLP export may be at most {MAX_EXPORT_BYTES >> 20} MiB, unpacked; "
        "lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE"
    )


def _checked(event: Reported) -> tuple[str, bytes]:
    check_agent_kind(event.kind)
    if event.kind != UNIT:
        return event.kind, event.payload
    if len(event.session) > MAX_SESSION_ID or "/" in event.session:
        raise FormatError(f"a session's id has at most {MAX_SESSION_ID} characters, and no slash")
    step = from_json(event.payload)
    check_unit(step)
    step.pop("session", None)
    return UNIT, to_json(step | {"session": event.session} if event.session else step)


def _worth_keeping(signal: Signal, data: bytes, is_json: bool) -> bytes | None:
    """The export as JSON, once it has been read as an audit will read it. Ordinary logs are not kept."""
    export = from_json(data) if is_json else otlp.from_protobuf(data, signal)
    if export and not otlp.is_export(export):
        raise FormatError("an OTLP export must have `resourceSpans` or `resourceLogs`")
    if not read_spans([("", export)]):
        return None
    return data if is_json else to_json(export)
