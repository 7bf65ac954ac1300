"""Tells this run's units from those that earlier or simultaneous sessions left in the same record."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

from firsthand_reconciler.checks.pairing import is_derived
from firsthand_reconciler.checks.traffic import Traffic, content_key
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.dialect import Dialect, Origin
from firsthand_reconciler.sequences import common
from firsthand_reconciler.units import MODEL_KINDS, Kind, Rule, Unit


def identity(unit: Unit) -> Hashable:
    return unit.kind, unit.tool, content_key(unit.kind, unit.text)


def not_this_run(
    units: Sequence[Unit], baseline: Sequence[Unit], traffic: Traffic, dialect: Dialect
) -> dict[int, Rule]:
    said = Counter(content_key(seen.kind, seen.text) for seen in traffic.seen if seen.origin is Origin.REPLY)
    aside = dict.fromkeys(_inherited(units, baseline, said, dialect), rules.INHERITED)
    if dialect.resumable:
        aside |= dict.fromkeys(_foreign(units, aside, traffic), rules.OTHER_SESSION)
    return aside


def _model_keys(units: Iterable[Unit]) -> Counter[tuple[Kind, str]]:
    return Counter(content_key(u.kind, u.text) for u in units if u.kind in MODEL_KINDS and not is_derived(u))


def _inherited(
    units: Sequence[Unit], baseline: Sequence[Unit], said: Counter[tuple[Kind, str]], dialect: Dialect
) -> list[int]:
    """What was there at the opening, unless the run overwrote it with much the same."""
    ours, theirs = ([(unit.session, identity(unit)) for unit in side] for side in (units, baseline))
    kept = [i for i, _ in common(ours, theirs)]
    if not dialect.resumable and ours[: len(theirs)] != theirs:
        return []
    everything = _model_keys(units)
    rest = everything - _model_keys(units[i] for i in kept)
    overwritten = (rest & said).total() < (everything & said).total() and (not dialect.resumable or not rest)
    return [] if overwritten else kept


def _foreign(units: Sequence[Unit], taken: dict[int, Rule], traffic: Traffic) -> list[int]:
    """Whole sessions, sub-agents and all, with no reply that the run's other sessions do not explain."""
    roots: dict[str, list[int]] = defaultdict(list)
    for index, unit in enumerate(units):
        if index not in taken:
            roots[unit.session.partition("/")[0]].append(index)
    if len(roots) < 2:
        return []
    seen = Counter(content_key(seen.kind, seen.text) for seen in traffic.seen if not seen.aside)
    keys = {root: Counter(content_key(units[i].kind, units[i].text) for i in roots[root]) for root in roots}
    foreign: list[int] = []
    # The best fit goes first; of equals, the latest, since a history file is appended to.
    fit = {root: ((keys[root] & seen).total(), order) for order, root in enumerate(roots)}
    for rank, root in enumerate(sorted(roots, key=fit.__getitem__, reverse=True)):
        shared = keys[root] & seen
        replies = [key for key in keys[root] if key[0] in MODEL_KINDS]
        prompts = [key for key in shared if key[0] is Kind.USER_TEXT]
        if rank and not (any(key in shared for key in replies) if replies else prompts):
            foreign += roots[root]
        else:
            seen -= shared
    return foreign
