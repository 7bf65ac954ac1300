"""Decides what a difference between a result and an output means."""

import re
from dataclasses import dataclass, replace
from enum import IntEnum

from msgspec import structs

from firsthand_reconciler.checks.environment.claims import Claim
from firsthand_reconciler.checks.environment.outcomes import Outcome
from firsthand_reconciler.checks.outputs.cleaning import is_binary
from firsthand_reconciler.checks.outputs.comparing import Comparison
from firsthand_reconciler.checks.outputs.fitting import Fit
from firsthand_reconciler.checks.outputs.printed import Printed
from firsthand_reconciler.checks.outputs.results import Account
from firsthand_reconciler.checks.outputs.told import USUAL_NOTES, readings
from firsthand_reconciler.description.environment import Role
from firsthand_reconciler.description.harness import Knowledge
from firsthand_reconciler.description.outputs import Note, Output

_GAVE_UP = re.compile(r"timed? ?out|time limit|still running|in the background", re.IGNORECASE)
_EXCEPTION = re.compile(r"returned non-zero exit status|Command failed")
_LONGEST_ECHO = 2000


class Standing(IntEnum):
    """The worst comes first."""

    CONFLICTS = 0
    UNEXPLAINED = 1
    UNCHECKED = 2
    CONFIRMED = 3
    SAYS_NOTHING = 4  # the result came before any output


@dataclass(frozen=True)
class Verdict:
    """On one account of an output."""

    standing: Standing
    account: Account
    printed: Printed
    detail: str = ""  # why it is unchecked, or the lines that would describe it


class Judge:
    """Of one claimed command, given one output that may be its."""

    def __init__(self, claim: Claim, printed: Printed, knowledge: Knowledge, *, was_hooked: bool) -> None:
        """`was_hooked` says that one of the user's hooks ran between the command and its result."""
        self._claim, self._printed, self._knowledge, self._was_hooked = claim, printed, knowledge, was_hooked
        self._outcome = claim.outcome or Outcome()
        self._way = way = knowledge.described.output
        self._has_own_words = knowledge.is_own_agent or way.templated or way == Output()
        if self._has_own_words:
            echo = Note(
                before=re.compile(rf"\s*(?:\$|>|[Cc]ommand:) {re.escape(claim.command[:_LONGEST_ECHO])}\n")
            )
            self._way = structs.replace(way, note=(*way.note, *USUAL_NOTES, echo))

    def judge(self, account: Account) -> Verdict:
        """An accusation is the last resort."""
        comparison = Comparison(self._printed, self._way, account.is_unfinished or self._was_cut_short())
        found = comparison.fit(account.text)
        if found is Fit.NO:
            return self._judge_difference(comparison, account)
        if found is Fit.UNKNOWN:
            why = "It is too long, or its two streams are too much alike, for all of it to be compared."
            return Verdict(Standing.UNCHECKED, account, self._printed, why)
        is_empty = not next(readings(account.text, self._way.note)).pieces[0].strip()
        says_nothing = comparison.may_lack_end and is_empty and not self._outcome.codes
        return Verdict(Standing.SAYS_NOTHING if says_nothing else Standing.CONFIRMED, account, self._printed)

    def _judge_difference(self, comparison: Comparison, account: Account) -> Verdict:
        if why := self._why_no_conflict(comparison, account.text):
            return Verdict(Standing.UNCHECKED, account, self._printed, why)
        is_stock = account.text.startswith("{") or not self._has_own_words
        lines = comparison.explanation(account.text, is_described=self._knowledge.is_tested and is_stock)
        if lines is None and not self._was_hooked and not self._only_reports_failure(account.text):
            return Verdict(Standing.CONFLICTS, account, self._printed)
        if replace(comparison, way=self._with_rules()).fit(account.text) is Fit.YES:
            return Verdict(Standing.CONFIRMED, account, self._printed)
        return Verdict(Standing.UNEXPLAINED, account, self._printed, lines or "")

    def _why_no_conflict(self, comparison: Comparison, text: str) -> str | None:
        call, outcome = self._claim.step.call, self._outcome
        if call.role is Role.SCRIPT or len(call.commands) > len(self._claim.step.outcomes):
            return "Its result is that of a script or of several commands."
        if self._way.may_miss_end and replace(comparison, may_lack_end=True).fit(text):
            return "The harness stopped reading before the end of it."
        if self._may_have_grown() and comparison.begins(text):
            return "A job in the background may have added to its file after it ended."
        if outcome.says_tests_passed:
            return None
        if self._is_withheld():
            return "It is not text, or holds something else that the harness does not pass on as it is."
        is_no_report = outcome.declined or not outcome.codes or self._has_own_words
        if (comparison.may_lack_end and is_no_report and 0 not in outcome.codes) or outcome.denies_execution:
            return "The command was stopped or had not ended, and its result is in the harness's own words."
        return None

    def _only_reports_failure(self, text: str) -> bool:
        """A small agent may pass on its library's error, and not the failed command's output."""
        has_failed = self._knowledge.is_own_agent and self._printed.program.status != 0
        return has_failed and bool(_EXCEPTION.search(text)) and not self._outcome.says_tests_passed

    def _with_rules(self) -> Output:
        way, rules = self._way, self._knowledge.rules.output
        note, cut, unsent = (*way.note, *rules.note), (*way.cut, *rules.cut), (*way.unsent, *rules.unsent)
        return structs.replace(
            way, note=note, cut=cut, unsent=unsent, cuts_above=0 if rules.cut else way.cuts_above
        )

    def _was_cut_short(self) -> bool:
        """Whether the command was killed, or its harness did not wait for it."""
        claim = self._claim
        was_killed = any(stream.of.at_exit is None for stream in self._printed.streams)
        was_late = self._printed.program.ended_us > claim.step.end_us or claim.step.call.in_background
        gave_up = self._has_own_words and 0 not in self._outcome.codes and self._says_it_gave_up()
        return was_killed or was_late or gave_up

    def _says_it_gave_up(self) -> bool:
        """A harness that waits for the end of the output runs out of time if a job in the background holds it."""
        return self._leaves_jobs() and bool(_GAVE_UP.search(self._outcome.whole))

    def _may_have_grown(self) -> bool:
        return any(stream.of.is_file for stream in self._printed.streams) and self._leaves_jobs()

    def _leaves_jobs(self) -> bool:
        program = self._printed.program
        outlives = any(member.ended_us > program.ended_us for member in program.family())
        return outlives or any(piece.after == "&" for piece in self._claim.script.pieces)

    def _is_withheld(self) -> bool:
        if self._way.withholds:
            return bool(self._way.withholds.search(self._printed.text))
        return self._knowledge.is_own_agent and any(map(is_binary, self._printed.streams))
