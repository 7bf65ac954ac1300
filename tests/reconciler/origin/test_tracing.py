import pytest

from firsthand_proto.errors import FirsthandError
from firsthand_reconciler.origin.published import Budget
from support.origins import PROBE, RELAY, router, told, trace

A, BAD_A, T = router("aaaaaa"), router("aaaaaa", True), router("tttttt")
REWRITTEN_A = router("aaaaaa", True, "helper")

CASES = {
    "an independent occurrence is not the source of a local fault": (
        [("X:0", 1, router("xxxxxx", True)), ("T:0", 2, T), ("T:1", 3, router("tttttt", True))],
        ("local", "T:1"),
    ),
    "an agent that copied from the target is later": (
        [("T:0", 1, A), ("T:1", 2, BAD_A), ("B:0", 3, BAD_A)],
        ("local", "T:1"),
    ),
    "a fault that comes back from another agent is still local": (
        [("T:0", 1, BAD_A), ("B:0", 2, BAD_A), ("T:2", 3, T), ("T:1", 4, BAD_A)],
        ("local", "T:0"),
    ),
    "the source's function needs its helpers": (
        [("A:0", 1, REWRITTEN_A), ("T:0", 2, T), ("T:1", 3, BAD_A)],
        ("external", "A:0"),
    ),
    "two sources tie in time": (
        [("A:0", 1, BAD_A), ("B:0", 1, BAD_A), ("T:0", 0, T), ("T:1", 3, REWRITTEN_A)],
        ("ambiguous", "A:0", "B:0"),
    ),
    "the target ties with its source": (
        [("A:0", 3, BAD_A), ("T:0", 0, T), ("T:1", 3, BAD_A)],
        ("ambiguous", "A:0", "T:1"),
    ),
    "a tie between recipients does not matter": (
        [("A:0", 1, BAD_A), ("B:0", 3, REWRITTEN_A), ("T:0", 0, T), ("T:1", 3, REWRITTEN_A)],
        ("external", "A:0"),
    ),
    "parent links pick the right branch": (
        [
            ("A:0", 1, A, None),
            ("A:1", 2, router("zzaaaa", True), 0),
            ("A:2", 3, BAD_A, 0),
            ("T:1", 5, REWRITTEN_A),
        ],
        ("external", "A:2"),
    ),
    "twin branches both fit a rewrite": (
        [("A:0", 1, A, None), ("A:1", 2, BAD_A, 0), ("A:2", 3, BAD_A, 0), ("T:1", 5, REWRITTEN_A)],
        ("ambiguous", "A:1", "A:2"),
    ),
    "a verbatim copy tells twin branches apart": (
        [("A:0", 1, A, None), ("A:1", 2, BAD_A, 0), ("A:2", 3, REWRITTEN_A, 0), ("T:1", 5, REWRITTEN_A)],
        ("external", "A:2"),
    ),
    "a fault removed and adopted anew has the second source": (
        [
            ("A:0", 1, BAD_A),
            ("T:5", 2, BAD_A),
            ("T:6", 3, A),
            ("B:0", 4, router("bbbbbb", True)),
            ("T:1", 5, router("bbbbbb", True, "loop")),
        ],
        ("external", "B:0"),
    ),
    "a fault removed and reintroduced by the source has the second version": (
        [
            ("A:0", 1, router("zaaaaa", True)),
            ("A:1", 2, A),
            ("A:2", 3, BAD_A),
            ("T:1", 5, REWRITTEN_A),
        ],
        ("external", "A:2"),
    ),
    "a one-word slip in an agent's own code may be a coincidence": (
        [("X:0", 1, REWRITTEN_A), ("T:0", 2, A), ("T:1", 3, BAD_A)],
        ("ambiguous", "T:1", "X:0"),
    ),
    "a relay's revision lands on an independent occurrence": (
        [("X:0", 0, router("aaaaab", True, "helper")), *RELAY[1:4], *RELAY[5:9]],
        ("ambiguous", "A:1", "X:0"),
    ),
    "adopted and revised in one version": (
        [("A:0", 1, A), ("A:1", 2, BAD_A), ("T:0", 3, T), ("T:1", 4, router("aaaaab", True, "loop"))],
        ("ambiguous", "A:1", "T:1"),
    ),
    "an adoption replaces a fault of the agent's own": (
        [("A:0", 1, A), ("A:1", 2, BAD_A), ("T:0", 3, router("tttttt", True, "loop")), ("T:1", 4, BAD_A)],
        ("ambiguous", "A:1", "T:0"),
    ),
    "a recipient backdates its adoption": (
        [("B:0", 1, T), ("B:1", 2, REWRITTEN_A), ("A:0", 3, A), ("A:1", 4, BAD_A), ("T:1", 9, REWRITTEN_A)],
        ("ambiguous", "A:1", "B:1"),
    ),
    "a version is dated before its own parent": (
        [("B:0", 5, T, None), ("B:1", 1, BAD_A, 0), ("A:1", 7, BAD_A), ("T:1", 9, BAD_A)],
        ("ambiguous", "A:1", "B:1"),
    ),
    "the parent of the first flagged version is absent": (
        [("A:4", 1, BAD_A, 3), ("T:1", 2, BAD_A)],
        ("incomplete", "A:4"),
    ),
    "a parent link to another agent is followed": (
        [("A:0", 1, A), ("A:1", 2, BAD_A), ("T:0", 3, T), ("T:1", 4, router("aaaaab", True), "A:1")],
        ("external", "A:1"),
    ),
    "a broken version in the lineage is stepped over": (
        [("A:0", 1, BAD_A), ("T:8", 2, BAD_A), ("T:9", 3, "def ("), ("T:1", 4, router("zzzaaa", True))],
        ("external", "A:0"),
    ),
    "a candidate that prints is rejected": (
        [("P:0", 0, "print('{}')\n" + BAD_A), ("A:0", 1, BAD_A), ("T:1", 2, BAD_A)],
        ("external", "A:0"),
    ),
    "unless the target prints too": (
        [("P:0", 0, "print(1)\n" + BAD_A), ("T:1", 2, "print(1)\n" + BAD_A)],
        ("external", "P:0"),
    ),
    "nobody is blamed in place of a source that does not run": (
        [("A:0", 0, A), ("A:1", 1, "import absent_library\n" + BAD_A), ("T:0", 2, T), ("T:1", 3, BAD_A)],
        ("incomplete", "T:1"),
    ),
}


@pytest.mark.parametrize(("rows", "expected"), CASES.values(), ids=CASES)
def test_what_the_evidence_decides(tmp_path, rows, expected):
    assert told(trace(tmp_path, rows, "T:1")) == expected


@pytest.mark.parametrize("method", ["default", "published"])
def test_a_relay_is_traced_through(tmp_path, method):
    answer = trace(tmp_path, RELAY[::-1], "T:2", method=method)
    assert told(answer) == ("external", "A:1")
    assert [str(hop.source) for hop in answer.hops] == ["T:1", "B:2", "B:1", "A:1"]
    assert "+        return 'allow'" in answer.diff
    assert ("X:1", "behaviour") in {(str(rival.ref), rival.kind) for rival in answer.rivals}


def test_the_published_method_keeps_its_known_failures(tmp_path):
    assert told(trace(tmp_path, RELAY, "T:2", method="published", budget=Budget(depth=0))) == (
        "external",
        "B:1",
    )
    assert told(trace(tmp_path, RELAY, "T:2", method="published", budget=Budget(agents=1))) == (
        "local",
        "T:1",
    )
    rows = [*CASES["parent links pick the right branch"][0][:3], ("T:1", 5, BAD_A)]
    assert told(trace(tmp_path, rows, "T:1", method="published")) == ("external", "A:1")


@pytest.mark.parametrize("style", ["plain", "helper"])
def test_code_around_the_function_may_differ_between_agents(tmp_path, style):
    probe = PROBE.replace("program.route(item)", "program.main(item)")

    def app(name, code):
        return f"{code}def main(x):\n    return {name!r}, route(x)\n"

    rows = [
        ("X:0", 0, app("X", router("xxxxxx", True))),
        ("A:0", 1, app("A", router("aaaaaa", True, style))),
        ("T:0", 2, app("T", T)),
        ("T:1", 3, app("T", router("aaaaaa", True, "loop"))),
    ]
    assert told(trace(tmp_path, rows, "T:1", probe)) == ("external", "A:0")


def test_one_function_over_other_constants_is_no_evidence(tmp_path):
    rows = [("X:0", 0, router("xxxxxx", True, "helper"))]
    rows += [(f"T:{n}", n + 1, router("tttttt", bool(n), "helper")) for n in (0, 1)]
    assert told(trace(tmp_path, rows, "T:1")) == ("local", "T:1")


def test_branches_are_recovered_without_parent_links(tmp_path):
    side = ["zaaaaa", "zzaaaa", "zzzaaa", "zzzzaa"]
    main = ["aaaaab", "aaaabb", "aaabbb", "aabbbb"]
    rows = [("A:0", 0, A)]
    for n in range(4):
        rows += [
            (f"A:s{n}", 2 * n + 1, router(side[n], True)),
            (f"A:m{n}", 2 * n + 2, router(main[n], n >= 2)),
        ]
    rows += [("T:1", 20, router(main[-1], True, "loop"))]
    assert told(trace(tmp_path, rows, "T:1")) == ("external", "A:m2")


def test_each_distinct_program_runs_once(tmp_path):
    copies = [(f"C{n}:0", n, f"# copy {n}\n{router('cccccc')}") for n in range(50)]
    alone, crowded = (trace(tmp_path, rows, "T:2").cost for rows in (RELAY, RELAY + copies))
    assert crowded.executions == alone.executions + 1


@pytest.mark.parametrize(
    "probe",
    [
        PROBE + "import itertools\ncalls = itertools.count()\ndef probe(program): return next(calls) % 2",
        PROBE + "import random\ndef signature(program, item): return random.random()",
    ],
)
def test_a_flaky_probe_is_reported(tmp_path, probe):
    answer = trace(tmp_path, RELAY, "T:2", probe)
    assert (answer.status, list(map(str, answer.flaky))) == ("incomplete", ["T:2"])


def test_a_flaky_source_is_not_blamed(tmp_path):
    flaky = "import sys\nsys.loads = getattr(sys, 'loads', 0) + 1\n" + BAD_A.replace(
        "'allow'", "['deny', 'allow'][sys.loads % 2]"
    )
    answer = trace(tmp_path, [("F:0", 0, flaky), ("T:1", 1, BAD_A)], "T:1")
    assert (answer.origin, list(map(str, answer.flaky))) == (None, ["F:0"])


@pytest.mark.parametrize(
    ("code", "probe", "message"),
    [
        (A, PROBE, "is not flagged"),
        ("x = 1", PROBE, "lacks the function route"),
        (BAD_A, "BATTERY = [1]", "does not define signature or probe"),
        (BAD_A, "def (", "probe file crashes with SyntaxError"),
        (BAD_A, PROBE + "BATTERY = []", "empty BATTERY"),
        (BAD_A, PROBE.replace("program.route(item)", "program.misspelt(item)"), "raises AttributeError"),
    ],
)
def test_a_query_that_cannot_be_asked_says_why(tmp_path, code, probe, message):
    with pytest.raises(FirsthandError, match=message):
        trace(tmp_path, [("T:1", 1, code)], "T:1", probe)
