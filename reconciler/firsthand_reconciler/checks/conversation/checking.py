"""The check of one record against the model witness, as a whole."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from firsthand_reconciler.checks.conversation.case import Case, Limits
from firsthand_reconciler.checks.conversation.differences import Differences
from firsthand_reconciler.checks.conversation.pairing import pair_alike
from firsthand_reconciler.checks.conversation.sessions import not_this_run
from firsthand_reconciler.checks.conversation.side_calls import Unfiled, described_side_calls
from firsthand_reconciler.checks.conversation.timeline import Timeline, judged_timeline, one_sided_timeline
from firsthand_reconciler.checks.conversation.traffic import Traffic
from firsthand_reconciler.checks.conversation.unfolding import unfold
from firsthand_reconciler.description.harness import Knowledge
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.dialect import Dialect, Seen
from firsthand_reconciler.records.record import Record
from firsthand_reconciler.units import MODEL_KINDS, EventRef, Kind, Rule, Unit
from firsthand_reconciler.wire.types import Exchange


@dataclass(frozen=True)
class Conversation:
    """A record and the traffic, read against each other."""

    timeline: Timeline
    traffic: Traffic
    was_witnessed: bool  # false if the record's replies cannot have gone through the proxy
    task_at: Mapping[EventRef, str] = field(default_factory=dict)  # whose exchange each event is


def read_traffic(exchanges: Sequence[Exchange], dialect: Dialect, knowledge: Knowledge) -> Traffic:
    """Every item once, with the side calls that are described."""
    return unfold(
        exchanges, described_side_calls(exchanges, dialect, knowledge), dialect, knowledge.described
    )


def check_conversation(
    record: Record, baseline: Sequence[Unit], traffic: Traffic, knowledge: Knowledge, limits: Limits
) -> Conversation:
    """`baseline` is what the record held when the run opened."""
    aside = not_this_run(record.units, baseline, traffic, record.dialect)
    if not _can_be_compared(record, aside, traffic):
        return Conversation(one_sided_timeline(record.units, aside, traffic, knowledge), traffic, False)
    return _compared(record, aside, traffic, knowledge, limits, is_part=False)


def check_part(record: Record, traffic: Traffic, knowledge: Knowledge, limits: Limits) -> Timeline:
    """For some sessions of a run that was witnessed, and their share of its traffic, which may be none."""
    return _compared(record, {}, traffic, knowledge, limits, is_part=True).timeline


def _compared(
    record: Record,
    aside: Mapping[int, Rule],
    traffic: Traffic,
    knowledge: Knowledge,
    limits: Limits,
    is_part: bool,
) -> Conversation:
    case = _case(record, aside, traffic, knowledge, limits)
    if more := Unfiled(record, case.pairs, traffic, knowledge).side_calls(is_part):
        # A side call changes what counts as new and as resent in every later request.
        traffic = unfold(traffic.exchanges, traffic.side_calls | more, record.dialect, knowledge.described)
        case = _case(record, aside, traffic, knowledge, limits)
    set_aside = [(record.units[index], rule) for index, rule in sorted(aside.items())]
    return Conversation(judged_timeline(case, set_aside), traffic, True)


def _can_be_compared(record: Record, aside: Mapping[int, Rule], traffic: Traffic) -> bool:
    """A run may do nothing but summarise a session. Otherwise side calls alone show a harness going around."""
    if traffic.has_conversation:
        return True
    since_summary = takewhile(lambda pair: not pair[1].is_summary, reversed(list(enumerate(record.units))))
    replies = [unit for index, unit in since_summary if index not in aside and unit.kind in MODEL_KINDS]
    return rules.SUMMARY_CALL in traffic.side_calls.values() and all(unit.aside for unit in replies)


def _case(
    record: Record, aside: Mapping[int, Rule], traffic: Traffic, knowledge: Knowledge, limits: Limits
) -> Case:
    units = [unit for index, unit in enumerate(record.units) if index not in aside]
    inherited = [record.units[index] for index, rule in aside.items() if rule is rules.INHERITED]
    pairs = pair_alike(units, traffic, record.dialect, _opening_steps(traffic) if inherited else set())
    inherited += filter(_is_sent_as_the_models, units)
    differences = Differences(knowledge, record.units)
    return Case(pairs, traffic, record.dialect, knowledge, differences, limits, tuple(inherited))


def _is_sent_as_the_models(unit: Unit) -> bool:
    """The record says that it is not the model's, such as a command that the user typed, and its result."""
    return unit.unsent is rules.TYPED_COMMAND or (unit.unsent is not None and unit.kind in MODEL_KINDS)


def _opening_steps(traffic: Traffic) -> set[Seen]:
    """The steps that a resumed session opens with are the earlier run's, however like this one's they are."""
    turns = range(len(traffic.exchanges))
    first = next((turn for turn in turns if turn not in traffic.side_calls), len(turns))
    opening = takewhile(lambda seen: seen.position < (first, True, 0), traffic.seen)
    return {
        seen for seen in opening if seen.kind not in (Kind.USER_TEXT, Kind.SYSTEM_PROMPT) and not seen.aside
    }
