"""The reverse check: was every unit of the record witnessed?"""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from firsthand_reconciler.checks.comparing import compare
from firsthand_reconciler.checks.order import misplaced
from firsthand_reconciler.checks.pairing import Pairing, is_blank, is_derived
from firsthand_reconciler.checks.traffic import Traffic
from firsthand_reconciler.checks.witnessed import event_of, named
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.dialect import Dialect, Origin, Seen
from firsthand_reconciler.records.values import leaves, parsed
from firsthand_reconciler.result import Check, Finding, Gap, Lie, Status
from firsthand_reconciler.units import MODEL_KINDS, Kind, Rule, Unit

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

    def run(self) -> dict[int, Judgement]:
        for indices in self._pairing.sessions.values():
            self._session(indices)
        return self.judgements

    def _session(self, indices: list[int]) -> None:
        paired = (self._pairing.seen_for.get(index) for index in indices)
        last_turn = max(
            (s.turn for s in paired if s and s.origin is Origin.REPLY and not s.aside), default=-1
        )
        calls: dict[str | None, int] = {}
        answered: set[int] = set()
        said: int | None = None
        spelled: Counter[tuple[int | None, str]] = Counter()
        for index in indices:
            unit, seen = self._units[index], self._pairing.seen_for.get(index)
            asked = calls.get(unit.call_id) if unit.call_id else said
            if seen:
                self._source[index] = seen
                judgement = self._paired(index, seen, asked)
            elif is_blank(unit):
                judgement = Judgement.by(rules.TRIMMED)
            elif unit.is_fragment and unit.text in self._sent_text:
                judgement = Judgement.by(rules.MERGED)
            elif unit.unsent:
                judgement = Judgement.by(unit.unsent)
            elif unit.kind is Kind.TOOL_INPUT and said is not None and self._is_in_text(unit, said, spelled):
                judgement = self._in_text(index, said)
            elif unit.kind is Kind.TOOL_RESULT and asked is not None and asked not in answered:
                judgement = self._unsent_result(unit, asked, last_turn)
            else:
                judgement = self._fabricated(unit)
            self.judgements[index] = judgement
            if unit.kind is Kind.TOOL_RESULT and asked is not None:
                answered.add(asked)
            elif unit.kind is Kind.TOOL_INPUT:
                calls[unit.call_id] = index
            if unit.kind in MODEL_KINDS and (seen or unit.kind is not Kind.TOOL_INPUT):
                said = index
            if index in self._moved and not judgement.findings:
                message = f"This {named(unit)} is not filed in the order in which it happened."
                judgement.contradict(
                    Finding(Check.FORWARD, Lie.REORDERED, message, unit.place, seen and event_of(seen))
                )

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

    def _is_in_text(self, unit: Unit, said: int, spelled: Counter[tuple[int | None, str]]) -> bool:
        """Whether a call is written out in a reply that made no calls of its own."""
        if is_derived(unit):
            return True
        text, seen = self._units[said], self._source.get(said)
        if seen is None or text.kind is not Kind.MODEL_TEXT or text.turn != unit.turn or seen.exchange.tools:
            return False
        pieces = _marked_off(text.text)
        words = [leaf for leaf in leaves(unit.arguments) if isinstance(leaf, str)] or [unit.text]
        spelled.update((said, word.strip()) for word in words)
        return all(
            (word.strip() in pieces and spelled[said, word.strip()] <= text.text.count(word.strip()))
            or _is_json_of(word, text.text)
            for word in words
        )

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
        if reply.turn >= last_turn:
            return Judgement.by(rules.LAST_RESULT)
        if self._traffic.side_calls.get(self._next_turn(reply.turn)) is rules.SUMMARY_CALL:
            return Judgement.by(rules.BEFORE_COMPACTION)
        message = f"The result at {unit.place} was never sent to the model, though the session went on."
        return Judgement(Status.UNWITNESSED, gap=Gap("unsent_result", message, event_of(reply)))

    def _next_turn(self, turn: int) -> int:
        """The first summary call after a turn, or else the next turn."""
        calls = self._traffic.side_calls
        return min(
            (t for t, rule in calls.items() if turn < t <= turn + 4 and rule is rules.SUMMARY_CALL),
            default=turn + 1,
        )

    def _fabricated(self, unit: Unit) -> Judgement:
        if self._blind:
            return Judgement(Status.UNWITNESSED)
        claim = "The model never gave" if unit.kind in MODEL_KINDS else "The model was never sent"
        message = f"{claim} this {named(unit)}."
        return Judgement.against(
            Finding(Check.REVERSE, Lie.FABRICATED, message, unit.place, recorded=unit.text)
        )


def _marked_off(text: str) -> set[str]:
    """The pieces of a reply that are set apart as wholes: blocks, tags and lines."""
    return {
        match[match.lastgroup or 1].strip() for pattern in _MARKED_OFF for match in pattern.finditer(text)
    }


def _is_json_of(word: str, text: str) -> bool:
    return word in leaves(parsed(text[text.find("{") : text.rfind("}") + 1]))
