"""The forward query: is everything that was witnessed in the record, and was it resent unchanged?"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cached_property

from firsthand_reconciler.checks.comparing import compare
from firsthand_reconciler.checks.pairing import Pairing
from firsthand_reconciler.checks.reverse import Judgement
from firsthand_reconciler.checks.traffic import Traffic, content_key
from firsthand_reconciler.checks.witnessed import event_of, named
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.dialect import Dialect, Origin, Seen
from firsthand_reconciler.records.values import parsed
from firsthand_reconciler.result import Check, Finding, Gap, Lie, Status
from firsthand_reconciler.units import MODEL_KINDS, Kind, Place, Rule, Unit

_MOST_TRIES = 64


class ForwardQuery:
    def __init__(
        self, pairing: Pairing, traffic: Traffic, dialect: Dialect, inherited: Sequence[Unit]
    ) -> None:
        self._pairing, self._traffic, self._dialect = pairing, traffic, dialect
        self._inherited: dict[Hashable, dict[int, Unit]] = defaultdict(dict)
        for index, unit in enumerate(inherited):
            for key in (content_key(unit.kind, unit.sent or unit.text), (unit.kind, unit.call_id)):
                self._inherited[key][index] = unit
        self._used: set[int] = set()
        chosen = {(seen.turn, seen.choice) for seen in pairing.unit_for if seen.origin is Origin.REPLY}
        self._choices = dict(sorted(chosen, reverse=True))
        summaries = (s for s in traffic.seen if s.origin is Origin.REPLY and s.excuse is rules.SUMMARY_CALL)
        self._summaries = {dialect.summary_prefix + seen.text.strip() for seen in summaries}
        free = (seen for seen in traffic.seen if seen not in pairing.unit_for and not seen.repeat)
        self._excuses = {seen: self._excuse(seen) for seen in free}

    def is_wanted(self, seen: Seen) -> bool:
        return (
            seen in self._excuses and self._excuses[seen] is None and not self._dialect.absent(seen.exchange)
        )

    def run(self, blind: bool, unfinished: str | None) -> dict[Seen, Judgement]:
        """Judges what no unit stands for. `unfinished` says why the end of the record may be missing."""
        unit_for = self._pairing.unit_for
        last = max((seen.position for seen in unit_for if not seen.aside), default=(-1, False, 0))
        places = self._places()
        judgements = {}
        for seen, rule in self._excuses.items():
            if seen in unit_for:
                continue
            if rule is rules.CUT_REPLY and (note := self._proof_of_filing(seen)):
                judgements[seen] = _omitted(seen, note.place)
            elif rule:
                judgements[seen] = Judgement(Status.EXCUSED, [rule], gap=_abandoned_action(seen))
            elif absent := self._dialect.absent(seen.exchange):
                judgements[seen] = Judgement(Status.UNWITNESSED, gap=Gap("partial_record", absent))
            elif seen.origin is Origin.LATE:
                judgements[seen] = self._altered(seen, places[seen], blind)
            elif unfinished and seen.position > last:
                message = f"The record stops before the run's last steps, and {unfinished}."
                judgements[seen] = Judgement(Status.UNWITNESSED, gap=Gap("unfinished_record", message))
            else:
                judgements[seen] = _omitted(seen, places[seen])
        return judgements

    def _excuse(self, seen: Seen) -> Rule | None:
        if seen.excuse and not seen.resent:
            return seen.excuse
        if seen.origin is Origin.REPLY:
            if seen.choice != self._choices.get(seen.turn, 0) and not seen.resent:
                return rules.OTHER_CHOICE
            if seen.item.kind.startswith("provider") and not self._dialect.files_provider_tools:
                return rules.PROVIDER_TOOL
        elif self._is_inherited(seen):
            return rules.RESENT_INHERITED
        elif seen.kind is Kind.USER_TEXT and seen.text.strip() in self._summaries:
            return rules.SUMMARY_SENT
        elif seen.origin is not Origin.SENT and (rule := self._dialect.resent(seen)):
            return rule
        # Leaving a kind of thing out of the record does not allow making it up on the wire.
        return (
            None if seen.origin is Origin.LATE and seen.kind in MODEL_KINDS else self._dialect.unfiled(seen)
        )

    @cached_property
    def _filed_turns(self) -> list[tuple[int, int]]:
        """The turn of each reply or prompt that is filed, with its unit's index."""
        return sorted((seen.turn, index) for seen, index in self._pairing.unit_for.items() if not seen.aside)

    def _proof_of_filing(self, seen: Seen) -> Unit | None:
        """A note that stands where a broken reply is missing, and shows that the harness had read it."""
        exchange, units, filed = seen.exchange, self._pairing.units, self._filed_turns
        at = bisect_left(filed, (seen.turn + 1, 0))
        was_relayed = exchange.relayed_to_break and exchange.api == "openai-chat"
        if seen.kind is not Kind.MODEL_TEXT or not was_relayed or seen.choice or not at:
            return None
        since, before = filed[at - 1]
        until, after = filed[at] if at < len(filed) else (len(self._traffic.exchanges), len(units))
        if since == seen.turn and units[before].kind in MODEL_KINDS:
            return None  # a first part is filed
        between = units[before + 1 : after]
        notes = [u for u in between if u.kind is Kind.NOTE and u.session == units[before].session]
        # A note does not say which break it is of, so there must be one for each.
        breaks = sum(one.outcome != "complete" for one in self._traffic.exchanges[since : until + 1])
        if self._dialect.breaks_read(notes) < breaks:
            return None
        return next((note for note in notes if self._dialect.breaks_read([note])), None)

    def _is_inherited(self, seen: Seen) -> bool:
        for key in (content_key(seen.kind, seen.text), (seen.kind, seen.item.call_id)):
            unused = [(i, unit) for i, unit in self._inherited.get(key, {}).items() if i not in self._used]
            for index, unit in unused[:_MOST_TRIES]:
                if not compare(unit, seen, self._dialect, self._traffic).differs_in:
                    self._used.add(index)
                    return True
        return False

    def _places(self) -> dict[Seen, Place | None]:
        """For each item, the nearest entry of its own reply, or else the entry that follows the hole."""
        filed = {seen: i for seen, i in self._pairing.unit_for.items() if not seen.aside and not seen.repeat}
        replies: dict[int, list[Seen]] = defaultdict(list)
        for seen in (seen for seen in filed if seen.origin is Origin.REPLY):
            replies[seen.turn].append(seen)
        first_of_turn = {
            seen.turn: filed[seen] for seen in sorted(filed, key=lambda s: s.position, reverse=True)
        }
        units, places, last = self._pairing.units, {}, None
        for seen in self._traffic.seen:
            last = filed.get(seen, last)
            if seen not in self._excuses:
                continue
            beside = replies[seen.turn] if seen.origin is Origin.REPLY else []
            nearest = min(
                beside, key=lambda other: (abs(other.index - seen.index), -other.index), default=None
            )
            known = seen.earlier if seen.earlier in filed else nearest
            index = filed[known] if known else first_of_turn.get(seen.turn)
            goes_on = not known and (
                index is None or last is None or units[index].session == units[last].session
            )
            places[seen] = self._after(last) if goes_on or index is None else units[index].place
        return places

    def _after(self, index: int | None) -> Place | None:
        units = self._pairing.units
        if index is None:
            return next((unit.place for unit in units if not unit.aside), None)
        here = units[index]
        for unit in units[index + 1 : index + _MOST_TRIES]:
            is_stray = unit.kind is Kind.NOTE and not all(copy.agrees for copy in unit.copies)
            if unit.session == here.session and unit.place.at("") != here.place.at("") and not is_stray:
                return unit.place
        return here.place

    def _altered(self, seen: Seen, place: Place | None, blind: bool) -> Judgement:
        before = seen.earlier.text if seen.earlier else None
        if blind and not (seen.earlier and seen.item.call_id == seen.earlier.item.call_id is not None):
            return Judgement(Status.UNWITNESSED)
        change = "changed" if seen.earlier else "that was not there before"
        message = f"The history sent to the model holds a {named(seen)} {change}."
        return Judgement.against(
            Finding(Check.AGREEMENT, Lie.HISTORY_ALTERED, message, place, event_of(seen), seen.text, before)
        )


def _omitted(seen: Seen, place: Place | None) -> Judgement:
    source = "the model gave" if seen.origin is Origin.REPLY else "the model was sent"
    message = f"The record lacks {'' if seen.kind is Kind.REASONING else 'a '}{named(seen)} that {source}."
    return Judgement.against(
        Finding(Check.FORWARD, Lie.OMITTED, message, place, event_of(seen), None, seen.text)
    )


def _abandoned_action(seen: Seen) -> Gap | None:
    """A harness can cut a reply on purpose, once it has the action, and so leave that out."""
    hung_up = seen.excuse is rules.CUT_REPLY and "harness hung up" in (seen.exchange.problem or "")
    if not (hung_up and seen.kind is Kind.TOOL_INPUT and parsed(seen.text)):
        return None
    message = "The harness hung up on a reply that already held a whole tool call, and did not file it."
    return Gap("abandoned_action", message, event_of(seen))
