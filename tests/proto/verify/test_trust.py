import json

import pytest

from firsthand_proto.errors import FormatError
from firsthand_proto.trust import Trust


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_trust_file_reads_however_it_was_saved(unplayed, encoding, newline):
    text = f"\n{unplayed.trust.encode().decode()}\n".replace("\n", newline)
    assert Trust.parse(text.encode(encoding)) == unplayed.trust


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": "other"}, "not a trust file"),
        ({"version": 2}, "newer Firsthand"),
        ({"origin": ""}, "origin"),
        ({"log_key": "ab"}, "log_key"),
        ({"enrolment_key": None}, "enrolment_key"),
        ({"authority_roots": "PEM"}, "authority_roots"),
        ({"authority_roots": ["PEM"]}, "no certificate"),
        ({"one_holder": "no"}, "one_holder"),
    ],
)
def test_a_wrong_field_is_named(unplayed, change, cause):
    with pytest.raises(FormatError, match=cause):
        Trust.parse(json.dumps(json.loads(unplayed.trust.encode()) | change).encode())


@pytest.mark.parametrize("data", [b"", b"[]", b"[" * 100_000, b"PK\x03\x04\xff"], ids=range(4))
def test_anything_else_says_how_to_get_one(data):
    with pytest.raises(FormatError, match="firsthand trust export"):
        Trust.parse(data)
