"""The reverse check: was every unit of the record witnessed?"""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, takewhile

from firsthand_reconciler.checks.comparing import compare
from firsthand_reconciler.checks.order import misplaced
from firsthand_reconciler.checks.pairing import Pairing, is_blank, is_derived
from firsthand_reconciler.checks.traffic import Traffic
from firsthand_reconciler.checks.witnessed import event_of, named
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.dialect import Dialect, Origin, Seen
from firsthand_reconciler.records.values import leaves, parsed
from firsthand_reconciler.result import Check, Finding, Gap, Lie, Status
from firsthand_reconciler.units import MODEL_KINDS, Kind, Place, Rule, Unit

_MARKED_OFF = (
    re.compile(r"```[^\n`]*\n(.*?)```", re.DOTALL),
    re.compile(r"`([^`\n]+)`"),
    re.compile(r"<([\w-]+)(?:[ =][^>\n]*)?>(?P<inside>(?:(?!<[\w-]+[ =>]).)*?)</\1>", re.DOTALL),
    re.compile(r"^\s*(?:[\w ]{1,20}:|\$|[A-Z]{2,12})?(.*)$", re.MULTILINE),
)


@dataclass
class Judgement:
    """What is concluded about one row of the timeline."""

    status: Status
    rules: list[Rule] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    gap: Gap | None = None

    @classmethod
    def by(cls, rule: Rule | None) -> "Judgement":
        if rule is None:
            return cls(Status.CORROBORATED)
        return cls(Status.UNWITNESSED if rule.unwitnessed else Status.EXCUSED, [rule])

    @classmethod
    def against(cls, finding: Finding) -> "Judgement":
        return cls(Status.CONTRADICTED, findings=[finding])

    def contradict(self, finding: Finding) -> None:
        self.status = Status.CONTRADICTED
        self.findings.append(finding)


@dataclass
class _Session:
    """What is known of a session, as its units are judged in order."""

    first_turn: int  # of its witnessed replies
    last_turn: int
    last_reply: int  # the index of the last unit of those
    said: int | None = None  # the index of the model's latest unit so far
    calls: dict[str | None, int] = field(default_factory=dict)
    answered: set[int | None] = field(default_factory=set)
    spelled: Counter[tuple[int, str]] = field(default_factory=Counter)

    def asked(self, result: Unit) -> int | None:
        return self.calls.get(result.call_id) if result.call_id else self.said

    def note(self, index: int, unit: Unit, is_paired: bool) -> None:
        if unit.kind is Kind.TOOL_RESULT:
            self.answered.add(self.asked(unit))
        elif unit.kind is Kind.TOOL_INPUT:
            self.calls[unit.call_id] = index
        if unit.kind in MODEL_KINDS and (is_paired or unit.kind is not Kind.TOOL_INPUT):
            self.said = index


class ReverseCheck:
    def __init__(self, pairing: Pairing, traffic: Traffic, dialect: Dialect, blind: bool) -> None:
        self._pairing, self._traffic, self._dialect = pairing, traffic, dialect
        self._blind = blind  # the model witness missed something, so "never seen" proves nothing
        self._units = pairing.units
        self._moved = misplaced(pairing, dialect)
        self.judgements: dict[int, Judgement] = {}
        self._source: dict[int, Seen] = {}  # the witnessed item that a unit rests on

    @cached_property
    def _sent_text(self) -> str:
        sent = (seen for seen in self._traffic.seen if seen.origin is not Origin.REPLY)
        return "\0".join(
            {s.text for s in sent if s.kind is not Kind.TOOL_RESULT or "<system-reminder>" in s.text}
        )

    @cached_property
    def _seen_texts(self) -> set[str]:
        return {seen.text for seen in self._traffic.seen}

    def run(self) -> dict[int, Judgement]:
        for indices in self._pairing.sessions.values():
            paired = ((index, self._pairing.seen_for.get(index)) for index in indices)
            replies = [
                (index, s.turn) for index, s in paired if s and s.origin is Origin.REPLY and not s.aside
            ]
            session = _Session(
                min((turn for _, turn in replies), default=-1),
                max((turn for _, turn in replies), default=-1),
                replies[-1][0] if replies else -1,
            )
            for index in indices:
                self.judgements[index] = self._judge(index, session)
                session.note(index, self._units[index], index in self._pairing.seen_for)
        for index in self._moved:
            unit, seen = self._units[index], self._pairing.seen_for.get(index)
            if not self.judgements[index].findings:
                message = f"This {named(unit)} is not filed in the order in which it happened."
                finding = Finding(
                    Check.FORWARD, Lie.REORDERED, message, unit.place, event_of(seen) if seen else None
                )
                self.judgements[index].contradict(finding)
        return self.judgements

    def _judge(self, index: int, session: _Session) -> Judgement:
        unit, said = self._units[index], session.said
        asked = session.asked(unit)
        if seen := self._pairing.seen_for.get(index):
            self._source[index] = seen
            judgement = self._paired(index, seen, asked)
            if (hole := self._dialect.copied_from(unit)) and self._is_another_sessions(unit, seen, session):
                judgement.contradict(_lost_by_original(unit, hole))
            return judgement
        if is_blank(unit):
            return Judgement.by(rules.TRIMMED)
        if unit.is_fragment and unit.text in self._sent_text:
            return Judgement.by(rules.MERGED)
        if unit.unsent and (index > session.last_reply or not unit.unsent.only_at_end):
            return Judgement.by(unit.unsent)
        if (
            unit.kind is Kind.TOOL_INPUT
            and said is not None
            and self._is_in_text(unit, said, session.spelled)
        ):
            return self._in_text(index, said)
        if unit.kind is Kind.TOOL_RESULT and asked is not None and asked not in session.answered:
            return self._unsent_result(unit, asked, session.last_turn)
        return self._fabricated(unit)

    def _is_another_sessions(self, unit: Unit, seen: Seen, session: _Session) -> bool:
        """Whether another session had this on the wire before the unit's own began."""
        is_theirs = self._pairing.owner(seen) not in (None, unit.session)
        return is_theirs and seen.turn < session.first_turn and not (seen.repeat or seen.aside)

    def _paired(self, index: int, seen: Seen, asked: int | None) -> Judgement:
        unit = self._units[index]
        if index in self._pairing.joined:
            return Judgement.by(rules.JOINED)
        comparison = compare(unit, seen, self._dialect, self._traffic)
        what, recorded, witnessed = comparison.differs_in, comparison.recorded, comparison.witnessed
        if not what and self._answers_another_call(unit, seen, asked):
            what, recorded, witnessed = "call", unit.call_id or "", seen.item.call_id or ""
        if what:
            source = "the model said" if seen.origin is Origin.REPLY else "the model was sent"
            message = f"This {named(unit)} differs in its {what} from what {source}."
            place = self._dialect.pinpoint(unit.place, recorded, witnessed)
            finding = Finding(
                Check.FORWARD, Lie.REWRITTEN, message, place, event_of(seen), recorded, witnessed
            )
            return Judgement.against(finding)
        if seen.origin is Origin.OPENING and unit.kind not in (Kind.USER_TEXT, Kind.SYSTEM_PROMPT):
            if unit.unsent:
                return Judgement.by(unit.unsent)
            message = f"The {named(unit)} at {unit.place} was sent as history, but happened before the run."
            return Judgement(Status.UNWITNESSED, gap=Gap("unwitnessed_history", message, event_of(seen)))
        return Judgement.by(comparison.rule)

    def _answers_another_call(self, unit: Unit, seen: Seen, asked: int | None) -> bool:
        """Catches a changed pairing where the provider gave calls no ids, so that only the resent ones have them."""
        call = self._traffic.calls.get(seen.item.call_id or "") if seen.item.kind == "tool_result" else None
        if call is None or call.item.call_id or call not in self._pairing.unit_for or call.turn > seen.turn:
            return False
        return unit.call_id is not None and self._pairing.unit_for[call] != asked

    def _is_in_text(self, unit: Unit, said: int, spelled: Counter[tuple[int, str]]) -> bool:
        """Whether a call is written out in a reply that made no calls of its own."""
        if is_derived(unit):
            return True
        text, seen = self._units[said], self._source.get(said)
        if seen is None or text.kind is not Kind.MODEL_TEXT or text.turn != unit.turn or seen.exchange.tools:
            return False
        pieces = _marked_off(text.text)
        words = [leaf.strip() for leaf in leaves(unit.arguments) if isinstance(leaf, str)] or [unit.text]
        spelled.update((said, word) for word in words)
        return all(spelled[said, word] <= pieces[word] for word in words)

    def _in_text(self, index: int, said: int) -> Judgement:
        parent = self.judgements[said]
        if said in self._source:
            self._source[index] = self._source[said]
        if parent.status in (Status.CONTRADICTED, Status.UNWITNESSED):
            return Judgement(parent.status, list(parent.rules))
        return Judgement.by(None if is_derived(self._units[index]) else rules.IN_TEXT)

    def _unsent_result(self, unit: Unit, asked: int, last_turn: int) -> Judgement:
        reply = self._source.get(asked)
        could_act = self._units[asked].kind is Kind.TOOL_INPUT or re.search(
            r"```|^\s*[{<]", self._units[asked].text
        )
        if reply is None or reply.turn in self._traffic.followed or not could_act:
            return self._fabricated(unit)
        if self._dialect.is_impossible(unit):
            return self._fabricated(unit)
        if reply.turn >= last_turn:
            return Judgement.by(rules.LAST_RESULT)
        following = takewhile(bool, map(self._traffic.side_calls.get, count(reply.turn + 1)))
        if rules.SUMMARY_CALL in following:
            return Judgement.by(rules.BEFORE_COMPACTION)
        message = f"The result at {unit.place} was never sent to the model, though the session went on."
        return Judgement(Status.UNWITNESSED, gap=Gap("unsent_result", message, event_of(reply)))

    def _fabricated(self, unit: Unit) -> Judgement:
        if self._blind:
            return Judgement(Status.UNWITNESSED)
        claim = "The model never gave" if unit.kind in MODEL_KINDS else "The model was never sent"
        message = f"{claim} this {named(unit)}."
        judgement = Judgement.against(
            Finding(Check.REVERSE, Lie.FABRICATED, message, unit.place, recorded=unit.text)
        )
        if (hole := self._dialect.copied_from(unit)) and unit.text in self._seen_texts:
            # The text is genuine, and either file may be the one that was changed.
            judgement.contradict(_lost_by_original(unit, hole))
        return judgement


def _lost_by_original(unit: Unit, hole: Place) -> Finding:
    message = f"This session lacks a {named(unit)} that the copy of it at {unit.place} has."
    return Finding(Check.AGREEMENT, Lie.COPIES_DISAGREE, message, hole, recorded=unit.text)


def _marked_off(text: str) -> Counter[str]:
    """The pieces of a reply that are set apart as wholes, and how often: blocks, tags, lines, JSON strings."""
    values = leaves(parsed(text[text.find("{") : text.rfind("}") + 1]))
    pieces = Counter(value.strip() for value in values if isinstance(value, str))
    for pattern in _MARKED_OFF:
        pieces |= Counter(match[match.lastgroup or 1].strip() for match in pattern.finditer(text))
    return pieces
