"""Whatever came before, a document reads as the standard parser reads it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firsthand_proto.errors import FormatError
from firsthand_reconciler.wire import repeats
from firsthand_reconciler.wire.repeats import Repeats

items = st.lists(
    st.sampled_from([{}, {"a": "é"}, {"a": "é]"}, {"a": ["x", {"b": 1}]}, "a", "a,", "\U0001f600"])
)
changes = st.tuples(st.integers(0, 12), items, st.sampled_from(["", "m", "ü"]), st.sampled_from([None, 1]))


@pytest.fixture(autouse=True, scope="module")
def small_limits():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(repeats, "_SHORTEST_REMEMBERED_BYTES", 0)
        patch.setattr(repeats, "_FIRST_LOOK_BYTES", 4)
        yield


def reader(read=lambda item: item):
    return Repeats(lambda keys, first: keys == ("list",), read)


@given(st.lists(changes, max_size=8))
def test_lists_that_grow_shrink_and_move_are_read_exactly(versions):
    parser, listed = reader(), []
    for kept, added, before, indent in versions:
        listed = [*listed[:kept], *added]
        document = {"before": before, "list": listed, "after": {"list": ["z"]}}
        body = json.dumps(document, indent=indent, ensure_ascii=False).encode()
        assert parser.parse(body) == (document | {"list": []}, {("list",): listed})


@given(items, st.data())
def test_damage_after_a_sound_document_is_refused_or_read_as_the_standard_parser_does(listed, data):
    parser, body = reader(), json.dumps({"list": listed, "n": 1}).encode()
    parser.parse(body)
    at = data.draw(st.integers(0, len(body) - 1))
    damaged = body[:at] + data.draw(st.sampled_from([b"", b",", b"]", b"}", b'"', b" "])) + body[at + 1 :]
    try:
        expected = json.loads(damaged)
    except ValueError:
        with pytest.raises(FormatError):
            parser.parse(damaged)
    else:
        outline, lists = parser.parse(damaged)
        assert outline | {keys[0]: found for keys, found in lists.items()} == expected


def test_each_distinct_item_is_read_once():
    read = []
    parser = reader(read.append)
    for listed in (["a"], ["a", "b"], ["c", "b", "a"], ["a", "b", "d"]):
        parser.parse(json.dumps({"list": listed}).encode())
    assert read == ["a", "b", "c", "d"]
