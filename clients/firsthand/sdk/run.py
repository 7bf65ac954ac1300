"""The SDK that agents use: open a run, emit events, leave."""

import asyncio
import atexit
import os
import threading
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Self

from firsthand.sdk import inbox
from firsthand.sdk.client import Client
from firsthand.sdk.inbox import UnitKind
from firsthand_proto.errors import FirsthandError, FormatError
from firsthand_proto.events import UNIT, Standing
from firsthand_proto.payloads import to_json

if TYPE_CHECKING:
    from firsthand.sdk.gateway import GatewayRun


current_run: "ContextVar[Run | None]" = ContextVar("firsthand_run", default=None)  # of the innermost `with`


class _OwnRun:
    """A run of the agent's own, chained and signed in this process."""

    session = ""

    def __init__(self, name: str, labels: Mapping[str, str] | None, server: str | None) -> None:
        self._client = Client(server)
        try:
            ledger = self._client._ledger(create=True)
            self._run = ledger.open([Standing.HARNESS], name=name, labels=dict(labels or {}))
        except BaseException:
            self._client.close()
            raise
        self._chain = self._run.chain(Standing.HARNESS)
        self.id, self.append, self.flush = self._run.id, self._chain.append, self._chain.flush

    @property
    def would_block(self) -> bool:
        return self._chain.would_block

    @property
    def base_url(self) -> str:
        # An error, since a model client that is given None calls its provider unwitnessed.
        raise FirsthandError(
            "no model witness watches this run, so it has no base URL. Set FIRSTHAND_GATEWAY to a gateway's "
            "URL, or start the program with `firsthand run`."
        )

    def fail(self) -> None:
        """No witness saw anything that the record could lack."""

    def export(self, spans: bytes) -> None:
        """Without a witness there is nothing to hold spans against."""

    def close(self) -> None:
        with self._client:
            self._chain.end()
            self._run.close()


class _WitnessedRun:
    """A session of the run that `firsthand run` opened around this process, and will close."""

    would_block = True

    def __init__(self, run: str, proxy_url: str, name: str, labels: Mapping[str, str] | None) -> None:
        self.id, self.base_url = run, proxy_url
        self.session = inbox.open_session(proxy_url, name, labels or {})

    def append(self, kind: str, payload: bytes) -> None:
        inbox.post(self.base_url, kind, payload, self.session)

    def export(self, spans: bytes) -> None:
        inbox.export(self.base_url, spans)

    def flush(self) -> None:
        """Each event was durable before `append` returned."""

    close = fail = flush


def _open_sink(
    name: str, labels: Mapping[str, str] | None, server: str | None, gateway: str | None
) -> "_OwnRun | _WitnessedRun | GatewayRun":
    surrounding, proxy_url = os.environ.get("FIRSTHAND_RUN"), os.environ.get("FIRSTHAND_PROXY_URL")
    if surrounding and proxy_url:
        return _WitnessedRun(surrounding, proxy_url, name, labels)
    if server and gateway:
        raise FirsthandError("a run is opened at a server or at a gateway, so give only one of them")
    gateway = (gateway or os.environ.get("FIRSTHAND_GATEWAY", "")).strip()
    if server or not gateway:
        return _OwnRun(name, labels, server)
    from firsthand.sdk.gateway import GatewayRun  # credentials are slow to load

    return GatewayRun(gateway, name, labels)


class Run:
    """An open run. It is safe to share between threads, and closes at exit if nothing closed it before."""

    def __init__(
        self,
        name: str = "",
        *,
        labels: Mapping[str, str] | None = None,
        server: str | None = None,
        gateway: str | None = None,
    ) -> None:
        self._sink = _open_sink(name, labels, server, gateway)
        self._process = os.getpid()
        self._closed = False
        self._closing = threading.Lock()
        self._last_kind: str | None = None
        self._before_closing: list[Callable[[], None]] = []
        self._outer: Run | None = None
        atexit.register(self.close)

    def __enter__(self) -> Self:
        self._outer = current_run.get()
        current_run.set(self)
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        current_run.set(self._outer)
        if raised:
            self._sink.fail()
        self.close()

    @property
    def id(self) -> str:
        return self._sink.id

    @property
    def base_url(self) -> str:
        """The base URL for this run's model client. At a gateway it holds a secret, and ends with the run."""
        return self._sink.base_url

    def emit(self, kind: str, payload: object) -> None:
        """Adds an event. Bytes are stored as they are, text as UTF-8, and anything else as JSON."""
        if self._closed:
            raise FirsthandError("the run is closed")
        if kind != self._last_kind:
            inbox.check_agent_kind(kind)
            self._last_kind = kind
        self._sink.append(kind, payload if type(payload) is bytes else _as_bytes(payload))

    def unit(
        self, kind: UnitKind, text: str, *, tool: str = "", call_id: str = "", exit_code: int | None = None
    ) -> None:
        """Adds a step of the agent's own record, which `firsthand audit` holds against the witnesses."""
        self.emit(UNIT, _unit(kind, text, tool, call_id, exit_code))

    def flush(self) -> None:
        """Returns once every event so far is durable: in the ledger, or in the spool while it is away."""
        self._sink.flush()

    def close(self) -> None:
        if os.getpid() != self._process:
            return  # a forked child's exit must not close its parent's run
        with self._closing:
            if not self._closed:
                self._closed = True
                atexit.unregister(self.close)
                for finish in self._before_closing:
                    finish()
                self._sink.close()


class AsyncRun:
    """`Run` for asyncio, opened by `async with`. Whatever might block happens off the event loop."""

    def __init__(
        self,
        name: str = "",
        *,
        labels: Mapping[str, str] | None = None,
        server: str | None = None,
        gateway: str | None = None,
    ) -> None:
        self._open = lambda: Run(name, labels=labels, server=server, gateway=gateway)
        self._opened: Run | None = None
        self._in_order = asyncio.Lock()

    async def __aenter__(self) -> Self:
        self._opened = (await asyncio.to_thread(self._open)).__enter__()
        return self

    async def __aexit__(self, raised: type[BaseException] | None, *_: object) -> None:
        current_run.set(self._run._outer)  # the thread below has only a copy of this context
        async with self._in_order:
            await asyncio.to_thread(self._run.__exit__, raised)

    @property
    def id(self) -> str:
        return self._run.id

    @property
    def base_url(self) -> str:
        """As `Run.base_url`."""
        return self._run.base_url

    async def emit(self, kind: str, payload: object) -> None:
        data = _as_bytes(payload)
        async with self._in_order:
            if self._run._sink.would_block:
                await asyncio.to_thread(self._run.emit, kind, data)
            else:
                self._run.emit(kind, data)

    async def unit(
        self, kind: UnitKind, text: str, *, tool: str = "", call_id: str = "", exit_code: int | None = None
    ) -> None:
        await self.emit(UNIT, _unit(kind, text, tool, call_id, exit_code))

    async def flush(self) -> None:
        await asyncio.to_thread(self._run.flush)

    @property
    def _run(self) -> Run:
        if self._opened is None:
            raise FirsthandError("the run is not open; use `async with firsthand.open_async_run(...) as run`")
        return self._opened


def open_run(
    name: str = "",
    *,
    labels: Mapping[str, str] | None = None,
    server: str | None = None,
    gateway: str | None = None,
) -> Run:
    """Opens a run, at `gateway` or FIRSTHAND_GATEWAY if either is set.

    Under `firsthand run` it is one session of the run that is being witnessed.
    """
    return Run(name, labels=labels, server=server, gateway=gateway)


def open_async_run(
    name: str = "",
    *,
    labels: Mapping[str, str] | None = None,
    server: str | None = None,
    gateway: str | None = None,
) -> AsyncRun:
    """`open_run`, for `async with`."""
    return AsyncRun(name, labels=labels, server=server, gateway=gateway)


def _unit(kind: str, text: str, tool: str, call_id: str, exit_code: int | None) -> dict[str, object]:
    if not all(isinstance(part, str) for part in (text, tool, call_id)):
        raise FormatError("a unit's text, tool and call id are strings; give a call's arguments as JSON text")
    optional = {"tool": tool, "call_id": call_id, "exit_code": exit_code}
    given = {key: value for key, value in optional.items() if value not in ("", None)}
    unit: dict[str, object] = {"kind": kind, "text": text, **given}
    inbox.check_unit(unit)
    return unit


def _as_bytes(payload: object) -> bytes:
    if isinstance(payload, bytes | bytearray | memoryview):
        return bytes(payload)
    if isinstance(payload, str):
        return payload.encode(errors="surrogatepass")
    try:
        return to_json(payload)
    except (TypeError, ValueError, RecursionError) as error:
        raise FormatError(f"a payload is bytes, text or something that JSON can hold: {error}") from error
