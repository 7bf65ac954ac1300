from functools import cache

from hypothesis import given
from hypothesis import strategies as st

from firsthand_reconciler import sequences
from firsthand_reconciler.sequences import common, holes, rising

_LISTS = st.lists(st.integers(0, 4), max_size=14)


def longest(ours, theirs):
    @cache
    def length(i, j):
        if i == len(ours) or j == len(theirs):
            return 0
        return 1 + length(i + 1, j + 1) if ours[i] == theirs[j] else max(length(i + 1, j), length(i, j + 1))

    return length(0, 0)


@given(_LISTS, _LISTS)
def test_common_is_a_longest_common_subsequence_and_holes_are_the_rest(ours, theirs):
    pairs = common(ours, theirs)
    assert len(pairs) == longest(ours, theirs)
    assert all(ours[i] == theirs[j] for i, j in pairs)
    for side, values in enumerate((ours, theirs)):
        used = [pair[side] for pair in pairs]
        assert used == sorted(set(used))
        assert sorted(
            used + [i for hole in holes(pairs, len(ours), len(theirs)) for i in hole[side]]
        ) == list(range(len(values)))


@given(_LISTS)
def test_rising_is_a_longest_sorted_subsequence(values):
    kept = [values[index] for index in rising(values)]
    assert kept == sorted(kept)
    assert len(kept) == longest(values, sorted(values))


def test_a_table_past_the_limit_is_halved(monkeypatch):
    monkeypatch.setattr(sequences, "_MOST_CELLS", 100)
    ours = list(range(100))
    assert len(common(ours, [99, *ours[1:99], 0])) == 98
