"""Blame against the truth, in histories that mix agents' and a person's edits with all that git can do to them."""

import pytest

from support.histories import WAYS, History
from support.witnessed import require_isolation


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.extended) for seed in (2, 3))])
def test_no_line_of_a_persons_has_a_run_and_the_agents_lines_have_theirs(tmp_path, seed):
    require_isolation()
    counts, wrong = History(tmp_path / "project", seed).play(len(WAYS)).score()
    assert counts.total() >= 5000 and min(counts.values()) >= 1500
    assert [line for *line, owner, said in wrong if owner is None] == []
    assert len(wrong) <= 0.02 * counts["agents"]
