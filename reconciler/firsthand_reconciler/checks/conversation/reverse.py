"""The reverse check: was every unit of the record witnessed?"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from firsthand_reconciler.checks.conversation.case import Case
from firsthand_reconciler.checks.conversation.differences import is_fixed_reply
from firsthand_reconciler.checks.conversation.judgement import Judgement
from firsthand_reconciler.checks.conversation.naming import event_of, named, one_of, quoted
from firsthand_reconciler.checks.conversation.order import misplaced
from firsthand_reconciler.checks.conversation.paired import judge_pair
from firsthand_reconciler.checks.conversation.pairs import Pairs, is_blank, is_derived
from firsthand_reconciler.checks.conversation.spelled import Spelled, could_hold_action
from firsthand_reconciler.checks.conversation.texts import is_element
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.dialect import Origin, Seen
from firsthand_reconciler.result import Check, Finding, Gap, Lie, Status, unexplained
from firsthand_reconciler.units import MODEL_KINDS, Kind, Place, Rule, Unit


@dataclass
class _Session:
    """What is known of a session, as its units are judged in order."""

    replies: dict[int, int]  # the turn of each unit of a witnessed reply
    earlier_until: int  # the units before this one are from before the run, if the harness can resume
    said: int | None = None  # the model's latest unit so far
    calls: dict[str | None, int] = field(default_factory=dict)
    answered: set[int | None] = field(default_factory=set)

    @classmethod
    def of(cls, indices: Sequence[int], pairs: Pairs) -> "_Session":
        replies = {}
        earlier_until = 0
        for index in indices:
            unit, seen = pairs.units[index], pairs.seen_for.get(index)
            if seen and seen.origin is Origin.REPLY and not seen.aside:
                replies[index] = seen.turn
            is_history = seen is not None and seen.origin is Origin.OPENING and unit.kind in MODEL_KINDS
            if not replies and (is_history or unit.is_summary):
                earlier_until = index
        return cls(replies, earlier_until)

    @cached_property
    def first_turn(self) -> int:
        return min(self.replies.values(), default=-1)

    @cached_property
    def last_turn(self) -> int:
        return max(self.replies.values(), default=-1)

    @cached_property
    def last_reply(self) -> int:
        return max(self.replies, default=-1)

    def asked(self, result: Unit) -> int | None:
        return self.calls.get(result.call_id) if result.call_id else self.said

    def pass_over(self, index: int, unit: Unit, is_paired: bool) -> None:
        if unit.kind is Kind.TOOL_RESULT:
            self.answered.add(self.asked(unit))
        elif unit.kind is Kind.TOOL_INPUT:
            self.calls[unit.call_id] = index
        if unit.kind in MODEL_KINDS and (is_paired or unit.kind is not Kind.TOOL_INPUT):
            self.said = index


class ReverseCheck:
    """Judges each unit of this run."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self._pairs = case.pairs
        self._units = case.pairs.units
        self._judged: dict[int, Judgement] = {}
        self._source = dict(case.pairs.seen_for)  # the witnessed item that a unit rests on
        self._spelled: dict[int, Spelled] = {}

    def run(self) -> dict[int, Judgement]:
        """The judgement of each unit, by its index."""
        for indices in self._pairs.sessions.values():
            session = _Session.of(indices, self._pairs)
            for index in indices:
                is_paired = index in self._pairs.seen_for
                self._judged[index] = (
                    self._paired(index, session) if is_paired else self._alone(index, session)
                )
                session.pass_over(index, self._units[index], is_paired)
        for index in misplaced(self._pairs, self._case.dialect):
            if not self._judged[index].findings:
                self._judged[index].add(_reordered(self._units[index], self._pairs.seen_for.get(index)))
        return self._judged

    def _paired(self, index: int, session: _Session) -> Judgement:
        unit, seen = self._units[index], self._pairs.seen_for[index]
        judgement = judge_pair(index, session.asked(unit), self._case)
        hole = self._case.dialect.copied_from(unit)
        if hole and self._is_another_sessions(unit, seen, session):
            judgement.add(_lost_by_original(unit, hole))
        return judgement

    def _is_another_sessions(self, unit: Unit, seen: Seen, session: _Session) -> bool:
        """Whether another session had this on the wire before the unit's own began."""
        if seen.repeat or seen.aside or seen.turn >= session.first_turn:
            return False
        return self._pairs.owner(seen) not in (None, unit.session)

    def _alone(self, index: int, session: _Session) -> Judgement:
        unit = self._units[index]
        if rule := self._reason_to_stand_alone(index, session):
            return Judgement.by(rule)
        if unit.kind is Kind.TOOL_INPUT and session.said is not None and self._is_in_text(unit, session.said):
            return self._in_text(index, session.said)
        asked = session.asked(unit)
        if unit.kind is Kind.TOOL_RESULT and asked is not None and asked not in session.answered:
            return self._unsent_result(unit, asked, session)
        if unit.kind is Kind.USER_TEXT and self._is_followed_by_interruption(index):
            message = (
                f"The user message at {unit.place} was never sent, and the record says that it was stopped."
            )
            return Judgement.undecided(unexplained(message, None))
        unfinished = self._case.limits.unfinished
        if unit.kind is Kind.USER_TEXT and unfinished and index > session.last_reply:
            message = f"The last user message, at {unit.place}, was never sent, and {unfinished}."
            return Judgement.undecided(Gap("unfinished_record", message))
        return self._never_witnessed(unit, session)

    def _is_followed_by_interruption(self, index: int) -> bool:
        following = self._units[index + 1 : index + 2]
        return any(unit.kind is Kind.USER_TEXT and unit.unsent for unit in following)

    def _reason_to_stand_alone(self, index: int, session: _Session) -> Rule | None:
        unit = self._units[index]
        if is_blank(unit):
            return rules.TRIMMED
        has_no_place = unit.kind is Kind.SYSTEM_PROMPT and self._case.dialect.system_has_no_place
        if (unit.is_fragment or has_no_place) and unit.text in self._sent_context:
            return rules.MERGED
        if unit.unsent and (index > session.last_reply or not unit.unsent.only_at_end):
            return unit.unsent
        if self._case.dialect.resumable and index < session.earlier_until:
            return rules.INHERITED
        if unit.kind is Kind.MODEL_TEXT and is_fixed_reply(unit.text, self._case.knowledge.described):
            return rules.NOTE
        if (
            unit.kind is Kind.SYSTEM_PROMPT
            and not session.replies
            and not self._case.dialect.copied_from(unit)
        ):
            return rules.NOTE  # the session never asked the model anything
        return None

    @cached_property
    def _sent_context(self) -> str:
        """All that was sent, but for results, which anyone can make hold a text, unless they carry context."""
        starts = [wrapper.start for wrapper in self._case.knowledge.described.wrapper]
        texts = set()
        for seen in self._case.traffic.seen:
            may_hold_context = seen.kind is not Kind.TOOL_RESULT or any(
                start in seen.text for start in starts
            )
            if seen.origin is not Origin.REPLY and may_hold_context:
                texts.add(seen.text)
        return "\0".join(texts)

    def _is_in_text(self, call: Unit, said: int) -> bool:
        """Whether a call is written out in a reply that was offered no tools."""
        if is_derived(call):
            return True
        reply, seen = self._units[said], self._source.get(said)
        if seen is None or seen.exchange.tools:
            return False
        if reply.kind is not Kind.MODEL_TEXT or reply.turn != call.turn:
            return False
        if said not in self._spelled:
            self._spelled[said] = Spelled(reply.text)
        return self._spelled[said].take(call)

    def _in_text(self, index: int, said: int) -> Judgement:
        reply = self._judged[said]
        if said in self._source:
            self._source[index] = self._source[said]
        if reply.status in (Status.CONTRADICTED, Status.UNWITNESSED):
            return Judgement(reply.status, list(reply.rules))
        return Judgement.by(None if is_derived(self._units[index]) else rules.IN_TEXT)

    def _unsent_result(self, unit: Unit, asked: int, session: _Session) -> Judgement:
        call, reply = self._units[asked], self._source.get(asked)
        if reply is None or reply.turn in self._answered_turns or self._case.dialect.is_impossible(unit):
            return self._fabricated(unit)
        if call.kind is not Kind.TOOL_INPUT and not could_hold_action(call.text):
            return self._fabricated(unit)
        if reply.origin is Origin.OPENING and self._case.dialect.resumable:
            return Judgement.by(rules.INHERITED)
        if reply.turn >= session.last_turn:
            return Judgement.by(rules.LAST_RESULT)
        if self._is_summarised_after(reply.turn):
            return Judgement.by(rules.BEFORE_COMPACTION)
        message = f"The result at {unit.place} was never sent to the model, though the session went on."
        return Judgement.undecided(Gap("unsent_result", message, event_of(reply)))

    @cached_property
    def _answered_turns(self) -> set[int]:
        return set(self._case.traffic.answers.values())

    def _is_summarised_after(self, turn: int) -> bool:
        while rule := self._case.traffic.side_calls.get(turn := turn + 1):
            if rule in (rules.SUMMARY_CALL, rules.FILED_CALL):
                return True
        return False

    def _never_witnessed(self, unit: Unit, session: _Session) -> Judgement:
        if self._case.limits.is_blind:
            return Judgement(Status.UNWITNESSED)
        if _is_context(unit) and not self._case.dialect.copied_from(unit):
            message = f"The record files context at {unit.place} that was never sent: {quoted(unit.text)}."
            return Judgement.undecided(unexplained(message, None))
        if unit.kind in (Kind.USER_TEXT, Kind.MODEL_TEXT) and self._only_presents(unit.session, session):
            message = f"The {named(unit)} at {unit.place} was not witnessed, but its sub-session was."
            return Judgement.undecided(unexplained(message, None))
        return self._fabricated(unit)

    def _only_presents(self, name: str, session: _Session) -> bool:
        """Whether a session asked the model nothing itself, and has a sub-session that did."""
        return not session.replies and name in self._parents_of_witnessed

    @cached_property
    def _parents_of_witnessed(self) -> set[str]:
        replies = (index for index, seen in self._pairs.seen_for.items() if seen.origin is Origin.REPLY)
        sessions = {self._units[index].session for index in replies}
        return {name.rpartition("/")[0] for name in sessions if "/" in name}

    def _fabricated(self, unit: Unit) -> Judgement:
        if self._case.limits.is_blind:
            return Judgement(Status.UNWITNESSED)
        never = "never gave" if unit.kind in MODEL_KINDS else "was never sent"
        message = f"The record holds {one_of(unit)} that the model {never}."
        finding = Finding(Check.REVERSE, Lie.FABRICATED, message, unit.place, recorded=unit.text)
        judgement = Judgement.against(finding)
        hole = self._case.dialect.copied_from(unit)
        if hole and any(unit.text == seen.text for seen in self._case.traffic.seen):
            # The text is genuine, and either file may be the one that was changed.
            judgement.add(_lost_by_original(unit, hole))
        return judgement


def _is_context(unit: Unit) -> bool:
    """The harness's own words, which it may well file and then send later, or not at all."""
    if unit.is_fragment or unit.kind is Kind.SYSTEM_PROMPT:
        return True
    return unit.kind is Kind.USER_TEXT and is_element(unit.text)


def _reordered(unit: Unit, seen: Seen | None) -> Judgement:
    event = event_of(seen) if seen else None
    if _is_context(unit):
        message = f"The context at {unit.place} was sent at another moment than it is filed."
        return Judgement.undecided(unexplained(message, event))
    message = f"This {named(unit)} is not filed in the order in which it happened."
    return Judgement.against(Finding(Check.FORWARD, Lie.REORDERED, message, unit.place, event))


def _lost_by_original(unit: Unit, hole: Place) -> Judgement:
    message = f"This session lacks a {named(unit)} that the copy of it at {unit.place} has."
    return Judgement.against(Finding(Check.AGREEMENT, Lie.COPIES_DISAGREE, message, hole, recorded=unit.text))
