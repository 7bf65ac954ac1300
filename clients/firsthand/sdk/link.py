"""One writer's append stream, shared by all its runs in this process: it reconnects, resends and spools."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import grpc

from firsthand.sdk.channel import Server, Servers, StatusError, bearer, is_passing
from firsthand.sdk.keyring import Identity
from firsthand.sdk.outbox import Outbox, Progress
from firsthand.sdk.spool import Spool, SpoolFullError
from firsthand_proto.errors import FirsthandError, RefusedError

log = logging.getLogger("firsthand")

MEMORY_BYTES = 32 << 20
STALL_SECONDS = 2.0  # a ledger that is silent for this long counts as away

_ONCE_SECONDS = 120  # a commit can wait for ever for a synchronous standby
_REQUESTS_IN_FLIGHT = 2
_LONGEST_PAUSE_SECONDS = 0.5
_LINGER_SECONDS = 0.01
_QUICK_BYTES, _QUICK_SECONDS = 1 << 20, 0.003


def _append_stream(
    server: Server, requests: Iterator[bytes], token: str, seconds: float | None = None
) -> Any:
    """Takes requests that are serialised already, and yields once for each acknowledgement."""
    append: Any = server.channel.stream_stream("/firsthand.v1.Ledger/Append")
    return append(requests, timeout=seconds, metadata=bearer(token))


def append_once(servers: Servers, request: bytes, token: str, patience: float) -> None:
    """Returns once the request is acknowledged, after waiting out any rate limit."""

    def attempt(server: Server) -> None:
        list(_append_stream(server, iter([request]), token, _ONCE_SECONDS))

    while True:
        try:
            servers.retrying(attempt, patience)
            return
        except StatusError as error:
            if not error.retry_seconds:
                raise
            time.sleep(error.retry_seconds)


class Link:
    """One that is `held` sends nothing until `release`, and meanwhile spools as if the ledger were away."""

    def __init__(
        self, servers: Servers, identity: Identity, spool_folder: Path, refused: Path, *, held: bool = False
    ) -> None:
        self._servers, self.identity, self._refused = servers, identity, refused
        self._spool = Spool(spool_folder, identity.credential.name)
        self.outbox = Outbox(self._spool)
        self.lock = threading.RLock()
        self.sendable, self._progressed = threading.Condition(self.lock), threading.Condition(self.lock)
        self._closed = threading.Event()
        self._away, self._disk_is_quick = True, False
        self._acknowledgements = 0
        self._stream: object = None
        self._call: Any = None
        self._thread = threading.Thread(target=self._keep_streaming, name="firsthand-append", daemon=True)
        if not held:
            self.release()

    def release(self) -> None:
        """Starts to send."""
        with self.lock:
            self._away = False
        self._thread.start()

    @property
    def has_room_in_flight(self) -> bool:
        return len(self.outbox.in_flight) < _REQUESTS_IN_FLIGHT

    def make_room(self) -> None:
        """Back-pressure: waits while the ledger is slow, and spools once it is away."""
        with self.lock:
            if not self.wait(lambda: self.outbox.memory < MEMORY_BYTES, STALL_SECONDS):
                self.outbox.spill()

    def write_ahead(self, progress: Progress, seq: int) -> None:
        """One fsync here takes a fraction of the time of a round trip through the ledger."""
        with self.lock:
            self._spill_ahead()
            self.make_durable(progress, seq)

    def write_ahead_if_quick(self) -> None:
        """For an event loop. On a quick disk, handing the work to a thread takes as long as the fsync."""
        if self._disk_is_quick and self.outbox.memory < _QUICK_BYTES and self.lock.acquire(blocking=False):
            try:
                self._spill_ahead()
            finally:
                self.lock.release()

    def _spill_ahead(self) -> None:
        self._spool.is_write_ahead, started = True, time.monotonic()
        with suppress(SpoolFullError):  # the ledger may yet take them
            self.outbox.spill()
        self._disk_is_quick = time.monotonic() - started < _QUICK_SECONDS

    def make_durable(self, progress: Progress, seq: int) -> None:
        def settled() -> bool:
            return max(progress.acknowledged, progress.spooled) >= seq or progress.refusal is not None

        with self.lock:
            if not self._progressed.wait_for(lambda: settled() or self._away, STALL_SECONDS) or not settled():
                try:
                    self.outbox.spill()
                except SpoolFullError:
                    if not self.wait(settled, STALL_SECONDS):  # the ledger may be only slow, or catching up
                        raise
            if progress.refusal:
                raise progress.refusal

    def wait(self, done: Callable[[], bool], patience: float, *, through_outage: bool = False) -> bool:
        """Waits for as long as acknowledgements keep coming, and `patience` after the last."""
        with self.lock:
            while not done():
                seen = self._acknowledgements

                def news(seen: int = seen) -> bool:
                    return done() or self._acknowledgements != seen

                self._progressed.wait_for(lambda: news() or (self._away and not through_outage), patience)
                if not news():
                    return False
            return True

    def close(self) -> None:
        """What the ledger has not acknowledged stays in the spool, for a later command."""
        self.wait(lambda: not (self.outbox.has_unsent or self.outbox.in_flight), STALL_SECONDS)
        with self.lock:
            self._closed.set()
            self.sendable.notify_all()
            if self._call:
                self._call.cancel()
        if self._thread.is_alive():
            self._thread.join()
        with self.lock:
            try:
                self.outbox.spill()
            finally:
                self._spool.leave()

    def _keep_streaming(self) -> None:
        failures = 0
        while not self._closed.is_set():
            server, before = self._servers.current, self._acknowledgements
            try:
                self._stream_to(server)
            except grpc.RpcError as error:
                # The error is the call itself, and must be freed now. Left to the interpreter's exit, its
                # finaliser can wait for ever on a lock that one of gRPC's daemon threads died holding.
                error.__traceback__ = None
                failures = failures + 1 if self._acknowledgements == before else 0
                if not self._closed.is_set():
                    self._closed.wait(self._recover(error, server, failures))
            with self.lock:
                self.sendable.wait_for(lambda: self.outbox.has_unsent or self._closed.is_set())

    def _stream_to(self, server: Server) -> None:
        with self.lock:
            if self._closed.is_set():
                return
            self._stream = object()
            self._call = _append_stream(server, self._requests(self._stream), self.identity.credential.token)
        try:
            for _ in self._call:
                self._acknowledged()
        finally:
            # However the stream ended: the next one's answers must not be taken for these requests'.
            with self.lock:
                self._stream = self._call = None
                self.sendable.notify_all()
                self.outbox.rewind()

    def _acknowledged(self) -> None:
        with self.lock:
            self.outbox.acknowledge()
            self._acknowledgements += 1
            self._away = False
            self._progressed.notify_all()
            if self.outbox.has_unsent:
                self.sendable.notify_all()

    def _requests(self, stream: object) -> Iterator[bytes]:
        """gRPC draws on this from a thread of its own."""

        def over() -> bool:
            return self._stream is not stream or self._closed.is_set()

        while True:
            with self.lock:
                was_idle = not self.outbox.has_unsent
                self.sendable.wait_for(lambda: over() or (self.outbox.has_unsent and self.has_room_in_flight))
                if was_idle and self._spool.is_write_ahead:
                    # Nobody waits for this send, and it would compete with the traffic that is being held.
                    self.sendable.wait_for(over, _LINGER_SECONDS)
                    if not (over() or self.outbox.has_unsent):
                        continue
                if over():
                    return
                request = self.outbox.next_request()
            yield request

    def _recover(self, error: grpc.RpcError, server: Server, failures: int) -> float:
        """Returns how long to pause before the next stream."""
        refusal = StatusError(error)
        if refusal.retry_seconds:
            return refusal.retry_seconds
        if refusal.run and not is_passing(error):
            self._give_up(refusal)
            return 0
        if error.code() is grpc.StatusCode.UNAUTHENTICATED and self.identity.reload():
            return 0
        # Anything else may pass, a token that is being replaced included, so the events are kept.
        with self.lock:
            if failures and self.outbox.has_unsent:
                if not self._away:
                    log.warning("the ledger is not taking events (%s); spooling them", error.details())
                self._away = True
                with suppress(SpoolFullError):
                    self.outbox.spill()
                self._progressed.notify_all()
        with suppress(FirsthandError):
            self._servers.fail_over(server)
        return min(_LONGEST_PAUSE_SECONDS, 0.02 * failures)

    def _give_up(self, refusal: StatusError) -> None:
        with self.lock:
            for progress in [chain for chain in self.outbox.chains() if chain.run == refusal.run]:
                kept = Spool(self._refused, self.identity.credential.name)
                progress.refusal = RefusedError(f"{refusal}. The events are kept in {self._refused}.")
                try:
                    kept.write(self.outbox.drop(progress))
                except SpoolFullError:
                    progress.refusal = refusal
                kept.leave()
            self._progressed.notify_all()
