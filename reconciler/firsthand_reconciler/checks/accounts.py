"""Sets a record's units against the model witness, and lays both out on one timeline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from firsthand_reconciler.checks.agreement import check_copies
from firsthand_reconciler.checks.forward import ForwardQuery
from firsthand_reconciler.checks.order import Position
from firsthand_reconciler.checks.pairing import Pairing
from firsthand_reconciler.checks.reverse import Judgement, ReverseCheck
from firsthand_reconciler.checks.traffic import Traffic, request_event
from firsthand_reconciler.checks.witnessed import event_of, named, witnessed
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.dialect import Dialect, Seen
from firsthand_reconciler.result import Check, Finding, Gap, Lie, Row, Status
from firsthand_reconciler.sequences import rising
from firsthand_reconciler.units import Kind, Rule, Unit

_MOST_HOSTS = 64  # keeps a record of pure invention linear
_BEFORE_ALL: Position = (-1, False, 0)
_AFTER_ALL: Position = (1 << 62, False, 0)


@dataclass
class Alignment:
    timeline: list[Row] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)

    def add(self, unit: Unit | None, seen: Seen | None, judgement: Judgement) -> None:
        self.findings += [replace(finding, row=len(self.timeline)) for finding in judgement.findings]
        self.gaps += [judgement.gap] if judgement.gap else []
        self.timeline.append(
            Row(unit, witnessed(seen) if seen else None, judgement.status, tuple(judgement.rules))
        )


def align(
    units: Sequence[Unit],
    traffic: Traffic,
    dialect: Dialect,
    *,
    set_aside: Mapping[int, Rule],
    blind: bool = False,
    unfinished: str | None = None,
) -> Alignment:
    """`set_aside` has the units that are not this run's, each with its reason."""
    inherited = [units[index] for index, rule in set_aside.items() if rule is rules.INHERITED]
    # The steps that a resumed session opens with are the earlier run's, however like this one's they are.
    first = next((turn for turn in range(len(traffic.exchanges)) if turn not in traffic.side_calls), 0)
    opening = takewhile(lambda seen: seen.position < (first, True, 0), traffic.seen if inherited else ())
    old = {
        seen for seen in opening if seen.kind not in (Kind.USER_TEXT, Kind.SYSTEM_PROMPT) and not seen.aside
    }
    inherited += [
        unit for unit in units if unit.unsent is rules.TYPED_COMMAND
    ]  # sent as if the model had asked
    pairing = Pairing([unit for i, unit in enumerate(units) if i not in set_aside], traffic, dialect, old)
    pairing.pair_alike()
    forward = ForwardQuery(pairing, traffic, dialect, inherited)
    pairing.pair_by_place(forward.is_wanted)
    judged = ReverseCheck(pairing, traffic, dialect, blind).run()
    _blame_shuffled_history(pairing, traffic, judged)
    rows: list[tuple[Position, Unit | None, Seen | None, Judgement]] = [
        (_BEFORE_ALL if rule is rules.INHERITED else _AFTER_ALL, units[index], None, Judgement.by(rule))
        for index, rule in sorted(set_aside.items())
    ]
    for index, position in _positions(pairing).items():
        unit, seen = pairing.units[index], pairing.seen_for.get(index)
        check_copies(unit, judged[index], event_of(seen) if seen else None)
        rows.append((position, unit, seen, judged[index]))
    unfiled = forward.run(blind, unfinished)
    _point_at_swallowed(unfiled, [pairing.units[i] for i in judged if judged[i].findings], dialect)
    rows += [(seen.position, None, seen, found) for seen, found in unfiled.items()]
    rows += [
        (seen.position, None, seen, Judgement.by(rules.JOINED))
        for seen, index in pairing.unit_for.items()
        if pairing.seen_for[index] is not seen
    ]
    alignment = Alignment()
    for _, *row in sorted(rows, key=lambda row: row[0]):
        alignment.add(*row)  # type: ignore[arg-type]
    return alignment


def unaligned(units: Sequence[Unit], traffic: Traffic) -> Alignment:
    """For when one of the two accounts is missing: the other, with nothing corroborated."""
    alignment = Alignment()
    for unit in units:
        judgement = Judgement(Status.UNWITNESSED)
        check_copies(unit, judgement, None)
        alignment.add(unit, None, judgement)
    for seen in traffic.seen:
        if not seen.repeat:
            alignment.add(None, seen, Judgement(Status.UNWITNESSED))
    return alignment


def _blame_shuffled_history(pairing: Pairing, traffic: Traffic, judged: dict[int, Judgement]) -> None:
    for seen, exchange in traffic.shuffled:
        if (index := pairing.unit_for.get(seen)) is not None:
            message = f"The history sent to the model holds this {named(seen)} out of its order."
            place, event = pairing.units[index].place, request_event(exchange)
            judged[index].contradict(Finding(Check.AGREEMENT, Lie.HISTORY_ALTERED, message, place, event))


def _point_at_swallowed(unfiled: dict[Seen, Judgement], false: list[Unit], dialect: Dialect) -> None:
    """A text that was moved into the middle of another entry is reported where it now stands."""
    hosts = [(unit, f"\n{unit.text}\n") for unit in false[:_MOST_HOSTS]]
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


def _positions(pairing: Pairing) -> dict[int, Position]:
    """Interleaves the sessions by time, and keeps each one in the order in which it was filed."""
    positions = {}
    for indices in pairing.sessions.values():
        paired = [i for i in indices if (seen := pairing.seen_for.get(i)) and not seen.aside]
        steady = {
            paired[k]: pairing.seen_for[paired[k]].position
            for k in rising([pairing.seen_for[i].position for i in paired])
        }
        position = next(iter(steady.values()), _AFTER_ALL)
        for index in indices:
            position = positions[index] = steady.get(index, position)
    return positions
