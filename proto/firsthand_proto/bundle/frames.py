"""A chain as bytes: for each event a fixed head, then its kind, signature and payload."""

import struct
from collections.abc import Callable, Container, Iterator
from hashlib import sha256

from firsthand_proto import layout
from firsthand_proto.errors import FormatError, VerificationError
from firsthand_proto.events import MAX_PAYLOAD_BYTES, SALT_BYTES, Event
from firsthand_proto.verify.chain import Position

Skim = Callable[[bytes, int], int]

# seq, time, received, prev, commitment, hash, salt; the lengths of kind, signature and payload.
_HEAD = struct.Struct(">qqq32s32s32s16sBBI")
_SKIMMED_HEAD = struct.Struct(">q16x32s32s32s16sBBI")
_ERASED = 0xFFFF_FFFF
_BLOCK_BYTES = 1 << 18  # small enough to stay in the processor's cache while it is hashed twice


def encode_frame(event: Event) -> bytes:
    kind, payload = event.kind.encode(), event.payload or b""
    erased = event.payload is None and event.salt is None
    salt = bytes(SALT_BYTES) if erased else event.salt or b""
    hashes = event.prev, event.commitment, event.hash
    if (
        any(len(value) != 32 for value in hashes)
        or len(salt) != SALT_BYTES
        or (event.payload is None and not erased)
        or max(len(kind), len(event.signature)) > 255
        or len(payload) > MAX_PAYLOAD_BYTES
    ):
        raise VerificationError(
            f"event {event.seq} of {event.writer} in run {event.run} is malformed, so it was changed in the "
            "database; `firsthand verify` says more"
        )
    lengths = len(kind), len(event.signature), _ERASED if erased else len(payload)
    head = _HEAD.pack(event.seq, event.time_us, event.received_us, *hashes, salt, *lengths)
    return b"".join((head, kind, event.signature, payload))


def decode_frames(
    run: str, writer: str, read: Callable[[int], bytes], skim: Skim | None = None
) -> Iterator[Event]:
    """`read(n)` gives n bytes, or fewer at the end. Frames that `skim` passes over are not decoded."""
    block, start = b"", 0
    while True:
        start = skim(block, start) if skim else start
        event, end = _decode_frame(run, writer, block, start)
        if event:
            yield event
            start = end
        elif more := read(max(end - len(block), _BLOCK_BYTES)):
            block, start = block[start:] + more, 0
            del more
        elif start < len(block):
            raise FormatError("it ends in the middle of an event")
        else:
            return


def _decode_frame(run: str, writer: str, block: bytes, start: int) -> tuple[Event | None, int]:
    """The event, if the block holds all of it, and the offset that it needs the block to reach."""
    if (kind_at := start + _HEAD.size) > len(block):
        return None, kind_at
    seq, time_us, received, prev, commitment, digest, salt, kind_bytes, signed, size = _HEAD.unpack_from(
        block, start
    )
    erased = size == _ERASED and not any(salt)
    if size > MAX_PAYLOAD_BYTES and not erased:
        raise FormatError(f"event {seq} has a payload of more than {MAX_PAYLOAD_BYTES} bytes")
    signature_at = kind_at + kind_bytes
    payload_at = signature_at + signed
    if (end := payload_at + (0 if erased else size)) > len(block):
        return None, end
    kind, signature = block[kind_at:signature_at].decode("latin-1"), block[signature_at:payload_at]
    salt, payload = (None, None) if erased else (salt, block[payload_at:end])
    return Event(
        run, writer, seq, kind, time_us, prev, salt, payload, commitment, digest, signature, received
    ), end


def skimmer(run: str, writer: str, at: Position, wanted: Container[str]) -> Skim:
    """Keeps the promise of `Skimmable`, and also stops at the `wanted` kinds.

    This loop sets a bundle's speed. Making an `Event`, or even calling `commit` and `ChainHasher`, would
    cost about as much as the hashing itself. Whatever it does not pass over gets the full check.
    """
    unpack, head_bytes, join = _SKIMMED_HEAD.unpack_from, _HEAD.size, b"".join
    payload_prefix = layout.domain("payload")
    event_prefix = layout.domain("event") + bytes.fromhex(run) + layout.join([writer.encode()])
    plain: set[bytes] = set()

    def skim(block: bytes, start: int) -> int:
        head, seq, pinned, limit = at.hash, at.seq, at.pinned, len(block)
        while (kind_at := start + head_bytes) <= limit:
            number, prev, commitment, digest, salt, kind_bytes, signed, size = unpack(block, start)
            payload_at = kind_at + kind_bytes
            end, kind = payload_at + size, block[kind_at:payload_at]
            if signed or end > limit or number != seq + 1 or prev != head or number in pinned:
                break
            if kind not in plain:
                name = kind.decode("latin-1")
                if name in wanted or name not in at.plain_kinds or not kind.isascii():
                    break
                plain.add(kind)
            if sha256(join((payload_prefix, salt, block[payload_at:end]))).digest() != commitment:
                break
            seq_and_time = block[start : start + 16]
            if sha256(join((event_prefix, prev, seq_and_time, commitment, kind))).digest() != digest:
                break
            head, seq, start = digest, number, end
        at.hash, at.seq, at.events = head, seq, at.events + seq - at.seq
        return start

    return skim
