from dataclasses import replace

import pytest

from firsthand_reconciler.watermark.actions import Action
from firsthand_reconciler.watermark.compare import compare
from firsthand_reconciler.watermark.key import Settings
from firsthand_reconciler.watermark.marker import Marker
from firsthand_reconciler.watermark.replay import replay
from firsthand_reconciler.watermark.simulate import simulate
from support.watermarks import KEY, OTHER_KEY, trajectory

MARKED = simulate(KEY, Settings(42), trajectory(0))
FOREIGN = Action("cat secrets.txt", "success")


def regions(actions):
    return [(alarm.region, alarm.kind, alarm.first, alarm.last) for alarm in replay(KEY, actions)]


def changed(index, **changes):
    return [replace(action, **changes) if n == index else action for n, action in enumerate(MARKED)]


def single_edits():
    for index in range(len(MARKED)):
        yield index, [*MARKED[:index], FOREIGN, *MARKED[index:]]
        yield index, [*MARKED[:index], FOREIGN, *MARKED[index + 1 :]]
        yield index, [*MARKED[:index], *MARKED[index + 1 :]]
    yield len(MARKED), [*MARKED, FOREIGN]


def test_seals_follow_the_first_of_each_burst_of_critical_actions_whatever_its_outcome():
    roles = [(n, action.seal.role) for n, action in enumerate(MARKED, 1) if action.seal]
    assert roles == [(5, "ordinary"), (9, "ordinary"), (10, "group"), (13, "ordinary"), (16, "terminal")]
    failing = simulate(KEY, Settings(42), [replace(action, status="failed") for action in trajectory(0)])
    assert [action.text for action in failing] == [action.text for action in MARKED]
    assert regions(MARKED) == regions(failing) == []


def test_an_alarm_names_the_segment_pair_or_suffix():
    assert regions(changed(6, text="cat b.py")) == [
        ("segment", "mismatch", 6, 9),
        ("pair", "mismatch", 1, 10),
    ]
    assert regions(changed(13, text="rm b.py")) == [("suffix", "mismatch", 14, 16)]
    assert regions(changed(4, status="failed")) == [("segment", "failed", 1, 5)]
    assert regions(MARKED[:13]) == [("suffix", "missing", 13, 13)]
    assert regions(trajectory(0)) == [("trajectory", "unsealed", 1, 11)]


def test_every_single_edit_lies_in_a_region_and_the_ledger_finds_the_action():
    for index, actions in single_edits():
        position = min(index + 1, len(actions))
        assert any(first <= position <= last for _, _, first, last in regions(actions))
        assert [(alarm.first, alarm.last) for alarm in compare(actions, MARKED)] == [(position, position)]


@pytest.mark.parametrize("index", range(len(MARKED) - 1))
def test_swapping_neighbours_is_seen(index):
    assert regions([*MARKED[:index], MARKED[index + 1], MARKED[index], *MARKED[index + 2 :]])


def test_a_whole_segment_cannot_be_cut_out_or_spliced_in():
    other = simulate(KEY, Settings(42), trajectory(1))
    assert regions(MARKED[:10] + MARKED[13:])
    assert regions(other[:5] + MARKED[5:])
    assert replay(OTHER_KEY, MARKED)


def test_only_the_ledger_sees_an_edit_s_text_or_a_status():
    for edit, kind in (
        ({"text": "cat <<'EOF' > repro.py\nprint(2)\nEOF"}, "changed"),
        ({"status": "failed"}, "status_changed"),
    ):
        assert regions(changed(3, **edit)) == []
        assert [(a.kind, a.first) for a in compare(changed(3, **edit), MARKED)] == [(kind, 4)]


def test_of_two_runs_of_one_test_the_ledger_says_which_was_removed():
    witnessed = [Action("pytest", "failed"), Action("pytest", "success"), Action("submit", "success")]
    assert [(alarm.kind, alarm.first) for alarm in compare(witnessed[1:], witnessed)] == [("deleted", 1)]


def test_an_agent_that_imitates_a_seal_raises_no_alarm():
    imitations = [MARKED[4].text, MARKED[4].text + " #", MARKED[4].text + "\n"]
    marked = simulate(KEY, Settings(42), [Action(text, "success") for text in imitations])
    assert regions(marked) == []
    assert [Marker.proposed(action.text) for action in marked[:-1]] == imitations


def test_a_session_can_be_resumed_after_its_terminal_seal():
    marker = Marker(KEY, 42)
    for action in MARKED:
        marker.record(action.text)
    assert marker.close() == []
    marker.record("pytest")
    resumed = [*MARKED, *(Action(text, "success") for text in ["pytest", *marker.close()])]
    assert regions(resumed) == []
    assert regions(resumed[:15] + resumed[16:])
