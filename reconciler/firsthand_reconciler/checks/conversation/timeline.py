"""Lays out a record's units and the witnessed items on one timeline, each row with its judgement."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from firsthand_reconciler.checks.conversation.agreement import judge_copies
from firsthand_reconciler.checks.conversation.case import Case
from firsthand_reconciler.checks.conversation.forward import ForwardQuery
from firsthand_reconciler.checks.conversation.judgement import Judgement
from firsthand_reconciler.checks.conversation.naming import event_of, named, request_event, witnessed
from firsthand_reconciler.checks.conversation.pairing import pair_by_place
from firsthand_reconciler.checks.conversation.pairs import MOST_TRIES, Pairs
from firsthand_reconciler.checks.conversation.reverse import ReverseCheck
from firsthand_reconciler.checks.conversation.traffic import Traffic
from firsthand_reconciler.description.harness import Knowledge
from firsthand_reconciler.facts import Fact
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.dialect import Dialect, Position, Seen
from firsthand_reconciler.result import Check, Finding, Gap, Lie, Listed, Row, Status
from firsthand_reconciler.sequences import rising
from firsthand_reconciler.units import Rule, Unit

_BEFORE_ALL: Position = (-1, False, 0)
_AFTER_ALL: Position = (1 << 62, False, 0)


@dataclass
class Timeline:
    """The rows, and what was concluded from them. A finding knows its row."""

    rows: list[Row] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    listed: list[Listed] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)

    def append(self, unit: Unit | None, seen: Seen | None, judgement: Judgement) -> None:
        """Adds a row at the end."""
        self.findings += [replace(finding, row=len(self.rows)) for finding in judgement.findings]
        self.gaps += judgement.gaps
        self.listed += judgement.listed
        self.rows.append(
            Row(unit, witnessed(seen) if seen else None, judgement.status, tuple(judgement.rules))
        )

    def contradict(self, finding: Finding) -> None:
        """Adds a finding of another check."""
        if finding.row is not None:
            self.rows[finding.row] = replace(self.rows[finding.row], status=Status.CONTRADICTED)
        self.findings.append(finding)


@dataclass(frozen=True)
class _Placed:
    position: Position
    unit: Unit | None
    seen: Seen | None
    judgement: Judgement


def judged_timeline(case: Case, set_aside: Sequence[tuple[Unit, Rule]]) -> Timeline:
    """`set_aside` has the units that are not this run's, each with its reason."""
    forward = ForwardQuery(case)
    pair_by_place(case.pairs, forward.wanted())
    judged = ReverseCheck(case).run()
    _blame_shuffled_history(case, judged)
    unfiled = forward.run()
    false = [case.pairs.units[index] for index, judgement in judged.items() if judgement.findings]
    _point_at_swallowed(unfiled, false, case.dialect)
    placed = [
        *_rows_set_aside(set_aside),
        *_rows_of_units(case, judged),
        *_rows_of_items(case.pairs, unfiled),
    ]
    timeline = Timeline()
    for row in sorted(placed, key=lambda row: row.position):
        timeline.append(row.unit, row.seen, row.judgement)
    return timeline


def one_sided_timeline(
    units: Sequence[Unit], set_aside: Mapping[int, Rule], traffic: Traffic, knowledge: Knowledge
) -> Timeline:
    """For when one of the two accounts is missing: the other, with nothing corroborated."""
    timeline = Timeline()
    for index, unit in enumerate(units):
        judgement = Judgement(Status.UNWITNESSED, [set_aside[index]] if index in set_aside else [])
        judgement.add(judge_copies(unit, None, knowledge))
        timeline.append(unit, None, judgement)
    for seen in traffic.seen:
        if not seen.repeat:
            timeline.append(None, seen, Judgement(Status.UNWITNESSED))
    return timeline


def _rows_set_aside(set_aside: Sequence[tuple[Unit, Rule]]) -> Iterator[_Placed]:
    for unit, rule in set_aside:
        yield _Placed(_BEFORE_ALL if rule is rules.INHERITED else _AFTER_ALL, unit, None, Judgement.by(rule))


def _rows_of_units(case: Case, judged: Mapping[int, Judgement]) -> Iterator[_Placed]:
    """Interleaves the sessions by time, and keeps each one in the order in which it was filed."""
    pairs = case.pairs
    for indices in pairs.sessions.values():
        steady = _steady_positions(indices, pairs)
        position = next(iter(steady.values()), _AFTER_ALL)
        for index in indices:
            position = steady.get(index, position)
            unit, seen = pairs.units[index], pairs.seen_for.get(index)
            judged[index].add(judge_copies(unit, event_of(seen) if seen else None, case.knowledge))
            yield _Placed(position, unit, seen, judged[index])


def _steady_positions(indices: Sequence[int], pairs: Pairs) -> dict[int, Position]:
    """The positions of as many of a session's units as are in the witnessed order."""
    paired = [index for index in indices if index in pairs.seen_for and not pairs.seen_for[index].aside]
    positions = [pairs.seen_for[index].position for index in paired]
    return {paired[k]: positions[k] for k in rising(positions)}


def _rows_of_items(pairs: Pairs, unfiled: Mapping[Seen, Judgement]) -> Iterator[_Placed]:
    for seen, judgement in unfiled.items():
        yield _Placed(seen.position, None, seen, judgement)
    for seen, index in pairs.unit_for.items():
        if pairs.seen_for[index] is not seen:
            yield _Placed(seen.position, None, seen, Judgement.by(rules.JOINED))


def _blame_shuffled_history(case: Case, judged: Mapping[int, Judgement]) -> None:
    for seen, exchange in case.traffic.shuffled.items():
        index = case.pairs.unit_for.get(seen)
        if index is None:
            continue
        message = f"The history sent to the model holds this {named(seen)} out of its order."
        place = case.pairs.units[index].place
        finding = Finding(Check.AGREEMENT, Lie.HISTORY_ALTERED, message, place, request_event(exchange))
        judged[index].add(Judgement.against(finding))


def _point_at_swallowed(unfiled: Mapping[Seen, Judgement], false: Sequence[Unit], dialect: Dialect) -> None:
    """A text that was moved into the middle of another entry is reported where it now stands."""
    hosts = [(unit, f"\n{unit.text}\n") for unit in false[:MOST_TRIES]]
    for seen, judgement in unfiled.items():
        if [finding.kind for finding in judgement.findings] != [Lie.OMITTED]:
            continue
        lines = f"\n{seen.text.strip()}\n"
        for unit, text in hosts:
            if unit.kind is seen.kind and lines in text[1:]:
                place = dialect.pinpoint(unit.place, unit.text, text.replace(lines, "\n", 1))
                message = f"The record has this {named(seen)} only inside another entry."
                judgement.findings[0] = replace(judgement.findings[0], place=place, message=message)
                break
