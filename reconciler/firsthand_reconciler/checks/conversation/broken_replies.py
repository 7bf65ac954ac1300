"""A reply that broke off need not be filed, unless the evidence shows that the harness had it."""

from bisect import bisect_left

from firsthand_reconciler.checks.conversation.case import Case
from firsthand_reconciler.checks.conversation.naming import event_of
from firsthand_reconciler.records.dialect import Seen
from firsthand_reconciler.records.values import parsed
from firsthand_reconciler.result import Gap
from firsthand_reconciler.units import MODEL_KINDS, Kind, Unit


def abandoned_action(seen: Seen) -> Gap | None:
    """A harness can cut a reply on purpose, once it has the action, and so leave that out."""
    hung_up = "harness hung up" in (seen.exchange.problem or "")
    if not hung_up or seen.kind is not Kind.TOOL_INPUT or not parsed(seen.text):
        return None
    message = "The harness hung up on a reply that already held a whole tool call, and did not file it."
    return Gap("abandoned_action", message, event_of(seen))


def proof_of_reading(seen: Seen, case: Case) -> Unit | None:
    """A note that stands where a broken reply is missing, and shows that the harness had read it."""
    was_relayed = seen.exchange.relayed_to_break and seen.exchange.api == "openai-chat"
    if seen.kind is not Kind.MODEL_TEXT or seen.choice or not was_relayed:
        return None
    units, exchanges = case.pairs.units, case.traffic.exchanges
    filed = sorted((item.turn, index) for item, index in case.pairs.unit_for.items() if not item.aside)
    following = bisect_left(filed, (seen.turn + 1, 0))
    if following == 0:
        return None
    since, before = filed[following - 1]
    until, after = filed[following] if following < len(filed) else (len(exchanges), len(units))
    if since == seen.turn and units[before].kind in MODEL_KINDS:
        return None  # a first part is filed
    between = [unit for unit in units[before + 1 : after] if unit.session == units[before].session]
    notes = [unit for unit in between if unit.kind is Kind.NOTE]
    # A note does not say which break it is of, so there must be one for each.
    breaks = sum(exchange.outcome != "complete" for exchange in exchanges[since : until + 1])
    if case.dialect.breaks_read(notes) < breaks:
        return None
    return next((note for note in notes if case.dialect.breaks_read([note])), None)
