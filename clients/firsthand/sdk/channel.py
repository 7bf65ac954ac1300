"""The connection to one or more servers of a ledger: TLS, fail-over, and gRPC's errors as the product's."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import grpc

from firsthand.sdk.handshake import tls_trouble
from firsthand_ledger.files import read_pem
from firsthand_proto.errors import FirsthandError, RefusedError, UnreachableError, VerificationError
from firsthand_proto.text import split_addresses
from firsthand_proto.v1.conventions import (
    DEFAULT_PORT,
    MAX_MESSAGE_BYTES,
    RETRY_TRAILER,
    RUN_TRAILER,
    is_local,
)
from firsthand_proto.v1.index_pb2_grpc import IndexStub
from firsthand_proto.v1.ledger_pb2 import GetWriterRequest
from firsthand_proto.v1.ledger_pb2_grpc import LedgerStub
from firsthand_proto.v1.log_pb2_grpc import LogStub

PATIENCE_SECONDS = 3.0

_CALL_SECONDS = 60
_PASSING = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED)
_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.min_reconnect_backoff_ms", 5000),  # despite its name, the time allowed for connecting
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
)


class StatusError(RefusedError):
    def __init__(self, error: grpc.RpcError) -> None:
        super().__init__(f"the ledger refused: {error.details()}")
        pairs: Any = error.trailing_metadata() or ()
        trailers = dict(pairs)
        self.code = error.code()
        self.run: str = trailers.get(RUN_TRAILER, "")  # if that run alone was the cause
        self.retry_seconds = int(trailers.get(RETRY_TRAILER, 0)) / 1000  # if a rate limit was


class Server:
    """The address is checked at once. The channel is made on first use, which a starting run puts off."""

    def __init__(self, address: str) -> None:
        self.address, self._credentials = _target(address)
        self.uses_tls = self._credentials is not None
        self._channel: grpc.Channel | None = None
        self._making = threading.Lock()

    @property
    def channel(self) -> grpc.Channel:
        with self._making:
            if self._channel is None and self._credentials:
                self._channel = grpc.secure_channel(self.address, self._credentials, _OPTIONS)
            elif self._channel is None:
                self._channel = grpc.insecure_channel(self.address, _OPTIONS)
            return self._channel

    @cached_property
    def calls(self) -> dict[str, Any]:
        ledger: Any = LedgerStub(self.channel)
        log: Any = LogStub(self.channel)
        index: Any = IndexStub(self.channel)
        return {**vars(ledger), **vars(log), **vars(index)}

    def close(self) -> None:
        if self._channel:
            self._channel.close()


class Servers:
    """The embedded ledger restarts its server in `on_trouble`, and waits for its first start in `before_calling`."""

    def __init__(
        self,
        addresses: str,
        on_trouble: Callable[[], None] = lambda: None,
        before_calling: Callable[[], None] = lambda: None,
    ) -> None:
        self._all = [Server(address) for address in split_addresses(addresses)]
        if not self._all:
            raise FirsthandError("no server is named; write HOST:PORT")
        self._on_trouble, self._before_calling = on_trouble, before_calling
        self.current = self._all[0]

    @property
    def local(self) -> bool:
        return all(is_local(server.address) for server in self._all)

    def fail_over(self, failed: Server) -> None:
        self._on_trouble()
        if self.current is failed:
            self.current = self._all[(self._all.index(failed) + 1) % len(self._all)]

    def call(self, method: str, request: object, token: str, patience: float = PATIENCE_SECONDS) -> Any:
        return self.retrying(
            lambda server: server.calls[method](request, metadata=bearer(token), timeout=_CALL_SECONDS),
            patience,
        )

    def try_once(self, seconds: float, token: str) -> None:
        """Raises UnreachableError unless some server answers within that time. A refusal is an answer."""
        request, metadata = GetWriterRequest(), bearer(token)
        with suppress(StatusError):
            self.retrying(lambda server: server.calls["GetWriter"](request, seconds, metadata), patience=0)

    def retrying(self, attempt: Callable[[Server], Any], patience: float) -> Any:
        """Every call of the API is safe to repeat."""
        for server in self.attempts(patience):
            try:
                return attempt(server)
            except grpc.RpcError as error:
                if error.code() is grpc.StatusCode.DATA_LOSS:
                    raise VerificationError(f"the ledger is damaged: {error.details()}") from None
                if not is_passing(error):
                    raise StatusError(error) from None
                failure = server, error
        raise unreachable(*failure)

    def attempts(self, patience: float) -> Iterator[Server]:
        """Each server at least once, and on until patience runs out. Asking for the next reports a failure."""
        self._before_calling()
        deadline, tried = None, 0
        while True:
            server = self.current
            yield server
            deadline, tried = deadline or time.monotonic() + patience, tried + 1
            if tried >= len(self._all) and time.monotonic() >= deadline:
                return
            self.fail_over(server)
            time.sleep(min(0.25, 0.01 * tried))

    def close(self) -> None:
        for server in self._all:
            server.close()


def bearer(token: str) -> tuple[tuple[str, str], ...]:
    return (("authorization", f"Bearer {token}"),) if token else ()


def is_passing(error: grpc.RpcError) -> bool:
    # A connection that is cut in mid-message surfaces as one of the vaguer statuses.
    vague = error.code() in (grpc.StatusCode.UNKNOWN, grpc.StatusCode.INTERNAL)
    return error.code() in _PASSING or (vague and not (error.details() or "").startswith("internal error"))


def unreachable(server: Server, error: grpc.RpcError) -> UnreachableError:
    details = error.details() or ""
    if "failed to connect" in details and (trouble := tls_trouble(server.address, server.uses_tls)):
        return UnreachableError(f"cannot use the ledger at {server.address}, since {trouble}.")
    cause = details.rpartition("last error: ")[2]
    return UnreachableError(
        f"the ledger at {server.address} is not available ({cause}). "
        "Check that it is running, and FIRSTHAND_SERVER and the FIRSTHAND_TLS_* settings."
    )


def _target(address: str) -> tuple[str, grpc.ChannelCredentials | None]:
    scheme, _, target = ("", "", address) if address.startswith("unix:") else address.rpartition("://")
    if scheme not in ("", "grpc", "http", "grpcs", "https"):
        raise FirsthandError(f"{scheme}:// is not a ledger's address; write HOST:PORT or grpcs://HOST:PORT")
    target = target.rstrip("/")
    if not target.startswith("unix:") and not target.rpartition(":")[2].isdigit():
        target = f"{target}:{DEFAULT_PORT}"
    roots, key, certificate = (_pem(f"FIRSTHAND_TLS_{part}") for part in ("CA", "KEY", "CERT"))
    if bool(key) != bool(certificate):
        raise FirsthandError("set both FIRSTHAND_TLS_CERT and FIRSTHAND_TLS_KEY, or neither")
    may_be_plain = is_local(target) or os.environ.get("FIRSTHAND_ALLOW_PLAINTEXT") == "1"
    if scheme in ("grpc", "http") and not may_be_plain:
        raise FirsthandError(
            f"{target} is not a loopback address, and the token would travel in the clear. "
            "Use grpcs://, or set FIRSTHAND_ALLOW_PLAINTEXT=1."
        )
    wants_tls = scheme.endswith("s") or (not scheme and (roots or key or not may_be_plain))
    if wants_tls and not target.startswith("unix:"):
        return target, grpc.ssl_channel_credentials(roots, key, certificate)
    return target, None


def _pem(variable: str) -> bytes | None:
    path = os.environ.get(variable)
    return read_pem(Path(path)) if path else None
