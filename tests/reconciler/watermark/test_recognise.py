import json

import pytest

from firsthand_proto.errors import FormatError
from firsthand_reconciler.harnesses.reading import read_files
from firsthand_reconciler.records.rules import INHERITED
from firsthand_reconciler.result import Check, Finding, Row, Status
from firsthand_reconciler.watermark.actions import Action
from firsthand_reconciler.watermark.key import Settings, declare
from firsthand_reconciler.watermark.recognise import recognise
from firsthand_reconciler.watermark.simulate import simulate
from support.watermarks import KEY, OTHER_KEY, mini_record, selected

SETTINGS = Settings(42)
MARKING = declare(KEY, SETTINGS)
PROPOSED = [f"cat {selected('a{}.py')}", "pytest", "ls"]
MARKED = [action.text for action in simulate(KEY, SETTINGS, map(Action, PROPOSED))]


def units(texts):
    return read_files({"run.traj.json": mini_record(texts).encode()}).units


def audit(texts, key=KEY, marking=MARKING):
    """As if the model witness had seen every unit that is left."""
    marks = recognise(units(texts), key, marking)
    rows, findings = marks.restore([Row(unit, None, Status.CORROBORATED) for unit in marks.units], [])
    return rows, [finding.kind for finding in findings], [gap.kind for gap in marks.gaps]


def test_the_model_witness_is_compared_with_what_the_model_said():
    marks = recognise(units(MARKED), KEY, MARKING)
    assert [(unit.kind, unit.text) for unit in marks.units] == [(u.kind, u.text) for u in units(PROPOSED)]


def test_the_environment_witness_is_compared_with_what_ran():
    rows, findings, gaps = audit(MARKED)
    assert (findings, gaps) == ([], [])
    assert [command for row in rows for command in row.unit.commands] == MARKED
    statuses = [row.status for row in rows if row.unit.commands]
    assert statuses == ["excused", "corroborated", "excused", "corroborated", "excused"]


def test_findings_keep_their_rows_when_seals_are_put_back():
    marks = recognise(units(MARKED), KEY, MARKING)
    timeline = [Row(unit, None, Status.CORROBORATED) for unit in marks.units]
    rows, (finding,) = marks.restore(
        timeline, [Finding(Check.REVERSE, "fabricated", "", row=len(timeline) - 1)]
    )
    assert rows[finding.row] == timeline[-1]


def test_without_the_key_no_mark_is_vouched_for():
    rows, findings, gaps = audit(MARKED, key=None)
    assert (findings, gaps) == ([], ["no_mark_key"])
    assert {row.status for row in rows if row.rules} == {Status.UNWITNESSED}


def test_another_key_or_profile_cannot_check():
    with pytest.raises(FormatError, match=KEY.id):
        audit(MARKED, key=OTHER_KEY)
    with pytest.raises(FormatError, match="newer"):
        audit(MARKED, marking="trajmark/2")


def test_forged_marks_are_findings():
    by_another = [action.text for action in simulate(OTHER_KEY, SETTINGS, map(Action, PROPOSED))]
    assert audit([*MARKED[:-1], by_another[-1]])[1] == ["forged_seal"]
    assert "forged_seal" in audit([*MARKED[:3], MARKED[2], *MARKED[3:]])[1]
    for_others = (
        [a.text for a in simulate(KEY, Settings(owner), map(Action, PROPOSED))] for owner in range(64)
    )
    assert audit(next(texts for texts in for_others if texts != MARKED))[1] == ["forged_rewrite"]


def test_a_command_that_only_looks_like_a_mark_is_left_for_the_model_witness():
    for text in (f"rm -r src; {MARKED[2]}", MARKED[0].replace("|| true", "|| rm -r src")):
        assert recognise(units([text]), KEY, MARKING).units == units([text])


def test_a_seal_cannot_hide_a_command_in_the_record_s_second_copy():
    record = json.loads(mini_record(MARKED))
    record["messages"][-2]["extra"] = {"actions": [{"command": "rm -r src"}]}
    marks = recognise(read_files({"run.traj.json": json.dumps(record).encode()}).units, KEY, MARKING)
    assert [finding.kind for finding in marks.restore([], [])[1]] == ["forged_seal"]


def test_the_marks_of_inherited_history_are_not_this_run_s():
    by_another = [action.text for action in simulate(OTHER_KEY, SETTINGS, map(Action, PROPOSED))]
    marks = recognise(units(by_another[:-1]), KEY, MARKING)
    rows, findings = marks.restore(
        [Row(unit, None, Status.UNWITNESSED, (INHERITED,)) for unit in marks.units], []
    )
    assert (findings, marks.gaps) == ([], [])
    assert len(rows) > len(marks.units)
    assert all(INHERITED in row.rules and row.status is Status.UNWITNESSED for row in rows)


def test_a_killed_harness_is_incomplete_and_no_liar():
    assert audit(MARKED[:-1])[1:] == ([], ["unsealed"])
