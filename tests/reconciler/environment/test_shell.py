import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firsthand_reconciler.checks.environment.shell import parse


@pytest.mark.parametrize(
    ("text", "programs", "writes"),
    [
        ("A=1 time make -j2 2>&1 | tee log && ./x.sh >> 'a b' # rm", ["make", "tee", "x.sh"], ["a b"]),
        ("cat <<-'E' > f\n\trm $(x)\n\tE\nls", ["cat", "ls"], ["f"]),
        ('echo "$(date "+%F)")" `id` $((1 + 2))', ["date", "id"], []),
        ("for f in a b; do wc $f; done; if [ -e x ]; then rm x; fi", ["wc", "rm"], []),
        ("diff <(sort a) b &>out \\\n  -u", ["sort", "diff"], ["out"]),
        ("a=(x y); [[ a > b ]] && cat <<E | wc >| n -l\n$(id)\nE", ["cat", "wc", "id"], ["n"]),
        ("command -v git", [], []),
        ("case $x in a|b) ls;; *) case y in c) id;; esac;; esac; wc", ["ls", "id", "wc"], []),
    ],
)
def test_programs_and_redirections(text, programs, writes):
    script = parse(text)
    assert [piece.name for piece in script.pieces if not piece.is_built_in] == programs
    assert [word.text for piece in script.pieces for word in piece.writes] == writes
    assert not script.opaque


@pytest.mark.parametrize(
    "text", ["$EDITOR x", ". ./env", "eval x", "echo 'open", "cat <<E\n`id`\nE", "$(" * 9999]
)
def test_what_may_run_anything_is_opaque(text):
    assert parse(text).opaque


@given(st.lists(st.text(max_size=8), max_size=4))
def test_quoted_words_come_back_exactly(words):
    (piece,) = parse(shlex.join(["program", *words])).pieces
    assert [(word.text, word.literal) for word in piece.words[1:]] == [(word, True) for word in words]


@given(st.text("ab $(){}`'\"\\<>|&;#\n=*-\0", max_size=30))
def test_no_text_hides_a_command_that_comes_before_it(text):
    script = parse(f"first\n{text}")
    assert script.opaque or script.pieces[0].name == "first"


def test_the_operators_between_pieces_are_kept():
    joints = [(piece.before, piece.name, piece.after) for piece in parse("a && b > f | c || d & e\nf").pieces]
    assert ["".join(joint) for joint in joints] == [";a&&", "&&b|", "|c||", "||d&", "&e;", ";f;"]
