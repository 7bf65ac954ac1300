import contextlib
import json
import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firsthand_proto import envelope, payloads
from firsthand_proto.envelope import Base, Envelope
from firsthand_proto.errors import FormatError
from firsthand_proto.payloads import BodyWriter, read_bodies
from support.chains import MemoryChain

bodies = st.lists(
    st.sampled_from([b"a" * 70, b"\0\xff" * 50, b"\n"]) | st.binary(max_size=80), max_size=6
).map(b"".join)


def stored_bytes(turns, conversations=1):
    generator, chain = random.Random(1), MemoryChain()
    writer, histories = BodyWriter(chain), [[generator.randbytes(500).hex()] for _ in range(conversations)]
    for turn in range(turns):
        for history in histories:
            history.append(generator.randbytes(500).hex())
            writer.append("model.request", {}, json.dumps({"messages": history, "turn": turn}).encode())
    return sum(len(event.payload) for event in chain.events)


@given(st.lists(st.tuples(st.sampled_from("abc"), bodies), max_size=12), st.integers(1, 4), st.integers(1, 4))
def test_bodies_come_back_exactly_whatever_is_forgotten(files, max_depth, remembered):
    chain = MemoryChain()
    writer = BodyWriter(chain)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(envelope, "MAX_DEPTH", max_depth)
        for path, body in files:
            writer.append("record.file", {"path": path}, body)
        patch.setattr(payloads, "_REMEMBERED_BODIES", remembered)
        assert [(body.header["path"], body.data) for body in read_bodies(chain.events)] == files


@pytest.mark.parametrize("conversations", [1, 3])
def test_ten_times_the_turns_cost_at_most_twelve_times_the_bytes(conversations):
    assert stored_bytes(200, conversations) <= 12 * stored_bytes(20, conversations)


@given(bodies, bodies, st.data())
def test_a_damaged_envelope_never_gives_another_body(earlier, body, data):
    base = Base(1, 0, earlier)
    encoded = bytearray(Envelope.pack(b"{}", body, base).encode())
    encoded[data.draw(st.integers(0, len(encoded) - 1))] ^= data.draw(st.integers(1, 255))
    with contextlib.suppress(FormatError):
        assert Envelope.decode(bytes(encoded)).unpack(base) == body


def test_a_long_unchanged_start_costs_nothing():
    start = random.Random(1).randbytes(4 << 20)
    base = Base(1, 0, start + b"old end")
    encoded = Envelope.pack(b"", start + b"new end", base).encode()
    assert len(encoded) < 100
    assert Envelope.decode(encoded).unpack(base) == start + b"new end"


def test_a_bomb_and_a_missing_base_are_refused():
    with pytest.raises(FormatError, match="stated length"):
        replace(Envelope.pack(b"", bytes(50_000_000)), length=10).unpack()
    with pytest.raises(FormatError, match="limits"):
        Envelope.decode(replace(Envelope.pack(b"", b""), length=1 << 40).encode())
    with pytest.raises(FormatError, match="event 7"):
        Envelope.pack(b"", b"a" * 100, Base(7, 0, b"a" * 99)).unpack()


def test_a_digest_is_checked_also_where_the_hashing_of_the_start_is_carried_over():
    start, base = random.Random(1).randbytes(300_000), None
    bodies = [start + b"a", start + b"bc", start + b"bcd", start[:200_000] + b"e", start[:200_000] + b"ef"]
    for seq, body in enumerate(bodies, 1):
        packed = Envelope.pack(b"", body, base)
        with pytest.raises(FormatError, match="digest"):
            replace(packed, digest=Envelope.pack(b"", b"\0" + body[1:]).digest).as_base(seq, base)
        base = packed.as_base(seq, base)
        assert base.body == body


def test_a_body_that_quotes_the_far_start_of_its_base_comes_back():
    start = random.Random(1).randbytes(500_000)
    base, body = Base(1, 0, start + b"old"), start + start[:20_000]
    packed = Envelope.pack(b"", body, base)
    assert len(packed.data) < 1000
    assert packed.unpack(base) == body
