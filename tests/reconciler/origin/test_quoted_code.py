"""Code is found in what tools return, however they present it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firsthand_reconciler.origin.source import program_key
from firsthand_reconciler.origin.witnessed.text import program_in

CODE = 'import re\n\nOPEN = (\n    "a",\n)\n\n\n@cache\ndef route(kind):\n\n    return kind in OPEN\n'
PROSE = st.lists(
    st.sampled_from(["Here it is:", "```python", "```", "<file>", "Exit code: 0", "(End of file)"])
)


@pytest.mark.parametrize(
    "line",
    [
        "{text}",
        "{n:>6}\t{text}",
        "{n:>6}→{text}",
        "{n:05}| {text}",
        "{n}: {text}",
        "L{n}: {text}",
        "a.py:{n}:{text}",
    ],
)
@settings(max_examples=10)
@given(before=PROSE, after=PROSE)
def test_a_quoted_program_is_recovered(line, before, after):
    quoted = [line.format(n=n, text=text) for n, text in enumerate(CODE.splitlines(), 1)]
    assert program_key(program_in("\n".join([*before, *quoted, *after]))) == program_key(CODE)


def test_calls_that_a_text_quotes_are_left_out():
    assert program_in(f"{CODE}os.remove('x')\n").strip() == CODE.strip()
