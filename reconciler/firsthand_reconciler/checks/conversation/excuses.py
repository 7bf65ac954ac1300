"""Why a record may lack something that was witnessed."""

from collections import defaultdict
from collections.abc import Hashable

from firsthand_reconciler.checks.conversation.case import Case
from firsthand_reconciler.checks.conversation.comparing import Same, compare
from firsthand_reconciler.checks.conversation.differences import is_fixed_reply
from firsthand_reconciler.checks.conversation.pairs import MOST_TRIES
from firsthand_reconciler.checks.conversation.texts import Boundary, pieces_of, take_out, without_described
from firsthand_reconciler.checks.conversation.traffic import content_key
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.dialect import Origin, Seen
from firsthand_reconciler.units import MODEL_KINDS, Kind, Rule, Unit


def excuses(case: Case) -> dict[Seen, Rule | None]:
    """Each item that no unit stands for, with the rule that excuses that, if there is one."""
    finder = _Excuses(case)
    unfiled = [seen for seen in case.pairs.free(case.traffic.seen) if not seen.repeat]
    return {seen: finder.of(seen) for seen in unfiled}


class _Excuses:
    def __init__(self, case: Case) -> None:
        self._case = case
        self._dialect = case.dialect
        self._inherited = _Inherited(case)
        self._filed_choice: dict[int, int] = {}
        for seen in case.pairs.unit_for:
            if seen.origin is Origin.REPLY:
                self._filed_choice[seen.turn] = min(
                    seen.choice, self._filed_choice.get(seen.turn, seen.choice)
                )
        side_replies = (seen for seen in case.traffic.seen if seen.aside and seen.origin is Origin.REPLY)
        self._summaries = {case.dialect.summary_prefix + seen.text.strip() for seen in side_replies}

    def of(self, seen: Seen) -> Rule | None:
        if seen.excuse and not seen.resent:
            return seen.excuse
        rule = self._of_reply(seen) if seen.origin is Origin.REPLY else self._of_sent(seen)
        if rule:
            return rule
        if seen.origin is Origin.LATE and seen.kind in MODEL_KINDS:
            return None  # leaving a kind of thing out of the record does not allow making it up on the wire
        return self._dialect.unfiled(seen)

    def _of_reply(self, seen: Seen) -> Rule | None:
        if seen.choice != self._filed_choice.get(seen.turn, 0) and not seen.resent:
            return rules.OTHER_CHOICE
        if seen.item.kind.startswith("provider") and not self._dialect.files_provider_tools:
            return rules.PROVIDER_TOOL
        return None

    def _of_sent(self, seen: Seen) -> Rule | None:
        if self._inherited.take(seen):
            return rules.RESENT_INHERITED
        if seen.kind is Kind.USER_TEXT and seen.text.strip() in self._summaries:
            return rules.SUMMARY_SENT
        if self._dialect.refers_to_history and self._is_opening_history(seen):
            return rules.HISTORY_NOT_FILED
        if seen.origin is Origin.SENT:
            return None
        if seen.kind is Kind.MODEL_TEXT and is_fixed_reply(seen.text, self._case.knowledge.described):
            return rules.FIXED_TURN
        return self._dialect.resent(seen)

    def _is_opening_history(self, seen: Seen) -> bool:
        """Instructions count as new wherever they stand in a request."""
        if seen.kind is Kind.SYSTEM_PROMPT:
            return seen.turn not in self._case.traffic.answers
        return seen.origin is Origin.OPENING


class _Inherited:
    """The units from before the run. Each can account for one witnessed item."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self._unused = dict(enumerate(case.inherited))
        self._by_key: dict[Hashable, list[int]] = defaultdict(list)
        for index, unit in self._unused.items():
            self._by_key[content_key(unit.kind, unit.as_sent)].append(index)
            self._by_key[unit.kind, unit.call_id].append(index)

    def take(self, seen: Seen) -> bool:
        for key in (content_key(seen.kind, seen.text), (seen.kind, seen.item.call_id)):
            unused = [index for index in self._by_key.get(key, ()) if index in self._unused]
            for index in unused[:MOST_TRIES]:
                if self._stands_for(self._unused[index], seen):
                    del self._unused[index]
                    return True
        return False

    def _stands_for(self, unit: Unit, seen: Seen) -> bool:
        case = self._case
        if isinstance(compare(unit, seen, case.dialect, case.traffic), Same):
            return True
        if seen.kind in MODEL_KINDS:
            return False
        rest = take_out(unit.as_sent, seen.text, Boundary.LINE)
        return rest is not None and not pieces_of(
            without_described(rest, case.knowledge.described.wrapper, ())
        )
