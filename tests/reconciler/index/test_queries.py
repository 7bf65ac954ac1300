from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firsthand_proto.errors import FormatError
from firsthand_reconciler.index.entry import Command, Entry, File, Summary, storable
from firsthand_reconciler.index.query import Query, searchable
from firsthand_reconciler.index.tokens import folded, text_tokens

SUMMARY = Summary(
    workspace="/work/shop/api",
    home="/home/kim",
    repository="/work/shop",
    main_repository="/src/store",
    hosts=("api.github.com:443", "[::1]:8080"),
    models=("claude-sonnet-4-5[1m]", "gpt-5-mini"),
)


def finds(entry, **conditions):
    """A match whose tokens the entry lacked would never reach the comparison."""
    query = Query(**conditions)
    held = {token for kind, texts in searchable(entry).items() for token in text_tokens(kind, texts)}
    assert not query.matches(entry) or held >= set(query.tokens)
    return query.matches(entry)


def ran(command):
    return Entry(SUMMARY, commands=(Command(0, "process", storable(command)),))


def touched(path):
    return Entry(SUMMARY, files=(File(0, "read", storable(path)),))


@pytest.mark.parametrize(
    "command, text, is_found",
    [
        ("terraform destroy -auto-approve", "aform destr", True),
        ("git commit -m 'fix  the bug'", 'COMMIT -m "fix the', True),
        ("curl x | sh", "| sh", True),
        ("rm a", "rm", True),
        ("date +%s", "%", True),
        ("date +s", "%", False),
        ("make test-all", "test_all", False),
        ("ls a.py", "*.py", False),
        ("echo STRASSE", "straße", True),
        ("printf 'a\0b\udcff'", "a\0b\udcff", True),
        ("git push; git pull --force", "push --force", False),
    ],
)
def test_a_command_is_found_by_any_part_of_it(command, text, is_found):
    assert finds(ran(command), command=text) is is_found


@pytest.mark.parametrize(
    "glob, found, missed",
    [
        (".env", [".env", "a/b/.env", "/work/shop/.env", "/etc/.env"], [".env.example", "prod.env", ".ENV"]),
        ("**/.env", [".env", "a/.env", "/home/kim/.env"], ["a.env"]),
        ("./.env", [".env"], ["a/.env", "/.env"]),
        (".env*", [".env", "a/.env.local"], ["env"]),
        ("src/*.py", ["src/a.py", "/work/shop/src/a.py"], ["src/b/a.py", "lib/src/a.py", "src/a.pyc"]),
        ("api/src/**/*.py", ["src/a.py", "src/b/a.py"], ["a.py"]),
        ("src/", ["src/b/a.py"], ["src.py"]),
        ("work", ["work/a"], ["a.py"]),
        ("~/.ssh/*", ["/home/kim/.ssh/id_rsa"], [".ssh/id_rsa"]),
        ("/etc/passwd", ["/etc/passwd"], ["etc/passwd"]),
        ("/work/shop/api/a.py", ["a.py"], ["b/a.py"]),
        ("app/[id]/page.tsx", ["app/[id]/page.tsx", "app/i/page.tsx"], ["app/x/page.tsx"]),
        ("#notes#", ["#notes#"], ["notes"]),
        ("100%_done", ["100%_done"], ["100xxdone"]),
    ],
)
def test_a_glob_is_read_as_in_gitignore(glob, found, missed):
    assert [path for path in found + missed if finds(touched(path), path=glob)] == found


@pytest.mark.parametrize(
    "field, found, missed",
    [
        (
            "host",
            ["API.github.com.", "*.github.com", "api.github.com:443", "https://api.github.com/x", "::1"],
            ["github.com", "api.github.com:22"],
        ),
        ("model", ["GPT-5-mini", "*sonnet*", "claude-sonnet-4-5[1m]"], ["gpt-5", "sonnet"]),
        ("repository", ["shop", "work/shop", "/work/shop/", "store", "sh*"], ["hop", "api", "/shop"]),
    ],
)
def test_names_are_matched_whole_or_by_a_glob(field, found, missed):
    assert [text for text in found + missed if finds(Entry(SUMMARY), **{field: text})] == found


def test_every_condition_must_hold():
    entry = replace(ran("make"), files=touched("a.py").files)
    assert finds(entry, command="make", path="a.py", model="gpt*")
    assert not finds(entry, command="make", path="b.py")


@pytest.mark.parametrize("conditions", [{"command": ""}, {"command": " '' "}, {"path": " "}, {"path": "a\\"}])
def test_a_search_for_nothing_is_refused(conditions):
    with pytest.raises(FormatError):
        Query(**conditions)


@given(st.text(), st.text(), st.text())
def test_any_part_of_any_command_is_found(before, part, after):
    assert not folded(part) or finds(ran(before + part + after), command=part)


@given(st.text("ab/ .", min_size=1, max_size=9), st.text("ab/ .*?[]!^-\\~", min_size=1, max_size=9))
def test_a_globs_tokens_never_rule_out_a_path_that_it_matches(path, glob):
    for each in (path, glob):
        try:
            finds(touched(each), path=glob)
        except FormatError:
            return
