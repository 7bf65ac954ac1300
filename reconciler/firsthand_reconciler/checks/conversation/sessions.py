"""Tells this run's units from those that earlier or simultaneous sessions left in the same record."""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Sequence

from firsthand_reconciler.checks.conversation.pairs import is_derived
from firsthand_reconciler.checks.conversation.traffic import ContentKey, Traffic, content_key
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.dialect import Dialect, Origin
from firsthand_reconciler.sequences import common
from firsthand_reconciler.units import MODEL_KINDS, Kind, Rule, Unit


def identity(unit: Unit) -> Hashable:
    """Equal for units that say the same, wherever they stand."""
    return unit.kind, unit.tool, content_key(unit.kind, unit.text)


def not_this_run(
    units: Sequence[Unit], baseline: Sequence[Unit], traffic: Traffic, dialect: Dialect
) -> dict[int, Rule]:
    """The units to set aside, each with its reason. `baseline` is what the record held at the opening."""
    aside = dict.fromkeys(_inherited(units, baseline, traffic, dialect), rules.INHERITED)
    if dialect.resumable:
        aside |= dict.fromkeys(_of_other_sessions(units, aside, traffic), rules.OTHER_SESSION)
    return aside


def _model_keys(units: Iterable[Unit]) -> Counter[ContentKey]:
    said = (unit for unit in units if unit.kind in MODEL_KINDS and not is_derived(unit))
    return Counter(content_key(unit.kind, unit.text) for unit in said)


def _inherited(
    units: Sequence[Unit], baseline: Sequence[Unit], traffic: Traffic, dialect: Dialect
) -> list[int]:
    """What was there at the opening, unless the run overwrote it with much the same."""
    if not baseline:
        return []
    ours = [(unit.session, identity(unit)) for unit in units]
    theirs = [(unit.session, identity(unit)) for unit in baseline]
    if not dialect.resumable and ours[: len(theirs)] != theirs:
        return []
    kept = [index for index, _ in common(ours, theirs)]
    said = Counter(content_key(seen.kind, seen.text) for seen in traffic.seen if seen.origin is Origin.REPLY)
    filed = _model_keys(units)
    new = filed - _model_keys(units[index] for index in kept)
    needs_the_old = (new & said).total() < (filed & said).total()
    was_continued = dialect.resumable and bool(new)
    return [] if needs_the_old and not was_continued else kept


def _of_other_sessions(units: Sequence[Unit], taken: Container[int], traffic: Traffic) -> list[int]:
    """Whole sessions, sub-agents and all, with no reply that the run's other sessions do not explain."""
    roots: dict[str, list[int]] = defaultdict(list)
    for index, unit in enumerate(units):
        if index not in taken:
            roots[unit.session.partition("/")[0]].append(index)
    if len(roots) < 2:
        return []
    unexplained = Counter(content_key(seen.kind, seen.text) for seen in traffic.seen if not seen.aside)
    keys = {root: Counter(content_key(units[i].kind, units[i].text) for i in roots[root]) for root in roots}
    # The best fit goes first; of equals, the latest, since a history file is appended to.
    *others, best = sorted(roots, key=lambda root: (keys[root] & unexplained).total())
    unexplained -= keys[best]
    foreign: list[int] = []
    for root in reversed(others):
        if _was_witnessed(keys[root], unexplained):
            unexplained -= keys[root]
        else:
            foreign += roots[root]
    return foreign


def _was_witnessed(session: Counter[ContentKey], unexplained: Counter[ContentKey]) -> bool:
    """By one of its replies, or by a prompt if it has no reply."""
    replies = [key for key in session if key[0] in MODEL_KINDS]
    prompts = [key for key in session if key[0] is Kind.USER_TEXT]
    return any(key in unexplained for key in replies or prompts)
