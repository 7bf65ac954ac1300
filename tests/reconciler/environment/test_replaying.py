"""Patches and excerpts, without a run."""

import difflib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firsthand_proto.environment import Version, line_digests
from firsthand_reconciler.checks.environment.excerpts import Lines, compare
from firsthand_reconciler.checks.environment.patches import DoesNotApply, sections
from firsthand_reconciler.checks.environment.replay import Agrees, Differs, Undecided

LINES = st.lists(st.sampled_from(["a", "b", "", "  c", "1: d", "<e>", "# file", "-f", "2"]), max_size=12)
FILE = "def add(a, b):\n    return a - b\n\nprint(add(1, 2))\n"
FORMS = {
    "bare": lambda lines: "".join(f"{line}\n" for line in lines),
    "cat -n": lambda lines: "".join(f"{n:6}\t{line}\n" for n, line in enumerate(lines, 1)),
    "tagged": lambda lines: (
        "<content>\n" + "".join(f"{n}: {line}\n" for n, line in enumerate(lines, 1)) + "</content>"
    ),
}


def lines_of(text):
    return Lines(
        Version(path="calc.py", since_us=0, until_us=0, lines=line_digests(text, "seed"), seed="seed")
    )


@given(LINES, LINES)
def test_a_unified_diff_gives_the_text_that_it_was_made_from(before, after):
    before, after = (FORMS["bare"](["start", *side]) for side in (before, after))
    diff = "".join(difflib.unified_diff(before.splitlines(True), after.splitlines(True), "a/f", "b/f"))
    assert [section.apply(before) for section in sections(diff)] == ([after] if diff else [])


def test_a_patch_adds_moves_and_finds_its_place_after_an_anchor():
    patch = (
        "*** Begin Patch\n*** Add File: new\n+one\n+\n*** Update File: old\n*** Move to: moved\n"
        "@@ second\n-x\n+y\n@@\n+last\n*** Delete File: gone\n*** End Patch\n"
    )
    added, updated, deleted = sections(patch)
    assert (added.apply("was there\n"), deleted.verb, updated.target) == ("one\n\n", "Delete", "moved")
    assert updated.apply("first\nx\nsecond\nx\n") == "first\nx\nsecond\ny\nlast\n"
    with pytest.raises(DoesNotApply):
        updated.apply("second\n x\n")


@given(LINES, st.sampled_from(list(FORMS)))
def test_a_true_excerpt_never_differs(lines, form):
    assert not isinstance(
        compare(FORMS[form](lines), lines_of(FORMS["bare"](lines)), has_range=False), Differs
    )


@given(LINES, st.sampled_from(list(FORMS)), st.integers(0, 12))
def test_an_excerpt_with_a_line_of_its_own_never_agrees(lines, form, at):
    false = FORMS[form]([*lines[:at], "invented", *lines[at:]])
    assert not isinstance(compare(false, lines_of(FORMS["bare"](lines)), has_range=False), Agrees)


@pytest.mark.parametrize(
    ("text", "has_range", "result"),
    [
        ("2\t    return a - b", True, Agrees),
        ("2\t    return a - b", False, Differs),
        ("1\tdef add(a, b):\n\n(Showing lines 1-1 of 4.)", False, Agrees),
        ("1\tdef add(a, b):\n3\t\n4\tprint(add(1, 2))", False, Differs),
        ("1: def add(a, b):\n2:     return a - b\n3: \n4: print(add(1, 2))\n5 passed", False, Differs),
        ("1|def add(a, b):\n2|    return a - b\n3|\n4|print(add(1, 2))", False, Agrees),
        ("#1> def add(a, b):\n#2>     return a - b", False, Undecided),
        (f"calc.py has this:\n{FILE}", False, Agrees),
        (f"```python\n{FILE}```", False, Agrees),
        (f"{FILE}import evil\n", False, Differs),
        ("def add(a, b):\n[... truncated ...]\nprint(add(1, 2))", False, Undecided),
        (f"{FILE}\n\n--- Context ---\nThis folder is old.\n--- End ---", False, Undecided),
        (f"{FILE}\n\n<hook_context>\nMind the style.\n</hook_context>", False, Undecided),
        (f"{FILE}import evil\n\n--- Context ---\nThis folder is old.\n--- End ---", False, Differs),
        (f"{FILE}\n\n--- Context ---\nimport evil\n", False, Differs),
        ("File unchanged since last read.", False, Undecided),
    ],
)
def test_parts_and_notices(text, has_range, result):
    assert type(compare(text, lines_of(FILE), has_range=has_range)) is result
