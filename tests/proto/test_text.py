from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firsthand_proto.errors import FormatError
from firsthand_proto.text import decode_text, format_time, parse_time, to_us

MOMENT = datetime(2026, 3, 14, 21, 30, tzinfo=UTC)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_text_reads_the_same_however_it_was_saved(encoding):
    assert decode_text('{"a": "北京 é"}\r\n'.encode(encoding)) == '{"a": "北京 é"}\r\n'


def test_undecodable_text_names_the_byte():
    with pytest.raises(FormatError, match="byte 3"):
        decode_text("café".encode("cp1252"))


@pytest.mark.parametrize(
    "spelling",
    [
        MOMENT.timestamp(),
        str(int(MOMENT.timestamp()) * 1000),
        "2026-03-14T21:30:00Z",
        "2026-03-14t21:30:00z",
        " 2026-03-14 21:30 ",
        "2026-03-14 21:30:00 UTC",
        "2026-03-14 23:30:00 +0200",
        "2026-03-14T16:30:00.000-05:00",
        "20260314T213000Z",
        "2026/3/14 9:30 PM",
        "14.03.2026 21:30",
        "3/14/2026, 9:30:00 pm",
        "14 March 2026 21:30",
        "Mar 14, 2026 9:30 PM",
        "Sat, 14 Mar 2026 21:30:00 GMT",
    ],
)
def test_spellings_of_one_time(spelling):
    assert parse_time(spelling) == MOMENT


@pytest.mark.parametrize("spelling", ["01/02/2026", "", "soon", "2026-13-01", "1e400", float("nan")])
def test_what_is_unclear_is_not_guessed(spelling):
    with pytest.raises(FormatError):
        parse_time(spelling)


@given(st.datetimes(timezones=st.just(UTC)))
def test_a_formatted_time_parses_back(moment):
    assert parse_time(format_time(to_us(moment))) == moment.replace(microsecond=0)
