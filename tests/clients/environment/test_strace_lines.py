import os

from hypothesis import given
from hypothesis import strategies as st

from firsthand.run.witness.environment.facts import Blinded, Started, Touched
from firsthand.run.witness.environment.processes import Processes
from firsthand.run.witness.environment.strace import Parser

HARNESS = ['1 execve("/starter", ["starter"], 0x1) = 0', "1 fork() = 2", '2 execve("/h", ["h"], 0x1) = 0']


def follow(*lines):
    parser, processes = Parser(), Processes("/w", ["starter"])
    stamped = (
        line.replace(" ", f" 1.{n:06} (+     0.{1000 * bool(n):09}) ", 1).encode()
        for n, line in enumerate([*HARNESS, *lines])
    )
    facts = [fact for line in filter(None, map(parser.parse, stamped)) for fact in processes.follow(line)]
    return [*facts[1:], *processes.strays()]


def quoted(data):
    spelled = (f"\\{chr(b)}" if chr(b) in '"\\' else chr(b) if 32 <= b < 127 else f"\\{b:03o}" for b in data)
    return f'"{"".join(spelled)}"'


TRICKY = st.sampled_from(
    [b'"', b"\\", b") = 0", b" <unfinished ...>", b"3</x>", b'", O_RDONLY) = 3', b"\xff\n"]
)
WORDS = st.lists(TRICKY | st.binary(max_size=5), max_size=4).map(b"".join)


@given(st.lists(WORDS, max_size=4), st.booleans())
def test_any_arguments_come_back_exactly(argv, split):
    call = f'2 execve("/p", [{", ".join(map(quoted, argv))}], ["PATH=/x", "A=]"]'
    lines = [f"{call} <unfinished ...>", "2 <... execve resumed>) = 0"] if split else [f"{call})   = 0"]
    (fact,) = follow(*lines)
    assert (fact.argv, fact.variables) == (list(map(os.fsdecode, argv)), {"PATH": "/x"})


@given(WORDS)
def test_no_file_name_makes_a_write_look_like_a_read(name):
    (fact,) = follow(f"2 openat(AT_FDCWD</w>, {quoted(name)}, O_WRONLY|O_APPEND) = 3</w/a\\76b>")
    assert (fact.action, fact.path) == ("append", "/w/a>b")


def test_only_opens_that_can_change_a_file_count():
    flags = ["O_RDONLY|O_CLOEXEC", "O_RDONLY|O_CREAT", "O_RDONLY|O_NOCTTY|O_TRUNC", "O_RDWR|O_TMPFILE"]
    facts = follow(*(f'2 openat(AT_FDCWD</w>, "f", {flag}) = 3</w/f>' for flag in flags))
    assert [fact.action for fact in facts] == ["update", "replace"]


def test_a_child_that_speaks_first_or_is_gone_before_it_is_named_finds_its_parent():
    facts = follow(
        "2 vfork( <unfinished ...>",
        '30 execve("/a", ["a"], 0x1) = 0',
        "2 <... vfork resumed>) = 3 /* 30 in strace's PID NS */",
        "2 vfork( <unfinished ...>",
        '31 unlinkat(4</w/d>, "f", 0) = 0',
        "31 +++ exited with 0 +++",
        "2 <... vfork resumed>) = 4",
    )
    assert [type(fact) for fact in facts] == [Started, Touched]
    assert (facts[0].parent, facts[1].program, facts[1].path) == (1, 1, "/w/d/f")


def test_what_would_hide_calls_from_the_tracer_is_a_gap():
    listener = "2 seccomp(SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, {len=4}) = 3"
    assert [type(fact) for fact in follow(listener, '77 execve("/a", ["a"], 0x1) = 0')] == [Blinded, Blinded]
