"""The supervisor's end of its socket to the starter."""

import asyncio
import contextlib
import json
import os
import socket
from collections import deque
from collections.abc import AsyncIterator, Mapping
from typing import Any


class Control:
    """Both sides write JSON lines. The starter also hands out sockets."""

    def __init__(self) -> None:
        self._ours, self.theirs = socket.socketpair()
        socket.send_fds(self._ours, [b"\n"], [2])  # the harness's standard error
        self._ours.setblocking(False)
        self._descriptors: deque[int] = deque()
        self._asking = asyncio.Lock()
        self._answers: asyncio.Queue[socket.socket | OSError] = asyncio.Queue()

    async def send(self, message: Mapping[str, object]) -> None:
        """For a message of any size."""
        await asyncio.get_running_loop().sock_sendall(self._ours, _line(message))

    def order(self, message: Mapping[str, object]) -> None:
        """For a short message that needs no answer."""
        with contextlib.suppress(OSError):
            self._ours.send(_line(message))

    async def make_socket(self, family: socket.AddressFamily) -> socket.socket:
        """A new socket in the starter's network. Somebody must be reading `messages` meanwhile."""
        async with self._asking:
            await self.send({"socket": family})
            answer = await self._answers.get()
        if isinstance(answer, OSError):
            raise answer
        return answer

    async def messages(self) -> AsyncIterator[dict[str, Any]]:
        """What the starter says, until it is gone."""
        buffer = b""
        while data := await self._receive():
            *lines, buffer = (buffer + data).split(b"\n")
            for message in map(json.loads, lines):
                if "socket" in message:
                    self._answers.put_nowait(self._socket(error=message["socket"]))
                else:
                    yield message

    def hang_up(self) -> None:
        """Tells the starter that nobody witnesses any more."""
        with contextlib.suppress(OSError):
            self._ours.shutdown(socket.SHUT_RDWR)
        self._answers.put_nowait(ConnectionError("the sandbox has ended"))

    def close(self) -> None:
        """Closes both ends."""
        self._ours.close()
        self.theirs.close()

    def _socket(self, error: int) -> socket.socket | OSError:
        if error:
            return OSError(error, os.strerror(error))
        if not self._descriptors:  # the kernel drops one for which this process has no room
            return ConnectionError("too many files are open")
        made = socket.socket(fileno=self._descriptors.popleft())
        made.set_inheritable(False)
        return made

    async def _receive(self) -> bytes:
        loop = asyncio.get_running_loop()
        readable = asyncio.Event()
        loop.add_reader(self._ours, readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(self._ours)
        try:
            data, descriptors, _, _ = socket.recv_fds(self._ours, 1 << 16, 4)
        except ConnectionError:
            return b""
        self._descriptors += descriptors
        return data


def _line(message: Mapping[str, object]) -> bytes:
    return json.dumps(message).encode() + b"\n"
