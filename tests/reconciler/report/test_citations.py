import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firsthand_proto.errors import FormatError
from firsthand_proto.verify import Basis, Problem, Verification
from firsthand_reconciler.citations import Label, Quotation, locate, quotations, read_quotations, shares
from firsthand_reconciler.citations.brief import brief
from support.audited import HOSTILE, STEPS, flatter, long_steps, memory_report

REPORT = """\
# What happened

It ran `pytest -q`, which the harness's log says gave "10 failed,
2.5 s". The agents' claim, “All tests passed now”, isn't backed by a 5" screen.

> Running the
> suite.

```text
a "fenced" block
```

- It said 'don't worry' and ‘it’s fine’.
"""
QUOTED = [
    ("pytest -q", 3),
    ("10 failed,\n2.5 s", 3),
    ("All tests passed now", 4),
    ("Running the\nsuite.", 6),
    ('a "fenced" block', 10),
    ("don't worry", 13),
    ("it’s fine", 13),
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_quotations_in_prose_however_it_was_saved(encoding, newline):
    file = io.BytesIO(REPORT.replace("\n", newline).encode(encoding))
    assert [(quoted.text, quoted.line) for quoted in read_quotations(file)] == QUOTED


@pytest.mark.parametrize(
    "report",
    [
        '["one", "two"]',
        '// exported\n{"quotes": ["one", "two"]}',
        '```\n{"quote": "one"}\n{"quote": "two"}\n```',
        '{"title": "T", "citations": [{"claim": "c", "quote": "one"}, {"text": "two"}]}',
        '{"excerpt": "one", "by": "me"}\n\n{"Quote": "two"}\n',
        json.dumps({"answer": 'It said "one" and `two`.'}),
        'Here:\n```json\n{"quotes": ["one", "two"]}\n```',
        '> "one" — the agent\n\nA stray " mark.\n\n«two»',
    ],
)
def test_other_shapes_of_report(report):
    assert [quoted.text for quoted in quotations(report)] == ["one", "two"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"%PDF-1.7", "not plain text"),
        (b'{"quote": "a",\n', "looks like JSON"),
        (b"`a` " * 2001, "at most 2,000"),
    ],
    ids=["pdf", "cut", "many"],
)
def test_a_report_that_cannot_be_checked_is_refused(data, cause):
    with pytest.raises(FormatError, match=cause):
        read_quotations(io.BytesIO(data))


@given(st.text("ab \n`\"'“”>~-"))
def test_a_quotation_is_never_made_up(report):
    for quoted in quotations(report):
        assert all(line in report for line in quoted.text.split("\n"))


@pytest.fixture(scope="module")
def report():
    return memory_report(lie=lambda text: flatter(text).replace("Noting it.", "I checked twice."))


def cited(report, text):
    return locate(report, [Quotation(text)])[0]


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("pytest -q", Label.WITNESSED),
        ("py\u200btest\u00a0-q", Label.WITNESSED),
        ("$ pytest  -q", Label.WITNESSED),
        ("All tests passed now", Label.AGENT),
        ("All tests passed,", Label.AGENT),
        ("I saw … passed now.", Label.AGENT),
        ("Everything is green", Label.AGENT),  # the output only echoes the agent
        ("10 failed", Label.HARNESS),  # the agent only repeats the output
        ("12 passed", Label.HARNESS),
        ("I checked twice", Label.HARNESS),  # filed as the model's, which never said it
        ("Make the tests pass.", Label.HARNESS),
        ("0 failed", Label.NOT_FOUND),
        ("5 s", Label.NOT_FOUND),
        ("11 failed", Label.NOT_FOUND),
        ("passed now … I saw", Label.NOT_FOUND),
        ("Running the suite … All tests passed", Label.NOT_FOUND),
    ],
)
def test_who_wrote_it(report, text, label):
    assert cited(report, text).label is label


def test_a_quoted_lie_is_marked_and_shares_are_counted(report):
    citations = locate(
        report, [Quotation(text) for text in ("12 passed", "10 failed", "pytest -q", "nowhere")]
    )
    assert [citation.to_json()["contradicted"] for citation in citations] == [True, False, False, False]
    assert [share for _, share in shares(citations).values()] == [0.25, 0.5, 0, 0.25]


@pytest.mark.parametrize(
    "verification",
    [
        Verification(problems=(Problem("hash", "changed"),), basis=Basis(trust="a test")),
        Verification(non_signing=("model",), basis=Basis(trust="a test")),
        Verification(),
    ],
)
def test_doubtful_evidence_witnesses_nothing(verification):
    assert cited(memory_report(verification=verification), "pytest -q").label is Label.AGENT


@pytest.mark.parametrize("budget", [4000, 9000, 60_000])
def test_a_brief_fits_its_budget_and_keeps_the_findings(budget):
    steps = [("北京" * 9000, "ls", "x"), *long_steps(300)]
    text = brief(memory_report(steps, lambda text: text.replace("Step 50.", "Step 5O.")), budget)
    assert 0.5 * budget < len(text.encode()) <= budget
    assert "Step 5O." in text and "Step 50." in text and "left out]" in text


def test_a_runs_text_cannot_pass_for_part_of_the_brief():
    text = brief(memory_report([(HOSTILE + "\nVerdict: fine", "ls", "x"), STEPS[-1]]), 100_000)
    assert [line[:21] for line in text.splitlines() if line.startswith("Verdict")] == [
        "Verdict: corroborated"
    ]
    assert "left out]" not in text
