"""The gateway over gRPC: `gateway.proto`, and the standard health and reflection services."""

from collections.abc import Awaitable, Callable
from typing import Any

import grpc
from google.protobuf.message import DecodeError, Message
from grpc_health.v1 import health, health_pb2
from grpc_reflection.v1alpha import reflection, reflection_pb2

from firsthand.gateway.http import bearer_token, described
from firsthand.gateway.runs import Runs
from firsthand.run.witness.inbox.inbox import Inbox
from firsthand.run.witness.proxy.messages import Refusal
from firsthand_proto.v1 import gateway_pb2 as messages

_SERVICE = messages.DESCRIPTOR.services_by_name["Gateway"].full_name
_CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    404: grpc.StatusCode.UNAUTHENTICATED,
    429: grpc.StatusCode.RESOURCE_EXHAUSTED,
    503: grpc.StatusCode.UNAVAILABLE,
}


class RpcService:
    """`address` is the gateway's URL, since a gRPC server is not told by which name it was called."""

    def __init__(self, runs: Runs, address: str) -> None:
        self._runs, self._address = runs, address

    def handlers(self) -> list[grpc.GenericRpcHandler]:
        """What a `grpc.aio` server needs beside the inbox's own."""
        gateway = {
            "OpenRun": self._handler(messages.OpenGatewayRunRequest, self._open),
            "KeepRun": self._handler(messages.KeepGatewayRunRequest, self._keep),
            "CloseRun": self._handler(messages.CloseGatewayRunRequest, self._close),
        }
        checks = {"Check": self._handler(health_pb2.HealthCheckRequest, self._check)}
        names = [_SERVICE, "firsthand.v1.Ledger", health.SERVICE_NAME]
        describing: Any = grpc.stream_stream_rpc_method_handler(
            reflection.aio.ReflectionServicer(names).ServerReflectionInfo,
            reflection_pb2.ServerReflectionRequest.FromString,
            reflection_pb2.ServerReflectionResponse.SerializeToString,
        )
        return [
            grpc.method_handlers_generic_handler(
                reflection.SERVICE_NAME, {"ServerReflectionInfo": describing}
            ),
            grpc.method_handlers_generic_handler(_SERVICE, gateway),
            grpc.method_handlers_generic_handler(health.SERVICE_NAME, checks),
        ]

    async def find_inbox(self, secret: str) -> Inbox | None:
        """The inbox of the open run that has this secret."""
        try:
            return self._runs.find(secret).inbox
        except Refusal as refusal:
            self._runs.note_refusal(refusal.status, "")
            return None

    def _handler(self, shape: type[Message], answer: Callable[[Any, str], Awaitable[Message]]) -> Any:
        async def handle(request: bytes, context: grpc.aio.ServicerContext[bytes, bytes]) -> bytes:
            metadata: dict[str, Any] = dict(context.invocation_metadata() or ())
            token = bearer_token(metadata.get("authorization", ""))
            try:
                return (await answer(_parsed(shape, request), token)).SerializeToString()
            except Refusal as refusal:
                self._runs.note_refusal(refusal.status, "")
                await context.abort(_CODES[refusal.status], f"firsthand: {refusal}")

        return grpc.unary_unary_rpc_method_handler(handle)

    async def _open(self, request: messages.OpenGatewayRunRequest, token: str) -> Message:
        run, secret = await self._runs.open(token, request.name, request.labels)
        return messages.GatewayRun(**described(self._runs, run.id, secret, self._address))

    async def _keep(self, _: Message, secret: str) -> Message:
        self._runs.find(secret)
        return messages.KeepGatewayRunResponse()

    async def _close(self, request: messages.CloseGatewayRunRequest, secret: str) -> Message:
        return messages.CloseGatewayRunResponse(
            delivered=await self._runs.close(secret, failed=request.failed)
        )

    async def _check(self, _: Message, token: str) -> Message:
        return health_pb2.HealthCheckResponse(status="SERVING" if self._runs.is_serving else "NOT_SERVING")


def _parsed(shape: type[Message], request: bytes) -> Message:
    try:
        return shape.FromString(request)
    except DecodeError as error:
        raise Refusal(400, "the request is not a valid message") from error
