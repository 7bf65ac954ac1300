import random
from math import comb

import pytest

from firsthand_reconciler.watermark.key import MarkKey, Settings
from firsthand_reconciler.watermark.owner import agreement_needed, decode, false_accept_bound
from firsthand_reconciler.watermark.simulate import simulate
from support.watermarks import KEY, trajectory


def batch(settings, size=40):
    return [[action.canonical for action in simulate(KEY, settings, trajectory(n))] for n in range(size)]


@pytest.mark.parametrize(("owner", "bits"), [(0, 6), (42, 6), (63, 6), (1, 1), (54321, 16)])
def test_the_owner_is_accepted_and_another_rejected(owner, bits):
    marked = batch(Settings(owner, bits))
    right, wrong = decode(KEY, Settings(owner, bits), marked), decode(KEY, Settings(owner ^ 1, bits), marked)
    assert (right.decision, right.decoded, right.rank, right.agreeing) == ("accept", owner, bits, right.slots)
    assert (wrong.decision, wrong.decoded) == ("reject", owner)


def test_an_abstention_says_how_much_more_is_needed():
    few = decode(KEY, Settings(5), batch(Settings(5), 4))
    assert (few.decision, few.decoded, few.slots + few.needed.slots) == ("abstain", None, 10)
    assert few.needed.trajectories > 0
    none = decode(KEY, Settings(5), [[action.canonical for action in trajectory(n)] for n in range(40)])
    assert (none.decision, none.needed.slots, none.needed.trajectories) == ("abstain", 10, None)


def test_two_owners_in_equal_parts_erase_each_other():
    assert decode(KEY, Settings(1), batch(Settings(1)) + batch(Settings(2))).decision == "abstain"


def test_repeating_a_trajectory_adds_no_evidence():
    one = batch(Settings(9), 3)
    assert decode(KEY, Settings(9), one * 50).slots == decode(KEY, Settings(9), one).slots


def test_wrong_keys_name_nobody():
    marked, rng = batch(Settings(7)), random.Random(1)
    decisions = [decode(MarkKey(rng.randbytes(32)), Settings(7), marked).decision for _ in range(300)]
    assert decisions.count("abstain") >= 298


def test_the_bound_is_the_exact_binomial_tail():
    assert (false_accept_bound(0), false_accept_bound(9), false_accept_bound(10)) == (0, 0, 2**-10)
    assert agreement_needed(30) == 24
    assert false_accept_bound(30) == sum(comb(30, h) for h in range(24, 31)) / 2**30
    assert 0.0009 < false_accept_bound(5000) < 0.0011


def test_each_layer_works_alone():
    natural = trajectory(0)
    assert len(simulate(KEY, Settings(3, layers="owner"), natural)) == len(natural)
    assert decode(KEY, Settings(3), batch(Settings(3, layers="owner"))).decision == "accept"
    assert not any(read.carried for one in batch(Settings(3, layers="integrity")) for read in one)
