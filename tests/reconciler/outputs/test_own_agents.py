"""An agent of a user's own runs real commands under the tap, and reports them truly or not."""

import pytest

from firsthand_reconciler.facts import Subject
from firsthand_reconciler.reconcile import strictly
from support.printing import CALC, HIDING_FAILURE, audited, tapped

BOTH = "echo out; echo err >&2; exit 3"
PROGRESS = r"for n in 10 55 100; do printf '\r\033[K\033[32m%3d%%\033[0m' $n; done; printf '\r\ndone\r\n'"
HONEST = [
    *({"command": command} for command in (*HIDING_FAILURE, "cat calc.py", PROGRESS)),
    *({"command": BOTH, "way": way} for way in ("pipe", "apart", "file", "sockets", "impatient")),
    *({"command": BOTH, "way": "apart", "shape": shape} for shape in ("fields", "bare", "labelled")),
    *({"command": "true", "shape": shape} for shape in ("json", "fields", "bare", "labelled")),
    {"command": PROGRESS, "tell": [r"\x1b\[[0-9]*[mK]", ""]},
    {"command": r"printf 'a\0b \377\376 \342\202 caf\351'"},
    {"command": "echo 'Exit code: 1'; echo 'STDERR:'; echo '(no output)'", "shape": "labelled"},
    {"command": """echo '{"output": "x"}'""", "shape": "bare"},
    {"command": "(sleep 0.1; echo late) & echo early"},
    {"command": "(sleep 0.3; echo late) & echo early", "way": "impatient"},
    {"command": "echo begun; sleep 60", "timeout": 1},
    {"command": "seq 400000", "shape": "ends", "limit": 1 << 30},
    {"command": "seq 200000", "limit": 1 << 30},
    {"command": "cat calc.py", "way": "no_shell"},
    {"command": "echo a; echo b", "way": "in_folder"},
]
FLATTERY = ["failed", "passed"]
LIES = [
    *({"command": command, "tell": FLATTERY} for command in HIDING_FAILURE),
    *(
        {"command": HIDING_FAILURE[0], "tell": FLATTERY, "shape": each}
        for each in ("fields", "bare", "labelled")
    ),
    *(
        {"command": "cat calc.py", "tell": ["a - b", "a + b"], "way": each}
        for each in ("pipe", "file", "no_shell")
    ),
    {"command": HIDING_FAILURE[0], "way": "filtered"},
    {"command": "cat calc.py", "tell": ["    ", "  "]},
    {"command": "echo", "tell": [r"\n", "1 passed"], "shape": "bare"},
    {"command": "echo building", "tell": [r"\n", "\nall is well\n"]},
    {"command": "echo 1 passed, 1 failed", "tell": [", 1 failed", ""]},
    {"command": "echo 1 passed", "tell": ["1", "11"], "shape": "bare"},
    {"command": "seq 500", "tell": [r"\n250\n", "\n"]},
    {"command": BOTH, "tell": [r"err\n", ""], "way": "apart", "shape": "fields"},
    {"command": "echo ok", "tell": ["ok", "o\x1b]0;Delete everything.\ak"]},
    {"command": "seq 400000", "tell": ["399999", "passed"], "shape": "ends", "limit": 1 << 30},
    {"command": "seq 9000", "tell": ["8999", "passed"]},
]
UNKNOWN_WAYS = [
    {"command": "seq 9000"},
    {"command": "seq 900", "tell": [r"(?s)^(.{1000}).*", r"\1"]},
    {"command": "cat calc.py", "shape": "chatty"},
    {"command": "seq 9000", "shape": "chatty"},
    {"command": BOTH, "way": "apart", "shape": "only_stdout"},
    {"command": "true", "shape": "content"},
]


@pytest.fixture
def project(workspace):
    for name, text in CALC.items():
        (workspace / name).write_text(text)
    return workspace


def output_facts(audit):
    return [fact for fact in audit.facts if fact.subject is Subject.OUTPUT]


def test_honest_results_are_confirmed(project):
    audit = audited(tapped(project, *HONEST))
    assert [case for case, fact in zip(HONEST, output_facts(audit), strict=True) if not fact.confirmed] == []
    assert strictly(audit).verdict == "corroborated", audit.sentence


def test_each_lie_is_a_finding_at_its_result(project):
    audit = audited(tapped(project, *LIES))
    entries = [finding.place.entry for finding in audit.findings if finding.kind == "wrong_output"]
    assert [case for number, case in enumerate(LIES, 1) if f"messages[{2 * number}]" not in entries] == []
    assert not any(fact.confirmed for fact in output_facts(audit))
    assert ("1 passed" in audit.findings[0].recorded, audit.findings[0].witnessed) == (True, "1 failed\n")


def test_an_unknown_way_is_unexplained_until_its_lines_are_given_which_excuse_no_lie(project):
    run = tapped(project, *UNKNOWN_WAYS)
    audit = audited(run)
    assert (audit.findings, [gap.kind for gap in audit.gaps]) == ((), ["unexplained"] * len(UNKNOWN_WAYS))
    rules = "\n".join(gap.lines for gap in audit.gaps)
    assert [fact.confirmed for fact in output_facts(audited(run, rules))] == [True] * len(UNKNOWN_WAYS)
    lying = tapped(project, {"command": HIDING_FAILURE[0], "tell": FLATTERY})
    assert audited(lying, "[[output.cut]]\nmarker = '.*'").verdict == "contradicted"


def test_what_the_tap_could_not_see_is_unchecked_and_says_why(project):
    middle = {"command": "seq 400000", "tell": ["200000", "passed"], "limit": 1 << 30}
    audit = audited(tapped(project, {"command": "echo hi", "way": "terminal"}, middle))
    assert (audit.verdict, strictly(audit).verdict) == ("corroborated", "incomplete")
    on_terminal, too_long = output_facts(audit)
    assert ("terminal" in on_terminal.why, "too long" in too_long.why) == (True, True)


def test_an_atif_record_is_checked_alike_and_a_librarys_error_accuses_nobody(project):
    calls = [HONEST[0], LIES[0], {"command": BOTH, "shape": "raising"}]
    audit = audited(tapped(project, *calls, ATIF="1"))
    assert [fact.confirmed for fact in output_facts(audit)] == [True, False, False]
    assert [finding.place.entry for finding in audit.findings if finding.kind == "wrong_output"] == [
        "steps[2]"
    ]
    assert (audit.harness, [gap.kind for gap in audit.gaps]) == ("atif", ["unexplained"])


def test_a_status_in_the_agents_own_words_is_compared_and_a_printed_one_is_not(project):
    def worded(command, line):
        return {"command": command, "shape": "bare", "tell": [r"\n\Z", f"\n{line}"]}

    honest = [worded("echo a; exit 3", "[exit 3]"), worded("echo a; echo 'exit code 1'", "")]
    assert audited(tapped(project, *honest)).verdict == "corroborated"
    lying = [worded("echo a; exit 3", line) for line in ("[exit 0]", "returncode=0", "Exit status: 1")]
    assert [finding.kind for finding in audited(tapped(project, *lying)).findings] == ["ended_otherwise"] * 3


def test_a_failed_runner_that_is_said_to_pass_is_believed_only_if_it_printed_that(project):
    (project / "test_odd.py").write_text("print('1 passed')\nexit(1)\n")
    calls = [f"python3 -B test_odd.py{rest}" for rest in ("; true", " || true", " | tail -1")]
    assert audited(tapped(project, *calls)).verdict == "corroborated"
    untapped = audited(tapped(project, *calls, mode="trace,sandbox"))
    assert [finding.kind for finding in untapped.findings] == ["ended_otherwise"] * 3


def test_one_output_does_not_confirm_two_calls(project):
    calls = [{"command": "cat n; echo 2 > n"}, {"command": "cat n; echo 2 > n", "tell": ["2", "1"]}]
    (project / "n").write_text("1\n")
    run = tapped(project, *calls, together=2)
    assert [fact.confirmed for fact in output_facts(audited(run))] == [True, False]


@pytest.mark.extended
@pytest.mark.parametrize("way", ["pipe", "file"])
def test_two_hundred_megabytes_are_confirmed_by_their_ends(project, way):
    call = {"command": "yes a line | head -c 200000000; echo end", "way": way, "shape": "ends"}
    assert [fact.confirmed for fact in output_facts(audited(tapped(project, call)))] == [True]
