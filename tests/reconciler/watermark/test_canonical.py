import pytest
from hypothesis import given
from hypothesis import strategies as st

from firsthand_reconciler.harnesses.reading import read_path
from firsthand_reconciler.watermark.actions import sessions
from firsthand_reconciler.watermark.carriers import canonical, insert_carrier, read_action
from firsthand_reconciler.watermark.profile import CRITICAL, Q6, encode
from firsthand_reconciler.watermark.tools import action_text
from support.tools import CORPUS


def summary(text):
    action = canonical(text)
    return " ".join(filter(None, (action.kind, action.subtype, *action.targets)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cd /repo && cat 'My File.PY'", "locate whole my file.py"),
        ("nl -ba a/b.py | sed -n '1,9p'", "locate range b.py"),
        ("cat b.py | grep -n 'def f'", "search symbol b.py"),
        ("grep -nC 5 '^import x' b.py 2>/dev/null", "search import b.py"),
        ("rg -e 'a > b' src/", "search content src"),
        ("tail -n 5 log.txt", "locate tail log.txt"),
        ("find . -name '*.py' | xargs grep -l x", "search name"),
        ("find src -type f", "explore files src"),
        ("ls -R", "explore tree"),
        ("wc -l a.py", "explore meta a.py"),
        ("# look first\nls \\\n  src", "explore dir src"),
        ("cat <<'EOF' > a.py\nrm -rf x; it's\nEOF\npython a.py", "generate_fix a.py a.py"),
        ("cat >> a.py <<-END\n\tpytest\n\tEND", "generate_fix a.py"),
        ("sed -i.bak -e s/a/b/ a.py b.py", "generate_fix a.py b.py"),
        ("git apply <<E\n--- a/x.py\n+++ b/x.py\nE", "generate_fix x.py"),
        ("cat a.py; echo x | tee b.py", "generate_fix b.py"),
        ("A=1 timeout 60 uv run python -m pytest -k slow t.py 2>&1 | tail", "run_tests pytest t.py"),
        ("./tests/runtests.py forms > out.log", "run_tests runtests.py forms"),
        ("npm run test:unit", "run_tests run test:unit"),
        ("bash -lc 'cd x && cargo test'", "run_tests test"),
        ('python -c "print(1)"', "reproduce"),
        ("(cd x; node repro.js)", "reproduce repro.js"),
        ("git mv a.py b.py", "refactor a.py b.py"),
        ("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT && git diff", "terminal"),
        ("edit 3:4\nrm x\nend_of_edit", "generate_fix"),
        ("open a.py 30", "locate range a.py"),
        ("str_replace_editor view /r/a.py --view_range 1 9", "locate range a.py"),
        ("git diff", "other"),
        ("", "other"),
    ],
)
def test_commands(text, expected):
    assert summary(text) == expected


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("Read", {"file_path": "/r/a.py", "offset": 3}, "locate range a.py"),
        ("read", {"filePath": "/r/src"}, "explore dir src"),
        ("read_files", {"files": [{"path": "a.py"}, {"path": "b.py"}]}, "locate whole a.py b.py"),
        ("file_editor", {"command": "view", "path": "/r/a.py"}, "locate whole a.py"),
        ("str_replace_editor", {"command": "create", "path": "/r/a.py"}, "generate_fix a.py"),
        ("edit_file", {"file_path": "a.py"}, "generate_fix a.py"),
        ("grep_search", {"pattern": "class A"}, "search symbol"),
        ("Glob", {"pattern": "*.py"}, "search name"),
        ("apply_patch", "*** Begin Patch\n*** Update File: a.py\n", "generate_fix a.py"),
        ("exec", 'const r = await tools.exec_command({cmd: "pytest t.py"});', "run_tests pytest t.py"),
        ("shell", {"command": ["bash", "-lc", "cat a.py"]}, "locate whole a.py"),
        ("run_commands", {"commands": ["ls", "rm a.py"]}, "refactor a.py"),
        ("terminal", {"command": "rm a.py", "is_input": True}, "other"),
        ("finish", {}, "terminal"),
    ],
)
def test_tool_calls(tool, arguments, expected):
    assert summary(action_text(tool, arguments)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "cat *.py",
        'cat "$F"',
        "cat ~/a.py",
        "cat /dev/stdin",
        "grep -r x src",
        "cd x || cat a.py",
        "echo x | cat a.py",
        "cat a.py > b.py",
        "cat a.py && rm a.py",
        "grep $? a.py",
        "cat 'a\tb.py'",
    ],
)
def test_no_carrier_where_it_could_change_the_meaning_or_has_no_file(text):
    assert canonical(text).site is None


SHELL_LIKE = st.lists(
    st.sampled_from(
        [*"'\"\\\n;|&()<>`#$ {}", "cat ", "a.py ", "cd x && ", "<<E", "$(", "{ test -f ", "grep ", "-e "]
    )
    | st.characters(),
    max_size=14,
).map("".join)


@given(st.sampled_from(["", "cat ", "cd x; head "]), SHELL_LIKE)
def test_any_text_has_a_reading_and_a_rewrite_can_be_undone(start, rest):
    text = start + rest
    proposed, action = read_action(text)
    assert proposed == text
    for subtype in Q6[action.kind] if action.site else ():
        undone, marked = read_action(insert_carrier(text, action.site, subtype))
        assert (undone, marked.kind, marked.subtype, marked.targets) == (
            text,
            action.kind,
            subtype,
            action.targets,
        )


FIELDS = st.lists(st.text("ab", max_size=2) | st.binary(max_size=2) | st.integers(0, 2), max_size=3)


@given(FIELDS, FIELDS)
def test_the_encoding_is_unambiguous(ours, theirs):
    assert (encode(*ours) == encode(*theirs)) == (ours == theirs)


@pytest.mark.corpus
@pytest.mark.parametrize(
    "harness",
    ["aider", "cline", "codex", "gemini-cli", "mini-swe-agent", "opencode", "openhands", "swe-agent"],
)
def test_each_harness_s_edit_is_seen_with_its_target(harness):
    record = read_path(CORPUS / "captures" / harness / "basic" / "record")
    actions = [action.canonical for session in sessions(record.units).values() for action in session]
    assert any(action.kind in CRITICAL and "calc.py" in action.targets for action in actions)
