"""The inbox over gRPC: OTLP's services, and the calls of the ledger's API that a non-signing writer makes."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import grpc

from firsthand.run.witness.inbox.inbox import Inbox, Reported, TooLargeError
from firsthand_proto.errors import FirsthandError, FormatError
from firsthand_proto.events import MAX_PAYLOAD_BYTES
from firsthand_proto.v1 import ledger_pb2
from firsthand_reconciler.telemetry.otlp import Signal

# From the token in a call's `authorization: Bearer TOKEN`, which is empty if there is none.
Find = Callable[[str], Awaitable[Inbox | None]]

OPTIONS = [("grpc.max_receive_message_length", MAX_PAYLOAD_BYTES + (1 << 20))]

_Context = grpc.aio.ServicerContext[Any, Any]
_COLLECTORS = {
    "trace.v1.TraceService": Signal.TRACES,
    "logs.v1.LogsService": Signal.LOGS,
    "metrics.v1.MetricsService": None,
}
_SERIALIZE = {"response_serializer": lambda message: message.SerializeToString()}


def handlers(find: Find) -> list[grpc.GenericRpcHandler]:
    """What a `grpc.aio` server needs in order to serve the inboxes that `find` gives."""
    service = _Service(find)
    unary, stream = grpc.unary_unary_rpc_method_handler, grpc.stream_stream_rpc_method_handler
    ledger: dict[str, Any] = {
        "OpenRun": unary(service.open_run, ledger_pb2.OpenRunRequest.FromString, **_SERIALIZE),
        "Append": stream(service.append, ledger_pb2.AppendRequest.FromString, **_SERIALIZE),
        "CloseRun": unary(service.close_run, ledger_pb2.CloseRunRequest.FromString, **_SERIALIZE),
    }
    services = {"firsthand.v1.Ledger": ledger}
    for name, signal in _COLLECTORS.items():
        services[f"opentelemetry.proto.collector.{name}"] = {"Export": unary(partial(service.export, signal))}
    return [grpc.method_handlers_generic_handler(name, methods) for name, methods in services.items()]


class _Service:
    """What the ledger calls a run is a session here."""

    def __init__(self, find: Find) -> None:
        self._find = find
        self._last_seqs: WeakKeyDictionary[Inbox, dict[str, int]] = WeakKeyDictionary()

    async def export(self, signal: Signal | None, data: bytes, context: _Context) -> bytes:
        async with self._inbox(context) as inbox:
            if signal:
                await inbox.export(signal, data, is_json=False)
        return b""

    async def open_run(self, request: ledger_pb2.OpenRunRequest, context: _Context) -> ledger_pb2.Run:
        async with self._inbox(context) as inbox:
            if request.signed_manifest:
                raise FormatError("the witness signs for the agent: give a name and labels, and no manifest")
            session = await inbox.open_session(request.name, request.labels)
        return ledger_pb2.Run(id=session, name=request.name)

    async def append(
        self, requests: AsyncIterator[ledger_pb2.AppendRequest], context: _Context
    ) -> AsyncIterator[ledger_pb2.AppendResponse]:
        async for request in requests:
            async with self._inbox(context) as inbox:
                heads = await self._append(inbox, request)
            yield ledger_pb2.AppendResponse(heads=heads)

    async def close_run(
        self, _: ledger_pb2.CloseRunRequest, context: _Context
    ) -> ledger_pb2.CloseRunResponse:
        """The run is its witness's to close, so there is no receipt."""
        async with self._inbox(context):
            return ledger_pb2.CloseRunResponse()

    async def _append(self, inbox: Inbox, request: ledger_pb2.AppendRequest) -> list[ledger_pb2.Head]:
        """An event with a `seq` that its session has reached is a resend."""
        known = self._last_seqs.setdefault(inbox, {})
        before = {batch.run: known.get(batch.run, 0) for batch in request.batches}
        reached = dict(before)
        events, heads = [], []
        for batch in request.batches:
            for event in batch.events:
                if not event.seq or event.seq > reached[batch.run]:
                    reached[batch.run] = event.seq or reached[batch.run] + 1
                    events.append(Reported(event.kind, event.payload, batch.run))
            heads.append(ledger_pb2.Head(run=batch.run, seq=reached[batch.run]))
        known.update(reached)  # before the write, which goes on if the caller hangs up and resends
        try:
            await inbox.report(events)
        except FormatError:
            known.update(before)
            raise
        return heads

    @asynccontextmanager
    async def _inbox(self, context: _Context) -> AsyncIterator[Inbox]:
        metadata: dict[str, Any] = dict(context.invocation_metadata() or ())
        inbox = await self._find(metadata.get("authorization", "").removeprefix("Bearer ").strip())
        if inbox is None:
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, "the token is not that of an open run")
        try:
            yield inbox
        except FormatError as error:
            if isinstance(error, TooLargeError):
                await inbox.note_refusal(str(error))
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, f"firsthand: {error}")
        except (FirsthandError, OSError) as error:
            await context.abort(
                grpc.StatusCode.UNAVAILABLE, f"firsthand: this could not be recorded: {error}"
            )
