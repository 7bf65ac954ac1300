"""What is kept of a stream: all of a short one, and both ends and a digest of a long one."""

import hashlib
from collections import deque
from typing import NamedTuple

END_BYTES = 512 << 10


class Kept(NamedTuple):
    """`tail` is empty if `head` is all."""

    size: int
    sha256: str | None
    head: bytes
    tail: bytes


class Keeper:
    """Is given a stream piece by piece."""

    def __init__(self) -> None:
        self.size = 0
        self._digest = hashlib.sha256()
        self._head = bytearray()
        self._tail: deque[bytes] = deque()
        self._tail_bytes = 0

    def add(self, data: bytes) -> None:
        """The next piece."""
        self.size += len(data)
        self._digest.update(data)
        room = END_BYTES - len(self._head)
        self._head += data[:room]
        if rest := data[room:]:
            self._tail.append(rest)
            self._tail_bytes += len(rest)
        while self._tail and self._tail_bytes - len(self._tail[0]) >= END_BYTES:
            self._tail_bytes -= len(self._tail.popleft())

    def kept(self) -> Kept:
        """So far."""
        head, tail = bytes(self._head), b"".join(self._tail)[-END_BYTES:]
        if len(head) + len(tail) == self.size:
            head, tail = head + tail, b""
        return Kept(self.size, self._digest.hexdigest(), head, tail)
