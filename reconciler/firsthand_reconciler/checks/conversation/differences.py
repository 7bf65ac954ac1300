"""Judges the differences that are no conflict: added text, an added argument, a shortened result.

Each is listed if the harness's folder describes it, and is otherwise unexplained. The auditor's own rules
are asked last, when all that could be a finding has been decided.
"""

from collections.abc import Iterable
from typing import Any

from firsthand_reconciler.checks.conversation import shortening
from firsthand_reconciler.checks.conversation.judgement import Judgement
from firsthand_reconciler.checks.conversation.naming import event_of, named, quoted
from firsthand_reconciler.checks.conversation.texts import (
    HOLE,
    Boundary,
    describing_lines,
    pieces_of,
    take_out,
    without_described,
)
from firsthand_reconciler.description.harness import Habits, Knowledge
from firsthand_reconciler.description.table import toml_lines
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.dialect import Seen
from firsthand_reconciler.records.values import added_arguments, canonical, parsed, result
from firsthand_reconciler.result import Finding, unexplained
from firsthand_reconciler.units import Unit


class Differences:
    """What is known of one harness, put to the differences of one run."""

    def __init__(self, knowledge: Knowledge, units: Iterable[Unit]) -> None:
        self._knowledge = knowledge
        fragments = {unit.text for unit in units if unit.is_fragment and unit.text}
        self._fragments = sorted(fragments, key=lambda text: (-len(text), text))

    def is_described(self, sent: str) -> bool:
        """Whether all of a text is context that is filed by itself, or that the harness is known to add."""
        return not pieces_of(_undescribed(self._unfiled(sent), self._knowledge.described))

    def of_added_text(self, added: str, seen: Seen, if_tested: Finding | None = None) -> Judgement:
        """`added` is what was sent, with a hole for what is filed. `if_tested` is for a user's message."""
        added = self._unfiled(added)
        left = _undescribed(added, self._knowledge.described)
        if pieces_of(left) and if_tested and self._knowledge.is_tested:
            return Judgement.against(if_tested)
        left = _undescribed(left, self._knowledge.rules)
        if pieces := pieces_of(left):
            message = f"The model was sent text that the record does not hold: {quoted(' '.join(pieces))}."
            return Judgement.undecided(unexplained(message, event_of(seen), describing_lines(left)))
        if self._is_only_wrapping(added):
            return Judgement.by(rules.MERGED)
        return Judgement.listing(rules.ADDED_TEXT, "\n".join(pieces_of(added)), event_of(seen))

    def _unfiled(self, sent: str) -> str:
        for fragment in self._fragments:
            sent = sent.replace(fragment, HOLE)
        return sent

    def _is_only_wrapping(self, added: str) -> bool:
        for wrapper in self._knowledge.described.wrapper:
            if wrapper.end:
                added = added.replace(wrapper.start, HOLE).replace(wrapper.end, HOLE)
        return not pieces_of(added)

    def of_made_up_reply(self, seen: Seen) -> Judgement:
        """Words that the harness put in the model's mouth, such as an example."""
        if is_fixed_reply(seen.text, self._knowledge.rules):
            return Judgement.listing(rules.FIXED_TURN, seen.text, event_of(seen))
        message = f"The model was sent a reply that it did not give in this run: {quoted(seen.text)}."
        lines = toml_lines("sentence", text=seen.text.strip(), voice="model")
        return Judgement.undecided(unexplained(message, event_of(seen), lines))

    def of_call(self, arguments: Any, seen: Seen) -> Judgement | None:
        """For a call that was filed or resent with these arguments. None if they conflict with the model's."""
        asked = parsed(seen.text or "{}")
        if asked is None and arguments == {}:
            message = f"A call whose arguments are not JSON is kept without them: {quoted(seen.text)}."
            return Judgement.undecided(unexplained(message, event_of(seen)))
        added = added_arguments(arguments, asked)
        if not added:
            return None
        tool = seen.item.tool or ""
        known = (*self._knowledge.described.argument, *self._knowledge.rules.argument)
        unknown = [key for key in added if not any((one.tool, one.key) == (tool, key) for one in known)]
        if not unknown:
            return Judgement.listing(rules.ADDED_ARGUMENT, f"{tool} {canonical(added)}", event_of(seen))
        message = f"A call to {tool} has arguments that the model did not give: {quoted(canonical(added))}."
        lines = "\n".join(toml_lines("argument", tool=tool, key=key) for key in unknown)
        return Judgement.undecided(unexplained(message, event_of(seen), lines))

    def of_result(self, unit: Unit, seen: Seen) -> Judgement | None:
        """For a result that was first sent otherwise than it is filed. None if the two conflict."""
        filed = unit.text if unit.sent is None else unit.sent
        if shortening.is_described_cut(filed, seen.text, self._knowledge.described.cut):
            return Judgement.by(rules.UNCUT_COPY)
        if (added := take_out(filed, seen.text, Boundary.LINE)) is not None:
            return self.of_added_text(added, seen)
        if judgement := self._of_cut(filed, seen.text, seen, Boundary.LINE, Judgement.by(rules.UNCUT_COPY)):
            return judgement
        if (lines := shortening.marked_cut(seen.text, filed)) is not None:
            return self._of_cut_in_record(unit, seen, lines)
        if self._is_in_another_envelope(unit, seen):
            message = f"The result at {unit.place} was sent with the same output, but in another form."
            return Judgement.undecided(unexplained(message, event_of(seen)))
        return None

    def _of_cut_in_record(self, unit: Unit, seen: Seen, lines: str) -> Judgement:
        cuts = (*self._knowledge.described.cut, *self._knowledge.rules.cut)
        if shortening.is_described_cut(seen.text, unit.text, cuts):
            return Judgement.listing(rules.FILED_CUT, seen.text, event_of(seen))
        message = f"The result at {unit.place} is filed shorter than it was sent."
        return Judgement.undecided(unexplained(message, event_of(seen), lines))

    def of_resent(self, before: str, seen: Seen) -> Judgement | None:
        """For a result or a message that was resent otherwise than before. None if the two conflict."""
        described = self._knowledge.described
        cleared = Judgement.listing(rules.OUTPUT_CLEARED, seen.text, event_of(seen))
        if shortening.is_described_cut(before, seen.text, described.cut):
            return cleared
        own_words = "\n".join(pieces_of(without_described(before, described.wrapper, ())))
        if own_words == seen.text.strip():
            return Judgement.by(rules.MERGED)  # the context that it was first sent with is gone
        for earlier in (before, own_words):
            if (added := take_out(earlier, seen.text, Boundary.LINE)) is not None:
                return self.of_added_text(added, seen)
        return self._of_cut(before, seen.text, seen, Boundary.WORD, cleared)

    def _of_cut(
        self, whole: str, short: str, seen: Seen, boundary: Boundary, if_ruled: Judgement
    ) -> Judgement | None:
        lines = shortening.marked_cut(whole, short)
        if lines is None:
            lines = shortening.plain_cut(whole, short, boundary)
        if lines is None:
            return None
        if shortening.is_described_cut(whole, short, self._knowledge.rules.cut):
            return if_ruled
        message = f"A {named(seen)} was shortened before it was sent to the model, to {quoted(short)}."
        return Judgement.undecided(unexplained(message, event_of(seen), lines))

    def _is_in_another_envelope(self, unit: Unit, seen: Seen) -> bool:
        if self._knowledge.is_tested:
            return False
        sent = result(unit.place, seen.text)
        if None not in (unit.exit_code, sent.exit_code) and unit.exit_code != sent.exit_code:
            return False
        ours, theirs = _bare_output(unit), _bare_output(sent)
        if unit.text.startswith("{") != sent.text.startswith("{") and ours == theirs:
            return True
        is_inside = ours == theirs or take_out(ours, theirs, Boundary.WORD) is not None
        return self._knowledge.is_untested and is_inside and _differ_in_form(unit, sent)


def is_fixed_reply(text: str, habits: Habits) -> bool:
    """Whether a text is one that the harness sends as the model's."""
    return any(one.voice == "model" and one.text == text.strip() for one in habits.sentence)


def _undescribed(text: str, habits: Habits) -> str:
    sentences = [one for one in habits.sentence if one.voice == "user"]
    return without_described(text, habits.wrapper, sentences)


def _bare_output(unit: Unit) -> str:
    return (unit.text if unit.output is None else unit.output).strip()


def _differ_in_form(filed: Unit, sent: Unit) -> bool:
    """The same envelope with another number in it may hold another status."""
    without_digits = str.maketrans("", "", "0123456789-")
    return filed.text.translate(without_digits) != sent.text.translate(without_digits)
