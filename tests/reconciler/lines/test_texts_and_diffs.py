"""The parts of blame that need no run: reading diffs, and finding one text's lines in another."""

from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firsthand.run.witness.environment.diffs import Differ
from firsthand_reconciler.lines.alignment import kept, place, split
from firsthand_reconciler.lines.changes import FileChange
from firsthand_reconciler.lines.diffs import rewrite_of, with_texts
from firsthand_reconciler.lines.sliding import carried
from firsthand_reconciler.lines.words import Spelling
from firsthand_reconciler.secrets import Redactor
from firsthand_reconciler.units import EventRef

ODD = ["", "}", "def f():", "def g():", "  a", "  b", "x\r", "\f", "@@ -1 +1 @@", "--- a", "\\ No newline"]
LINES = st.lists(st.sampled_from(ODD), max_size=30)
TEXTS = LINES.map("\n".join)


def witnessed(before, after):
    diff = Differ(Redactor({}), lambda path: False).diff("a.py", before.encode(), after.encode())
    digests = (sha256(text.encode()).hexdigest() for text in (before, after))
    return FileChange("run", "/a.py", 0, EventRef("environment", 1), *digests, frozenset(), diff=diff)


@given(TEXTS, TEXTS)
def test_either_text_gives_the_other_through_the_witnesss_diff(before, after):
    for known in (before, after):
        (change,) = with_texts([witnessed(before, after)], [known.encode()])
        assert (change.before_text, change.after_text) == (before, after)


@given(TEXTS, TEXTS)
def test_a_diff_alone_says_where_each_line_goes(before, after):
    rewrite, new = rewrite_of(witnessed(before, after)), dict(enumerate(split(after)))
    added = {at: rewrite.new[at] for _, came in rewrite.holes for at in came}
    assert carried(dict(enumerate(split(before))), rewrite.holes) | added == new


@given(LINES, LINES, st.sets(st.integers(0, 30)))
def test_only_equal_lines_are_paired_and_in_their_order(old, new, unknown):
    placed = place({at: line for at, line in enumerate(old) if at not in unknown}, new)
    for pairs in (placed.items(), [(i, j) for j, i in kept(old, new).items()]):
        assert all(old[i] == new[j] for i, j in pairs)
        assert [j for _, j in sorted(pairs)] == sorted({j for _, j in pairs})
    assert kept(old, old) == {at: at for at in range(len(old))}


def test_a_new_function_does_not_take_the_ending_of_the_one_above():
    old = ["def f():", "  one()", "  return None", "", "def h():", "  two()"]
    new = ["def f():", "  edited()", "", "def g():", "  three()", "  return None", "", "def h():", "  two()"]
    assert kept(old, new) == {0: 0, 2: 3, 7: 4, 8: 5}


@pytest.mark.parametrize(
    ("call", "line", "replaced", "is_given"),
    [
        ('printf "x = \\"a\\"\\ny = 2\\n" >> f', 'x = "a"', None, True),
        ("echo 'x = 10' >> f", "x = 1", None, False),
        ("sed -i s/-/+/ f", "return a + b", "return a - b", True),
        ("sed -i s/-/+/ f", "return a * b", "return a - b", False),
        ("sed -i s/old/new/g f", "new_name = new_value", "old_name = old_value", True),
        ("sed -i 2d f", "limit = 2", "limit = 1", False),
    ],
)
def test_a_call_spells_out_a_line_or_what_changed_in_it(call, line, replaced, is_given):
    assert Spelling(call).gives(line, [replaced] if replaced else []) is is_given
