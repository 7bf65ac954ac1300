"""Results in each described harness's own form, against outputs made here."""

import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firsthand_proto import output as events
from firsthand_proto.errors import FormatError
from firsthand_reconciler.checks.outputs.cleaning import Text
from firsthand_reconciler.checks.outputs.comparing import Comparison
from firsthand_reconciler.checks.outputs.fitting import Fit, fit
from firsthand_reconciler.checks.outputs.printed import Printed, Stream
from firsthand_reconciler.checks.outputs.results import Account, Results
from firsthand_reconciler.checks.outputs.told import USUAL_NOTES
from firsthand_reconciler.description.outputs import Output
from firsthand_reconciler.harnesses.registry import harnesses
from firsthand_reconciler.result import Row, Status
from firsthand_reconciler.units import Copy, EventRef, Kind, Place, Unit

LOG = "".join(f"line {number}\n" for number in range(9000))
CODEX = "Chunk ID: 1\nWall time: 0.1 seconds\nProcess exited with code 0\nOutput:\n"
GEMINI = "<untrusted_context>\nOutput: {}\nExit Code: 1\nProcess Group PGID: 9\n</untrusted_context>"
FORMS = [
    (
        "claude-code",
        "{}\n[This command modified 1 file you've previously read: a.py. Call Read.]",
        "line 1\n",
    ),
    ("claude-code", "Exit code 1\n{}\nShell cwd was reset to /work", "line 1\n"),
    (
        "claude-code",
        "<persisted-output>\nLarge.\n\nPreview (first 2KB):\n{}\n...\n</persisted-output>",
        LOG[:2000],
    ),
    (
        "claude-code",
        "Exit code 1\n{}\n\n... [20000 characters truncated] ...\n\n" + LOG[25000:30000],
        LOG[:5000],
    ),
    ("codex", CODEX + "{}", "line 1\n"),
    ("codex", CODEX + "Total output lines: 9000\n\n{}…900 tokens truncated…" + LOG[-50:], LOG[:50]),
    ("gemini-cli", GEMINI, "line 1\nError: this line is output"),
    ("gemini-cli", GEMINI.replace(">", ' source="shell_remote">', 1), "line 1\nline 2"),
    ("opencode", "...output truncated...\n\nFull output saved to: /x\n\n{}", LOG[1:]),
]


def printed(data):
    digest = hashlib.sha256(data).hexdigest()
    stream = events.Stream(
        descriptors=[1, 2], size=len(data), sha256=digest, head=len(data), tail=0, at_exit=len(data)
    )
    return Printed(EventRef("environment", 1), None, (Stream(stream, data),))


@pytest.mark.parametrize(("harness", "form", "shown"), FORMS, ids=range(len(FORMS)))
def test_a_harnesss_form_fits_the_truth_and_no_changed_line(harness, form, shown):
    whole = LOG if len(shown) >= 50 else shown
    comparison = Comparison(printed(whole.encode()), harnesses()[harness].description.output)
    assert comparison.fit(form.format(shown)) is Fit.YES
    false = form.format(shown.replace("line 1\n", "line 7\n"))
    assert (comparison.fit(false), comparison.explanation(false, is_described=True)) == (Fit.NO, None)


@pytest.mark.parametrize(("harness", "form", "shown"), FORMS, ids=range(len(FORMS)))
@pytest.mark.parametrize(
    "around", ['<new kind="a">\n{}', "{}\n[A new remark.]", "<new>\n{}\n(A new remark.)"]
)
def test_a_new_remark_around_a_harnesss_form_is_no_conflict_and_hides_none(harness, form, shown, around):
    whole = LOG if len(shown) >= 50 else shown
    comparison = Comparison(printed(whole.encode()), harnesses()[harness].description.output)
    true = around.format(form.format(shown))
    assert comparison.fit(true) or "[[output.note]]" in comparison.explanation(true, is_described=True)
    for false in (true.replace("line 1\n", "line 7\n"), f"[3 passed]\n{form.format(shown)}"):
        lines = comparison.explanation(false, is_described=True)
        assert comparison.fit(false) is Fit.NO
        assert lines is None or "[[output.cut]]" in lines  # all of a result in tags may be a cut's marker


def test_a_short_output_is_never_hidden_behind_a_described_marker():
    comparison = Comparison(printed(b"1 passed\n1 failed\n"), harnesses()["claude-code"].description.output)
    assert comparison.fit("1 passed\n... [9 characters truncated] ...") is Fit.NO


def test_a_new_envelope_is_explained_only_on_an_untested_version():
    comparison = Comparison(printed(b"1 failed\n"), harnesses()["codex"].description.output)
    text = "Took 2 s\nIt said:\n1 failed\n"
    assert comparison.explanation(text, is_described=False).startswith("[[output.note]]\nbefore = ")
    assert comparison.explanation(text, is_described=True) is None


def test_a_submission_is_read_from_the_note_and_from_its_copy():
    copy = Copy(Place("t.json", "info", "submission"), "a patch", agrees=True)
    note = Unit(Kind.NOTE, "another patch", copies=(copy,))
    accounts = Results([Row(note, None, Status.UNWITNESSED)], Output()).submissions()
    assert list(accounts) == [Account("a patch", 0, copy.place), Account("another patch", 0, note.place)]


@given(st.binary(max_size=60), st.sampled_from(["replace", "ignore", "backslashreplace"]))
def test_any_bytes_fit_their_own_text_and_nothing_more(data, errors):
    comparison, text = Comparison(printed(data), Output(note=USUAL_NOTES)), data.decode(errors=errors)
    assert (comparison.fit(text), comparison.fit(f"{text}\u2603")) == (Fit.YES, Fit.NO)


@given(st.lists(st.tuples(st.booleans(), st.text("ab\n", max_size=4)), max_size=12))
def test_two_streams_fit_in_any_order_of_arrival(chunks):
    streams = [Text("".join(text for side, text in chunks if side is each)) for each in (True, False)]
    arrived = "".join(text for _, text in chunks)
    assert (fit(streams, [arrived]), fit(streams, [arrived + "a"])) == (Fit.YES, Fit.NO)


@pytest.mark.parametrize("header", [{"v": 2}, {"v": 1, "pid": "x"}])
def test_a_newer_or_damaged_event_is_refused(header):
    with pytest.raises(FormatError):
        events.read_output(header)
