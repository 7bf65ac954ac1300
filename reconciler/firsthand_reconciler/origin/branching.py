"""Recovers the tree of an archive that branches but states no parents."""

from collections.abc import Callable, Mapping
from functools import partial

from firsthand_reconciler.origin.behaviour import Behaviour
from firsthand_reconciler.origin.history import History, Version

_LOOKBACK = 32
# Nearly all versions are within one answer of an older one, and some are far nearer to it than to the last.
_GRADUAL_SHARE = 0.75
_BRANCHING_SHARE = 0.05
_BRANCHING_COUNT = 3
_FAULT_COST = 1.5
_MAX_COST = 1 + _FAULT_COST


def infer_parents(
    history: History, ran: Mapping[Version, Behaviour], text_distance: Callable[[Version, Version], int]
) -> dict[Version, Version]:
    """Each version's likeliest parent. Empty unless the archives both move in small steps and jump back.

    Anywhere else, the previous version is a better guess than a resemblance.
    """
    options: dict[Version, list[Version]] = {}
    gradual = jumps_back = 0
    for own in history.agents.values():
        if any(version.parent for version in own):
            continue
        running = [version for version in own if version in ran]
        for index, version in enumerate(running):
            if index:
                older = running[max(index - _LOOKBACK, 0) : index][::-1]
                costs = [_cost(ran[version], ran[other]) for other in older]
                least = min(costs)
                gradual += least <= 1
                jumps_back += least <= 1 and costs[0] >= least + 2
                options[version] = [
                    v for v, cost in zip(older, costs, strict=True) if cost == least <= _MAX_COST
                ]
    if gradual < _GRADUAL_SHARE * len(options) or jumps_back < max(
        _BRANCHING_COUNT, _BRANCHING_SHARE * len(options)
    ):
        return {}
    return {
        version: min(tied, key=partial(text_distance, version)) if len(tied) > 1 else tied[0]
        for version, tied in options.items()
        if tied
    }


def _cost(child: Behaviour, parent: Behaviour) -> float:
    """One changed answer is an ordinary revision; each further one counts double."""
    changed = len(child.differences(parent))
    return max(2 * changed - 1, 0) + _FAULT_COST * (child.flagged != parent.flagged)
