"""A chain as bytes: for each event a fixed head, then its kind, signature and payload."""

import struct
from collections.abc import Callable, Iterator

from firsthand_proto.errors import FormatError, VerificationError
from firsthand_proto.events import MAX_PAYLOAD_BYTES, SALT_BYTES, Event

# seq, time, received, prev, commitment, hash, salt; the lengths of kind, signature and payload.
_HEAD = struct.Struct(">qqq32s32s32s16sBBI")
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


def decode_frames(run: str, writer: str, read: Callable[[int], bytes]) -> Iterator[Event]:
    """`read(n)` gives n bytes, or fewer at the end. This loop sets the speed of verifying a bundle."""
    unpack, head_bytes, new = _HEAD.unpack_from, _HEAD.size, tuple.__new__
    block, wanted = b"", 0
    while more := read(max(wanted, _BLOCK_BYTES)):
        block += more
        del more
        start, limit, wanted = 0, len(block), 0
        while (kind_at := start + head_bytes) <= limit:
            seq, time_us, received, prev, commitment, digest, salt, kind_bytes, signed, size = unpack(
                block, start
            )
            signature_at = kind_at + kind_bytes
            payload_at = signature_at + signed
            if size <= MAX_PAYLOAD_BYTES:
                end = payload_at + size
                payload = block[payload_at:end]
            elif size == _ERASED and not any(salt):
                end, payload, salt = payload_at, None, None
            else:
                raise FormatError(f"event {seq} has a payload of more than {MAX_PAYLOAD_BYTES} bytes")
            if end > limit:
                wanted = end - limit
                break
            kind, signature = block[kind_at:signature_at].decode("latin-1"), block[signature_at:payload_at]
            yield new(
                Event,
                (
                    run,
                    writer,
                    seq,
                    kind,
                    time_us,
                    prev,
                    salt,
                    payload,
                    commitment,
                    digest,
                    signature,
                    received,
                ),
            )
            start = end
        block = block[start:]
    if block:
        raise FormatError("it ends in the middle of an event")
