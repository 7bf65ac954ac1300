"""Undoes a Content-Encoding piece by piece, within a bound on what comes out."""

import sys
import zlib
from collections.abc import Callable

import brotli

from firsthand_proto.errors import FormatError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_DECODED_BYTES = 256 << 20
_MAX_CODINGS = 4

_Step = Callable[[bytes, int], bytes]


class Decoder:
    """Feed it a body's pieces in order. A body that was cut gives as much as can be read."""

    def __init__(self, content_encoding: str, limit: int = MAX_DECODED_BYTES) -> None:
        names = [name.strip().lower() for name in content_encoding.split(",")]
        names = [name for name in reversed(names) if name not in ("", "identity")]
        if len(names) > _MAX_CODINGS or not set(names) <= _STEPS.keys():
            raise FormatError(f"the content encoding {content_encoding[:60]!r} is not supported")
        self._steps = [_STEPS[name]() for name in names]
        self._limit = limit
        self._room = [limit] * len(names)

    def feed(self, data: bytes) -> bytes:
        """What the next piece decompresses to."""
        for position, step in enumerate(self._steps):
            try:
                data = step(data, self._room[position] + 1) if data else b""
            except (zlib.error, brotli.error, zstd.ZstdError) as error:
                raise FormatError(f"the body does not decompress: {error}") from error
            self._room[position] -= len(data)
            if self._room[position] < 0:
                raise FormatError(f"the body decompresses to more than {self._limit >> 20} MiB")
        return data


class _Members:
    """gzip and Zstandard allow several streams end to end, and some servers flush that way."""

    def __init__(self, start: "Callable[[bytes], zlib._Decompress | zstd.ZstdDecompressor]") -> None:
        self._start = start
        self._stream: zlib._Decompress | zstd.ZstdDecompressor | None = None

    def __call__(self, data: bytes, room: int) -> bytes:
        output = bytearray()
        # Small slices, because the library copies whatever follows the end of a member.
        for offset in range(0, len(data), 1 << 14):
            piece = data[offset : offset + (1 << 14)]
            while piece and len(output) < room:
                if self._stream is None or self._stream.eof:
                    self._stream = self._start(piece)
                output += self._stream.decompress(piece, room - len(output))
                piece = self._stream.unused_data if self._stream.eof else b""
        return bytes(output)


def _inflater(first: bytes) -> "zlib._Decompress":
    # "deflate" is meant to have a zlib header, but some servers send the bare stream.
    return zlib.decompressobj(zlib.MAX_WBITS if first[0] & 0x0F == 8 else -zlib.MAX_WBITS)


def _gzip() -> _Step:
    return _Members(lambda _: zlib.decompressobj(zlib.MAX_WBITS | 16))


def _brotli() -> _Step:
    stream = brotli.Decompressor()
    return lambda data, room: bytes(stream.process(data, output_buffer_limit=room))


_STEPS: dict[str, Callable[[], _Step]] = {
    "gzip": _gzip,
    "x-gzip": _gzip,
    "deflate": lambda: _Members(_inflater),
    "br": _brotli,
    "zstd": lambda: _Members(lambda _: zstd.ZstdDecompressor()),
}
