"""The payload envelope: a header, and a body that is stored as its difference from an earlier one.

Requests resend the conversation and records are rewritten whole. With the earlier body as a Zstandard
prefix (`zstd --patch-from`), stored bytes grow with what is new.
"""

import struct
import sys
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from hashlib import sha256
from typing import TYPE_CHECKING, Self

from firsthand_proto.errors import FormatError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

if TYPE_CHECKING:
    from _hashlib import HASH as _Hash

MAX_BODY_BYTES = 256 << 20
MAX_DEPTH = 10_000  # bodies are read in order, so depth costs only a reader that jumps

_MAGIC = b"FHE"
_VERSION = 1
_FIXED = struct.Struct(">3sBBIQQ32sI")
_SMALLEST_WORTH_PACKING = 64
_MAX_WINDOW_LOG = 30
_NEAR_BYTES = 64 << 10
_ZSTD_BLOCK_BYTES = 128 << 10  # Zstandard spends some bytes on each block, also on an unchanged one


class Codec(IntEnum):
    RAW = 0
    ZSTD = 1
    ZSTD_FROM_BASE = 2
    BASE_THEN_ZSTD = 3  # eight bytes that say how much of the base's start is kept, then the rest as in 2


@dataclass(frozen=True)
class Base:
    """An earlier event of the same chain, unpacked."""

    seq: int
    depth: int
    body: bytes
    hashed: "tuple[int, _Hash] | None" = None  # so many of its first bytes, and the hash's state after them


@dataclass(frozen=True)
class Envelope:
    codec: Codec
    depth: int  # 0, or one more than the base's
    base: int  # the base's sequence number, or 0
    length: int
    digest: bytes
    header: bytes
    data: bytes

    @classmethod
    def pack(cls, header: bytes, body: bytes, base: Base | None = None) -> Self:
        if len(body) > MAX_BODY_BYTES:
            raise FormatError(f"a body of {len(body)} bytes is past the limit of {MAX_BODY_BYTES}")
        digest = sha256(body).digest()
        if len(body) < _SMALLEST_WORTH_PACKING:
            return cls(Codec.RAW, 0, 0, len(body), digest, header, body)
        if base is None or base.depth >= MAX_DEPTH or len(base.body) < _SMALLEST_WORTH_PACKING:
            return cls(Codec.ZSTD, 0, 0, len(body), digest, header, zstd.compress(body))
        if (kept := shared_prefix(base.body, body)) < _ZSTD_BLOCK_BYTES:
            codec, data = Codec.ZSTD_FROM_BASE, _compress_from(base.body, body)
        else:
            codec, data = Codec.BASE_THEN_ZSTD, kept.to_bytes(8) + _compress_from(base.body, body[kept:])
        return cls(codec, base.depth + 1, base.seq, len(body), digest, header, data)

    def encode(self) -> bytes:
        fixed = (self.codec, self.depth, self.base, self.length, self.digest, len(self.header))
        return _FIXED.pack(_MAGIC, _VERSION, *fixed) + self.header + self.data

    @classmethod
    def decode(cls, payload: bytes) -> Self:
        if len(payload) < _FIXED.size or not payload.startswith(_MAGIC):
            raise FormatError("not a payload envelope")
        _, version, codec, depth, base, length, digest, header_length = _FIXED.unpack_from(payload)
        if version != _VERSION or codec not in tuple(Codec):
            raise FormatError(f"envelope version {version} with codec {codec} needs a newer Firsthand")
        if length > MAX_BODY_BYTES or depth > MAX_DEPTH:
            raise FormatError(
                f"the envelope is past the limits of {MAX_BODY_BYTES} bytes and depth {MAX_DEPTH}"
            )
        data_start = _FIXED.size + header_length
        if data_start > len(payload) or not (codec >= Codec.ZSTD_FROM_BASE) == bool(base) == bool(depth):
            raise FormatError("malformed payload envelope")
        return cls(
            Codec(codec), depth, base, length, digest, payload[_FIXED.size : data_start], payload[data_start:]
        )

    def unpack(self, base: Base | None = None) -> bytes:
        return self.as_base(0, base).body

    def as_base(self, seq: int, base: Base | None) -> Base:
        """The body, unpacked for event `seq`. What it keeps of its base's start is not hashed again."""
        if self.base and (base is None or (base.seq, base.depth + 1) != (self.base, self.depth)):
            raise FormatError(f"the envelope's base, event {self.base}, is missing or at another depth")
        kept, frame = memoryview(b""), self.data
        if base and self.codec is Codec.BASE_THEN_ZSTD:
            kept, frame = memoryview(base.body)[: int.from_bytes(frame[:8])], frame[8:]
        prefix = base.body if base and self.base else None
        rest = frame if self.codec is Codec.RAW else self._decompress(frame, prefix, len(kept))
        start = _hash_of_start(kept, base)
        whole = start.copy()
        whole.update(rest)
        if len(kept) + len(rest) != self.length or whole.digest() != self.digest:
            raise FormatError("the envelope's body does not have its stated length and digest")
        return Base(seq, self.depth, b"".join([kept, rest]) if kept else rest, (len(kept), start))

    def _decompress(self, frame: bytes, base: bytes | None, kept: int) -> bytes:
        if base and kept > _NEAR_BYTES:
            # The library copies its prefix. Most frames reach only its end, and one that goes further fails.
            with suppress(FormatError):
                return self._decompress(frame, base[kept - _NEAR_BYTES :], 0)
        try:
            decompressor = zstd.ZstdDecompressor(
                None if base is None else zstd.ZstdDict(base, is_raw=True).as_prefix,
                {zstd.DecompressionParameter.window_log_max: _MAX_WINDOW_LOG},
            )
            return decompressor.decompress(frame, self.length + 1)
        except (zstd.ZstdError, ValueError) as error:
            raise FormatError(f"the envelope's body cannot be unpacked: {error}") from error


def _hash_of_start(start: memoryview, base: Base | None) -> "_Hash":
    done, state = base.hashed if base and base.hashed and base.hashed[0] <= len(start) else (0, sha256())
    state = state.copy()
    state.update(start[done:])
    return state


def shared_prefix(one: bytes, other: bytes | memoryview, start: int = 0) -> int:
    """How many of the first bytes of `other` stand in `one` at `start`."""
    low, high, view = 0, min(len(one) - start, len(other)), memoryview(other)
    while low < high:
        middle = (low + high + 1) // 2
        if one.startswith(view[low:middle], start + low):
            low = middle
        else:
            high = middle - 1
    return low


def _compress_from(base: bytes, body: bytes) -> bytes:
    # Without long-distance matching and a window over both, a large base is mostly forgotten.
    options: dict[int, int] = {
        zstd.CompressionParameter.compression_level: 1,
        zstd.CompressionParameter.enable_long_distance_matching: 1,
        zstd.CompressionParameter.window_log: max(10, (len(base) + len(body)).bit_length()),
    }
    return zstd.compress(body, options=options, zstd_dict=zstd.ZstdDict(base, is_raw=True).as_prefix)
