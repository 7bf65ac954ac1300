from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firsthand_proto.errors import FormatError, VerificationError
from firsthand_proto.events import ChainHasher, Standing
from firsthand_proto.keys import SigningKey
from firsthand_proto.leaves import read_leaf
from firsthand_proto.statements import Closing, Enrolment, Head, Manifest, Member, Signed

texts = st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]), max_size=8)
names = st.from_regex(r"[a-z][a-z0-9.]{0,5}", fullmatch=True)
integers = st.integers(-(2**63), 2**63 - 1)
digests = st.binary(min_size=32, max_size=32)
members = st.builds(
    Member, names, st.sampled_from([Standing.HARNESS, Standing.MODEL]), st.binary(max_size=32)
)


@st.composite
def manifests(draw):
    writers = tuple(draw(st.lists(members, min_size=1, max_size=3, unique_by=lambda member: member.name)))
    facts = {
        "name": draw(texts),
        "marking": draw(texts),
        "labels": draw(st.dictionaries(texts, texts, max_size=3)),
    }
    return Manifest(
        draw(texts), draw(st.binary(max_size=16)), draw(integers), writers[0].name, writers, **facts
    )


heads = st.lists(st.builds(Head, names, integers, digests), max_size=3).map(tuple)
statements = st.one_of(
    manifests(),
    st.builds(Closing, digests.map(bytes.hex), names, integers, heads),
    st.builds(Enrolment, texts, names, st.sampled_from(Standing), digests, st.booleans(), integers, integers),
)


@given(statements)
def test_a_statement_survives_its_encoding(statement):
    assert type(statement).decode(statement.encode()) == statement


@given(statements, st.data())
def test_changed_bytes_are_refused_or_mean_something_else(statement, data):
    encoded = statement.encode()
    at = data.draw(st.integers(0, len(encoded)))
    changed = encoded[:at] + data.draw(st.binary(max_size=5)) + encoded[at + data.draw(st.integers(0, 5)) :]
    try:
        assert (type(statement).decode(changed) == statement) == (changed == encoded)
    except FormatError:
        assert changed != encoded


@given(st.sampled_from([b"", b"firsthand/signed/v1\0", b"firsthand/opening/v1\0"]), st.binary(max_size=40))
def test_junk_is_no_leaf(start, junk):
    with pytest.raises(FormatError):
        read_leaf(start + junk + b"\xff")


@given(manifests())
def test_a_signature_covers_the_whole_statement(manifest):
    signed = Signed.by(SigningKey.generate(), manifest)
    signed.verify()
    for forged in (replace(signed, body=replace(manifest, harness="x").encode()), Signed.by(None, manifest)):
        with pytest.raises(VerificationError):
            forged.verify()


@given(
    st.lists(
        st.tuples(digests.map(bytes.hex), names, digests, integers, integers, digests, names), unique=True
    )
)
def test_different_events_have_different_hashes(events):
    assert len({ChainHasher(run, writer).hash(*rest) for run, writer, *rest in events}) == len(events)


@pytest.mark.parametrize(
    "facts", [{"name": "a\0b"}, {"name": "\ud83d"}, {"name": "x" * 1025}, {"labels": {"a": 1}}]
)
def test_a_manifest_refuses_what_the_ledger_could_not_keep(facts):
    with pytest.raises(FormatError):
        Manifest("ledger", b"", 0, "w", (Member("w", Standing.HARNESS, b""),), **facts).encode()
