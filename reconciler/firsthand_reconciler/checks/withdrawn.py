"""Finds what a record once held, and then dropped or changed."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from firsthand_proto.envelope import shared_prefix
from firsthand_reconciler.checks.conversation.naming import named
from firsthand_reconciler.checks.conversation.pairs import is_derived
from firsthand_reconciler.checks.conversation.sessions import identity
from firsthand_reconciler.checks.conversation.traffic import Traffic, content_key
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.values import canonical_arguments
from firsthand_reconciler.result import Check, Finding, Lie
from firsthand_reconciler.sequences import common, holes
from firsthand_reconciler.units import EventRef, Kind, Unit

_LIST = re.compile(rb'"(?:messages|steps)"\s*:\s*\[|\A\s*\[')
_CLOSING = re.compile(rb'[\s}]*+\][\s\]}]*+(?:,\s*"\w+"\s*:|\Z)')
_STEP_KEY = re.compile(rb'"(?:role|source|content|message|observation|tool_calls)"\s*:')


def withdrawn(
    earlier: Iterable[Unit], final: Sequence[Unit], when: str, event: EventRef | None
) -> Iterator[Finding]:
    """A finding for each unit of an earlier version that the final one lacks."""
    kept = Counter(map(identity, final))
    for unit in earlier:
        key = identity(unit)
        kept[key] -= 1
        if kept[key] < 0 and not _may_change(unit, final):
            message = f"The record held this {named(unit)} {when}, and then dropped or changed it."
            yield Finding(Check.COPY, Lie.EDITED_AFTER_FILING, message, unit.place, event, None, unit.text)


def _may_change(unit: Unit, final: Sequence[Unit]) -> bool:
    """Notes, titles and instructions are rewritten as a matter of course, and a streamed reply grows."""
    if unit.kind in (Kind.NOTE, Kind.SYSTEM_PROMPT) or unit.aside or is_derived(unit):
        return True
    if unit.kind not in (Kind.MODEL_TEXT, Kind.REASONING):
        return False
    successors = (later for later in final if later.place == unit.place and later.kind is unit.kind)
    return any(later.text.strip().startswith(unit.text.strip()) for later in successors)


def with_undone(final: Sequence[Unit], earlier: Sequence[Unit]) -> tuple[Unit, ...]:
    """The final units, and in their old place those that the user had undone. They happened all the same."""
    pairs = common(*([(unit.place, identity(unit)) for unit in side] for side in (earlier, final)))
    units = list(final)
    for gone, added in reversed(list(holes(pairs, len(earlier), len(final)))):
        units[added.start : added.start] = [earlier[index] for index in gone if earlier[index].is_undone]
    return tuple(units)


def not_of_cut_replies(findings: Iterable[Finding], traffic: Traffic) -> list[Finding]:
    """A harness may file a reply as it streams, and take it back when the stream breaks."""
    cut = [seen for seen in traffic.seen if seen.excuse is rules.CUT_REPLY and not seen.resent]
    texts = [content_key(seen.kind, seen.text)[1] for seen in cut]

    def is_of_one(finding: Finding) -> bool:
        start = canonical_arguments(finding.witnessed or "").strip()
        return any(text.startswith(start) for text in texts)

    return [finding for finding in findings if not is_of_one(finding)]


def only_grew(old: bytes, new: bytes) -> bool:
    """Spares parsing every version: true if the two part only where the old one closes its list of steps."""
    if new.startswith(old[-64:], max(0, len(old) - 64)) and new.startswith(old):  # the end differs soonest
        return True
    ours, theirs = _LIST.search(old), _LIST.search(new)
    if not ours or not theirs:
        return False
    steps = memoryview(old)[ours.start() :]
    shared = shared_prefix(new, steps, theirs.start())
    if shared == len(steps):
        return True
    closing = _CLOSING.match(steps, shared)
    return closing is not None and not _STEP_KEY.search(steps, closing.start())
