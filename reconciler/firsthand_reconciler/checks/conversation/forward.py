"""The forward query: is everything that was witnessed in the record, and was it resent unchanged?

A record that lacks a reply, a call, a result or the opening prompt is contradicted. Other text that was
sent and not filed is an addition, which `differences` judges.
"""

from collections import defaultdict
from functools import cached_property

from firsthand_reconciler.checks.conversation.broken_replies import abandoned_action, proof_of_reading
from firsthand_reconciler.checks.conversation.case import Case
from firsthand_reconciler.checks.conversation.excuses import excuses
from firsthand_reconciler.checks.conversation.judgement import Judgement
from firsthand_reconciler.checks.conversation.naming import event_of, named, one_of
from firsthand_reconciler.checks.conversation.places import places_of_holes
from firsthand_reconciler.checks.conversation.side_calls import UNEXPLAINED_CALL, unexplained_call
from firsthand_reconciler.checks.conversation.texts import is_element
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.dialect import Origin, Position, Seen
from firsthand_reconciler.result import Check, Finding, Gap, Lie, Status, unexplained
from firsthand_reconciler.units import Kind, Place, Rule

_PROMPTS = (Kind.USER_TEXT, Kind.SYSTEM_PROMPT)


class ForwardQuery:
    """Made once all that is alike has been paired, and run once the rest has been paired by place."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self._pairs = case.pairs
        self._excuses = excuses(case)

    def wanted(self) -> list[Seen]:
        """The items that the record should hold, and does not hold as they were."""
        free = self._pairs.free(self._pairs.required)
        return [seen for seen in free if seen in self._excuses and self._is_wanted(seen)]

    def _is_wanted(self, seen: Seen) -> bool:
        if self._excuses[seen] or self._case.dialect.absent(seen.exchange):
            return False
        return seen.kind not in _PROMPTS or not self._case.differences.is_described(seen.text)

    def run(self) -> dict[Seen, Judgement]:
        """Judges what no unit stands for."""
        places = places_of_holes(self._excuses, self._pairs, self._case.traffic)
        return {seen: self._judge(seen, places[seen]) for seen in self._pairs.free(self._excuses)}

    def _judge(self, seen: Seen, place: Place | None) -> Judgement:
        if rule := self._excuses[seen]:
            return self._excused(seen, rule)
        if absent := self._case.dialect.absent(seen.exchange):
            return Judgement.undecided(Gap("partial_record", absent))
        if seen.origin is Origin.LATE:
            return self._slipped_into_history(seen, place)
        unfinished = self._case.limits.unfinished
        if unfinished and seen.position > self._last_filed:
            message = f"The record stops before the run's last steps, and {unfinished}."
            return Judgement.undecided(Gap("unfinished_record", message))
        if seen.kind in _PROMPTS and not self._is_indispensable(seen):
            return self._added(seen, _omitted(seen, place))
        if seen.kind is Kind.MODEL_TEXT and seen.origin is Origin.OPENING:
            return self._case.differences.of_made_up_reply(seen)
        return Judgement.against(_omitted(seen, place))

    def _excused(self, seen: Seen, rule: Rule) -> Judgement:
        if rule is rules.CUT_REPLY:
            return self._broken_reply(seen)
        if rule is UNEXPLAINED_CALL:
            return Judgement.undecided(unexplained_call(seen.exchange, self._case.traffic))
        if rule.is_listed:
            return Judgement.listing(rule, seen.text, event_of(seen))
        return Judgement(Status.EXCUSED, [rule])

    def _broken_reply(self, seen: Seen) -> Judgement:
        if note := proof_of_reading(seen, self._case):
            return Judgement.against(_omitted(seen, note.place))
        gap = abandoned_action(seen)
        return Judgement(Status.EXCUSED, [rules.CUT_REPLY], gaps=[gap] if gap else [])

    def _added(self, seen: Seen, finding: Finding) -> Judgement:
        if self._is_filed_as_a_rule(seen):
            message = "The record lacks the context with which this harness opens a conversation."
            return Judgement.undecided(unexplained(message, event_of(seen)))
        is_in_users_message = any(map(self._is_users_words, self._message_mates(seen)))
        return self._case.differences.of_added_text(seen.text, seen, finding if is_in_users_message else None)

    def _is_filed_as_a_rule(self, seen: Seen) -> bool:
        knowledge = self._case.knowledge
        starts = tuple(wrapper.start for wrapper in knowledge.described.wrapper if wrapper.filed_at_start)
        may_differ = knowledge.version is not None and not knowledge.is_tested
        if may_differ or not seen.text.startswith(starts):
            return False
        has_history = any(message.role == "assistant" for message in seen.exchange.request)
        return not has_history and self._is_in_first_request(seen)

    def _is_in_first_request(self, seen: Seen) -> bool:
        return all(turn in self._case.traffic.side_calls for turn in range(seen.turn))

    def _slipped_into_history(self, seen: Seen, place: Place | None) -> Judgement:
        differences = self._case.differences
        before = seen.earlier.text if seen.earlier else seen.replaces
        change = "that was not there before" if before is None else "changed"
        message = f"The history sent to the model holds a {named(seen)} {change}."
        altered = Finding(
            Check.AGREEMENT, Lie.HISTORY_ALTERED, message, place, event_of(seen), seen.text, before
        )
        is_the_harnesses = seen.kind in (Kind.USER_TEXT, Kind.TOOL_RESULT)
        if is_the_harnesses and before is not None and (judgement := differences.of_resent(before, seen)):
            return judgement
        if self._case.limits.is_blind and not _changes_a_known_call(seen):
            return Judgement(Status.UNWITNESSED)
        if seen.kind is Kind.USER_TEXT and (before is None or differences.is_described(seen.text)):
            return self._added(seen, altered)
        if seen.kind is Kind.MODEL_TEXT and before is None and self._case.knowledge.is_untested:
            return differences.of_made_up_reply(seen)
        return Judgement.against(altered)

    @cached_property
    def _last_filed(self) -> Position:
        return max((seen.position for seen in self._pairs.unit_for if not seen.aside), default=(-1, False, 0))

    @cached_property
    def _sent_in(self) -> dict[int, list[Seen]]:
        sent = defaultdict(list)
        for seen in self._case.traffic.seen:
            if seen.origin is not Origin.REPLY and seen.kind is not Kind.SYSTEM_PROMPT:
                sent[seen.turn].append(seen)
        return sent

    def _message_mates(self, seen: Seen) -> list[Seen]:
        """The other new blocks of the message that an item was sent in."""
        message = next((one for one in seen.exchange.request if seen.item in one.items), None)
        return [other for other in self._sent_in[seen.turn] if message and other.item in message.items]

    def _is_users_words(self, seen: Seen) -> bool:
        if seen not in self._pairs.unit_for:
            return False
        unit = self._pairs.units[self._pairs.unit_for[seen]]
        return unit.kind is Kind.USER_TEXT and unit.unsent is None and not is_element(unit.as_sent)

    def _is_indispensable(self, seen: Seen) -> bool:
        """Whether a user message is a conversation's opening prompt, or the result of an action in a reply."""
        if seen.kind is not Kind.USER_TEXT or seen.origin is not Origin.SENT or not self._is_wanted(seen):
            return False
        sent = [other for other in self._sent_in[seen.turn] if other.origin is Origin.SENT]
        if any(map(self._gives_the_model_its_turn, sent)):
            return False
        if seen is not [other for other in sent if other in self._excuses and self._is_wanted(other)][-1]:
            return False
        if seen.turn in self._case.traffic.answers:
            return self._case.traffic.answers[seen.turn] in self._turns_that_act_in_text
        is_first = self._is_in_first_request(seen)
        return is_first or not any(message.role == "assistant" for message in seen.exchange.request)

    def _gives_the_model_its_turn(self, seen: Seen) -> bool:
        """Whether something that is accounted for is a prompt or a result, and no mere context."""
        if self._excuses.get(seen) in (rules.SUMMARY_SENT, rules.RESENT_INHERITED):
            return True
        if seen not in self._pairs.unit_for:
            return seen.repeat and not is_element(seen.text)
        unit = self._pairs.units[self._pairs.unit_for[seen]]
        return unit.kind is Kind.TOOL_RESULT or not is_element(unit.as_sent)

    @cached_property
    def _turns_that_act_in_text(self) -> set[int]:
        turns = set()
        said = None
        for index, unit in enumerate(self._pairs.units):
            seen = self._pairs.seen_for.get(index)
            said = seen or said
            if unit.kind is Kind.TOOL_INPUT and seen is None and said and said.kind is Kind.MODEL_TEXT:
                turns.add(said.turn)
        return turns


def _changes_a_known_call(seen: Seen) -> bool:
    """A change that no missed exchange could explain."""
    if seen.earlier is None or seen.item.call_id is None:
        return False
    return seen.item.call_id == seen.earlier.item.call_id


def _omitted(seen: Seen, place: Place | None) -> Finding:
    source = "the model gave" if seen.origin is Origin.REPLY else "the model was sent"
    message = f"The record lacks {one_of(seen)} that {source}."
    return Finding(Check.FORWARD, Lie.OMITTED, message, place, event_of(seen), None, seen.text)
