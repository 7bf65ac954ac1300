"""Checks each of an agent's tasks against its own exchanges, so that each has an order and a result of its own."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from firsthand_reconciler.checks.conversation.case import Limits
from firsthand_reconciler.checks.conversation.checking import (
    Conversation,
    check_conversation,
    check_part,
    read_traffic,
)
from firsthand_reconciler.checks.conversation.parting import part
from firsthand_reconciler.checks.conversation.timeline import Timeline
from firsthand_reconciler.checks.conversation.traffic import Traffic
from firsthand_reconciler.description.harness import Knowledge
from firsthand_reconciler.records.record import Record
from firsthand_reconciler.result import Gap
from firsthand_reconciler.units import EventRef, Task, Unit, task_of
from firsthand_reconciler.wire.types import Exchange


def check_tasks(
    record: Record, baseline: Sequence[Unit], traffic: Traffic, knowledge: Knowledge, limits: Limits
) -> Conversation:
    """`check_conversation` for any record, whether or not it is one of tasks."""
    sessions: dict[str, list[Unit]] = defaultdict(list)
    for unit in record.units:
        sessions[unit.session].append(unit)
    if not record.tasks or not traffic.has_conversation or baseline:
        return check_conversation(record, baseline, traffic, knowledge, limits)
    if len(sessions) < 2:
        whole = check_conversation(record, baseline, traffic, knowledge, limits)
        events = (event for exchange in traffic.exchanges for event in _events(exchange))
        return replace(whole, task_at={event: task_of(name) for event in events for name in sessions})
    timeline = Timeline()
    task_at: dict[EventRef, str] = {}
    for each in part(record.units, traffic.exchanges):
        units = tuple(unit for session in each.sessions for unit in sessions[session])
        exchanges = [traffic.exchanges[turn] for turn in each.turns]
        own = read_traffic(exchanges, record.dialect, knowledge)
        _extend(timeline, check_part(replace(record, units=units, documents=()), own, knowledge, limits))
        for exchange, session in zip(exchanges, each.turns.values(), strict=True):
            task_at |= dict.fromkeys(_events(exchange), task_of(session)) if session else {}
    return Conversation(timeline, traffic, True, task_at)


def with_exchanges(
    tasks: Sequence[Task], task_at: Mapping[EventRef, str], gaps: Iterable[Gap]
) -> tuple[Task, ...]:
    """The tasks as an audit holds them. One that has neither a name nor labels is just the run."""
    if len(tasks) == 1 and not tasks[0].name and not tasks[0].labels:
        return ()
    events = defaultdict(list)
    for event, task in task_at.items():
        events[task].append(event)
    with_gaps = {task_at.get(gap.event) for gap in gaps if gap.event}
    return tuple(
        replace(task, events=tuple(events[task.id]), has_gaps=task.id in with_gaps) for task in tasks
    )


def _events(exchange: Exchange) -> Iterator[EventRef]:
    seqs: Iterable[int | None] = (exchange.request_seq, exchange.response_seq)
    return (EventRef(exchange.writer, seq) for seq in seqs if seq)


def _extend(timeline: Timeline, more: Timeline) -> None:
    before = len(timeline.rows)
    timeline.findings += [
        finding if finding.row is None else replace(finding, row=before + finding.row)
        for finding in more.findings
    ]
    timeline.rows += more.rows
    timeline.gaps += more.gaps
    timeline.listed += more.listed
