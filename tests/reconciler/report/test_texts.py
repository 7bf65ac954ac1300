import csv
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firsthand_proto.events import Standing
from firsthand_proto.payloads import BodyWriter, to_json
from firsthand_reconciler.report.diff import word_diff
from firsthand_reconciler.report.html import render_html
from firsthand_reconciler.report.listing import unit_entries
from firsthand_reconciler.report.terminal import lines
from firsthand_reconciler.report.tsv import tsv_row
from firsthand_reconciler.wire.headers import REQUEST, TUNNEL, request_header
from support.audited import STEPS, play, report_of
from support.captures import append_exchange
from support.chains import MemoryRun


def changed(spans):
    return [span.text for span in spans if span.kind == "changed"]


@given(st.text("ab1 \n.", max_size=60), st.text("ab1 \n.", max_size=60))
def test_a_diff_keeps_both_texts_and_marks_any_difference(ours, theirs):
    left, right = word_diff(ours, theirs)
    assert ("".join(span.text for span in left), "".join(span.text for span in right)) == (ours, theirs)
    assert bool(changed(left) + changed(right)) == (ours != theirs)


def test_two_changed_digits_stand_out_in_a_long_output():
    ours = "".join(f"test_{number} ok\n" for number in range(6000))
    left, right = word_diff(ours, ours.replace("test_7 ok", "test_7 FAILED").replace("5990", "5999"))
    assert (changed(left), changed(right)) == (["ok", "test_5990"], ["FAILED", "test_5999"])
    assert sum(len(span.text) for span in left) < 2000


@given(st.lists(st.text("=+-@\"' \t\r\n\\n1＝"), min_size=2, max_size=4))
def test_a_spreadsheet_finds_no_formula_and_the_text_can_be_had_back(cells):
    (read,) = csv.reader(tsv_row(cells).split("\n"), "excel-tab")
    assert not any(cell.lstrip().startswith(tuple("=+-@＝")) for cell in read)
    escapes = {"t": "\t", "n": "\n", "r": "\r", "\\": "\\"}
    assert [re.sub(r"\\(.)", lambda m: escapes[m[1]], cell.removeprefix("'")) for cell in read] == cells


@pytest.mark.parametrize(
    "render", [render_html, lambda report: "\n".join(line.text for line in lines(report))]
)
def test_reports_state_tunnels_and_a_credential_that_was_passed_through(render):
    run = MemoryRun()
    chain = run.chain(Standing.MODEL)
    for host, allowed in [("packages.test", True), ("other.test", False), ("other.test", False)]:
        chain.append(TUNNEL, to_json({"version": 1, "host": host, "port": 443, "allowed": allowed}))
    BodyWriter(chain).append(
        REQUEST, request_header("GET", "/v1/models", {}, credential="passed_through"), b""
    )
    play(run)
    text = render(report_of(run))
    assert "Tunnels were opened to packages.test:443." in text
    assert "refused connections to other.test:443 (2 times)." in text
    assert "held a credential of its own" in text


def test_a_listing_has_each_unit_once_and_counts_real_repeats():
    run = MemoryRun()
    play(run, [("Again.", "true", "ok"), ("Again.", "true", "ok"), STEPS[-1]])
    append_exchange(BodyWriter(run.chain(Standing.MODEL)), "/api/chat", b"{}", b"{}")
    kinds = [entry.kind for entry in unit_entries(run.evidence()) if entry.writer == "model"]
    assert kinds == [
        "user_text",
        *["model_text", "tool_input", "tool_result"] * 2,
        "model_text",
        "unknown_api",
    ]
