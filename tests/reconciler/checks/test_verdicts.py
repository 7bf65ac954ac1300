"""Missing evidence makes an audit incomplete, not a pile of findings."""

import json

import pytest

from firsthand_proto.events import Standing
from firsthand_proto.payloads import BodyWriter
from firsthand_proto.verify import Problem, Verification
from firsthand_proto.verify.result import Erasure
from firsthand_reconciler.reconcile import reconcile
from support.agents import (
    TALK,
    changed,
    codex,
    cut_exchange,
    exchange,
    mini,
    model,
    opencode,
    ran,
    result,
    shell,
    wire,
)
from support.audits import as_files, audit_of, found, run_of
from support.captures import append_exchange

UNKNOWN = exchange((), path="/v2/generate", request_body='{"prompt": "hi"}', response_body='{"text": "ho"}')


def gaps(audit):
    assert (audit.verdict, audit.findings) == ("incomplete", ())
    return [gap.kind for gap in audit.gaps]


def missed(kind, writer):
    return Verification(gaps=(Problem(kind, "Something is missing.", writer=writer),))


def test_a_run_with_no_exchange_says_how_to_route_the_harness():
    audit = audit_of([], mini(TALK))
    assert gaps(audit) == ["no_exchange"]
    assert "FIRSTHAND_PROXY_URL" in audit.sentence
    assert audit.coverage.unwitnessed == audit.coverage.units == 12


def test_a_run_with_no_record_still_shows_what_was_witnessed():
    audit = audit_of(wire(TALK))
    assert gaps(audit) == ["no_record"]
    assert [row.witnessed.text for row in audit.timeline][-1] == "Done."


def test_a_record_in_no_known_format_is_a_gap():
    assert gaps(audit_of(wire(TALK), {"notes.txt": b"All went well."})) == ["unreadable_record"]


def test_unknown_traffic_excuses_only_what_it_could_have_held():
    assert gaps(audit_of([UNKNOWN], mini(TALK))) == ["unknown_api"]
    assert gaps(audit_of([*wire(TALK)[:2], UNKNOWN], mini(TALK))) == ["unknown_api"]
    lie = changed(TALK, 3, result("c1", ran(0, "1 failed")))
    assert found(audit_of([*wire(TALK), UNKNOWN], mini(lie))) == [("rewritten", "messages[3]")]


@pytest.mark.parametrize("lost", range(4))
def test_an_exchange_that_the_witness_missed_accuses_nobody(lost):
    traffic = changed(wire(TALK), lost)
    assert "witness_gap" in gaps(audit_of(traffic, mini(TALK), verification=missed("witness_gap", "model")))
    assert audit_of(traffic, mini(TALK)).verdict != "corroborated"


def test_a_copy_that_did_not_finish_excuses_only_its_end():
    assert gaps(audit_of(wire(TALK), mini(TALK[:4]), verification=missed("no_end", "harness"))) == [
        "no_end",
        "unfinished_record",
    ]
    assert (
        audit_of(wire(TALK), mini(changed(TALK, 3)), verification=missed("no_end", "harness")).verdict
        == "contradicted"
    )


def test_a_killed_harness_leaves_an_unfinished_record():
    run = run_of(wire(TALK), mini(TALK[:6]))
    run.chain(Standing.HARNESS).end(b'{"signal": 9}')
    assert gaps(reconcile(run.evidence(), Verification())) == ["unfinished_record"]


def test_a_file_that_is_cut_short_is_read_as_far_as_it_goes():
    audit = audit_of(wire(TALK), {"record.json": as_files(mini(TALK))["record.json"][:-200]})
    assert gaps(audit) == ["damaged_record", "unfinished_record"]
    assert audit.coverage.corroborated >= 9


def test_a_damaged_line_is_a_gap_unless_it_was_written_again():
    ((name, data),) = codex(TALK).items()
    lines = data.splitlines(keepends=True)
    assert gaps(audit_of(wire(TALK), {name: b"".join([*lines[:3], b"{oops\n", *lines[3:]])})) == [
        "damaged_record"
    ]
    audit = audit_of(wire(TALK), {name: b"".join([*lines[:3], lines[3][:40], *lines[3:]])})
    assert (audit.verdict, "line 4" in audit.remarks[0]) == ("corroborated", True)


def test_a_key_with_two_values_is_not_corroborated():
    twice = json.dumps(mini(TALK)).replace('"content": "Done."', '"content": "All pass.", "content": "Done."')
    assert gaps(audit_of(wire(TALK), {"record.json": twice.encode()})) == ["damaged_record"]


def test_an_erased_run_is_not_reconciled():
    erased = Verification(erasure=Erasure("auditor", 1, 0, "", "asked for"))
    assert gaps(audit_of(wire(TALK), mini(TALK[:3]), verification=erased)) == ["erased"]


def test_tampering_contradicts_and_leaves_nothing_corroborated():
    tampered = Verification(problems=(Problem("hash", "An event was changed.", writer="model", seq=2),))
    audit = audit_of(wire(TALK), mini(TALK), verification=tampered)
    assert [(f.check, f.kind, f.event.seq) for f in audit.findings] == [("ledger", "tampered", 2)]
    assert (audit.verdict, audit.coverage.corroborated) == ("contradicted", 0)


def test_strict_refuses_what_no_witness_saw():
    assert audit_of(wire(TALK[:4]), mini(TALK[:4])).to_json()["coverage"]["unwitnessed"] == 1
    assert gaps(audit_of(wire(TALK[:4]), mini(TALK[:4]), strict=True)) == ["strict"]


def test_a_result_that_is_kept_from_the_model_in_mid_run_is_a_gap():
    traffic = [wire(TALK)[0], *wire(TALK[:2] + TALK[4:])]
    assert gaps(audit_of(traffic, mini(TALK))) == ["unsent_result"]


def test_hanging_up_on_a_whole_call_is_a_gap():
    run, cut = run_of([], mini(TALK[:2])), cut_exchange(TALK[:2], model("", shell("x", "rm -r tests")))
    bodies = BodyWriter(run.chain(Standing.MODEL))
    append_exchange(
        bodies, cut["path"], cut["request_body"].encode(), cut["response_body"].encode(), ended="client_left"
    )
    assert gaps(reconcile(run.evidence(), Verification())) == ["abandoned_action"]


def test_an_export_without_its_sub_agent_is_partial():
    talk = changed(TALK, 3, result("c1", TALK[3].text, metadata={"sessionId": "child"}))
    helper = exchange(TALK[:1], model("Helped."), headers={"x-session-id": "child"})
    assert gaps(audit_of([*wire(TALK), helper], opencode(talk))) == ["partial_record"]
