"""Carries connections between the sandbox's loopback and the few places outside that are open to it.

A socket belongs to the network in which it was made. So the starter makes blank ones inside and hands them
out, and this module listens or connects with them.
"""

import asyncio
import contextlib
import socket
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from functools import partial

from firsthand_proto.errors import FirsthandError

MakeSocket = Callable[[socket.AddressFamily], Awaitable[socket.socket]]

_Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]
_LOOPBACKS = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"))
_DRAIN_SECONDS = 1.0
_BACKLOG = 1024


class Bridge:
    """`ports` says where each port inside leads. `published` are listeners outside that lead in."""

    def __init__(
        self, ports: Mapping[int, int], published: Mapping[int, list[socket.socket]] | None = None
    ) -> None:
        self._ports, self._published = dict(ports), published or {}
        self._make_socket: MakeSocket | None = None
        self._servers: list[asyncio.Server] = []
        self._connections: set[asyncio.Task[None]] = set()
        self._clients: dict[int, int] = {}
        self.carried = Counter[int]()  # connections, by port

    async def open(self, make_socket: MakeSocket) -> None:
        """Call once the sandbox exists, and before the harness starts."""
        self._make_socket = make_socket
        for port, target in list(self._ports.items()):
            await self._lead_out(port, target)
        for port, listeners in self._published.items():
            for listener in listeners:
                await self._serve(listener.dup(), port, partial(self._carry_in, port))

    async def add_port(self, port: int) -> None:
        """Leads one more port inside to the same port outside."""
        if port in self._published:
            raise FirsthandError(f"port {port} is published, so it leads into the sandbox and not out of it")
        if port in self._ports:
            return
        if self._make_socket:
            await self._lead_out(port, port)
        self._ports[port] = port

    def client_port(self, seen_outside: int) -> int | None:
        """The port inside from which a connection comes that a server outside sees from this one."""
        return self._clients.get(seen_outside)

    async def close(self) -> None:
        """Lets the connections finish for a moment."""
        self._make_socket = None
        while self._servers:
            self._servers.pop().close()
        if self._connections:
            _, stuck = await asyncio.wait(self._connections, timeout=_DRAIN_SECONDS)
            for task in stuck:
                task.cancel()
            await asyncio.gather(*stuck, return_exceptions=True)

    async def _socket_inside(self, family: socket.AddressFamily) -> socket.socket:
        if self._make_socket is None:
            raise ConnectionError("the sandbox has ended")
        return await self._make_socket(family)

    async def _lead_out(self, port: int, target: int) -> None:
        for family, address in _LOOPBACKS:
            try:
                listener = _bound(await self._socket_inside(family), address, port)
            except ConnectionError:
                raise
            except OSError as error:
                if family == socket.AF_INET6:  # not every machine has it
                    continue
                raise FirsthandError(
                    f"cannot listen on port {port} in the sandbox: {error.strerror}"
                ) from error
            await self._serve(listener, port, partial(self._carry_out, target))

    async def _serve(
        self, listener: socket.socket, port: int, carry: Callable[[_Stream], Coroutine[None, None, None]]
    ) -> None:
        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self.carried[port] += 1
            task = asyncio.create_task(carry((reader, writer)))
            self._connections.add(task)
            task.add_done_callback(self._connections.discard)

        self._servers.append(await asyncio.start_server(accept, sock=listener, backlog=_BACKLOG))

    async def _carry_out(self, target: int, inside: _Stream) -> None:
        with contextlib.closing(inside[1]), contextlib.suppress(OSError):
            outside = await _connect_outside(target)
            seen_outside = _port(outside, "sockname")
            self._clients[seen_outside] = _port(inside, "peername")
            try:
                await _splice(inside, outside)
            finally:
                self._clients.pop(seen_outside, None)

    async def _carry_in(self, port: int, outside: _Stream) -> None:
        with contextlib.closing(outside[1]), contextlib.suppress(OSError):
            await _splice(await self._connect_inside(port), outside)

    async def _connect_inside(self, port: int) -> _Stream:
        for family, address in _LOOPBACKS:
            client = await self._socket_inside(family)
            client.setblocking(False)
            try:
                await asyncio.get_running_loop().sock_connect(client, (address, port))
            except OSError:
                client.close()
                continue
            return await asyncio.open_connection(sock=client)
        raise ConnectionRefusedError


def listen_outside(port: int) -> list[socket.socket]:
    """Listeners for a published port, on this machine's loopback only."""
    listeners = [socket.create_server(("127.0.0.1", port), backlog=_BACKLOG)]
    with contextlib.suppress(OSError):
        listeners.append(socket.create_server(("::1", port), family=socket.AF_INET6, backlog=_BACKLOG))
    return listeners


def _bound(listener: socket.socket, address: str, port: int) -> socket.socket:
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((address, port))
    except OSError:
        listener.close()
        raise
    return listener


def _port(stream: _Stream, end: str) -> int:
    address = stream[1].get_extra_info(end)
    return int(address[1]) if isinstance(address, tuple) else 0


async def _connect_outside(target: int) -> _Stream:
    try:
        return await asyncio.open_connection("127.0.0.1", target)
    except ConnectionRefusedError:
        return await asyncio.open_connection("::1", target)


async def _splice(inside: _Stream, outside: _Stream) -> None:
    with contextlib.closing(inside[1]), contextlib.closing(outside[1]):
        for _, writer in (inside, outside):
            # asyncio does this only for sockets whose protocol it was told.
            with contextlib.suppress(OSError):
                writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await asyncio.gather(_copy(inside[0], outside[1]), _copy(outside[0], inside[1]))


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
        writer.write_eof()
    except OSError:
        writer.close()
