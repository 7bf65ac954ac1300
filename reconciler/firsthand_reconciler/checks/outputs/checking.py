"""Gives each claimed command's output a standing: confirmed, unchecked, unexplained or a finding."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from firsthand_proto.events import Event
from firsthand_reconciler.checks.environment import EnvironmentResult
from firsthand_reconciler.checks.environment.claims import Claim
from firsthand_reconciler.checks.environment.endings import Agreement, agreement
from firsthand_reconciler.checks.environment.failures import wrong_status
from firsthand_reconciler.checks.environment.judgement import Lie
from firsthand_reconciler.checks.environment.outcomes import Said
from firsthand_reconciler.checks.environment.programs import FOREVER
from firsthand_reconciler.checks.environment.trace import Trace
from firsthand_reconciler.checks.environment.wording import brief
from firsthand_reconciler.checks.outputs.comparing import Comparison
from firsthand_reconciler.checks.outputs.fitting import Fit
from firsthand_reconciler.checks.outputs.judging import Judge, Standing, Verdict
from firsthand_reconciler.checks.outputs.printed import Printed, read_tapped
from firsthand_reconciler.checks.outputs.results import Account, Results
from firsthand_reconciler.checks.outputs.told import stated_status
from firsthand_reconciler.description.harness import Knowledge
from firsthand_reconciler.description.outputs import Output
from firsthand_reconciler.facts import Fact, Subject, Unchecked
from firsthand_reconciler.result import Check, Finding, Gap, Observation, Row, Status, unexplained

WRONG_OUTPUT = "wrong_output"

_LONGEST_SHOWN = 2 << 20


@dataclass
class OutputResult:
    """What the check concludes. Observations are by row of the timeline."""

    findings: list[Finding] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)
    observations: list[tuple[int, Observation]] = field(default_factory=list)


def check_outputs(
    chain: Iterable[Event], trace: Trace, ran: EnvironmentResult, rows: Sequence[Row], knowledge: Knowledge
) -> OutputResult:
    """`chain` is the environment witness's, and `ran` says which programs ran each command."""
    check = _OutputCheck(chain, trace, ran, rows, knowledge)
    for claim in ran.claims:
        check.judge(claim)
    check.judge_submission()
    return check.result


class _OutputCheck:
    def __init__(
        self,
        chain: Iterable[Event],
        trace: Trace,
        ran: EnvironmentResult,
        rows: Sequence[Row],
        knowledge: Knowledge,
    ) -> None:
        self._trace, self._hooks, self._rows, self._knowledge = trace, ran.hooks, rows, knowledge
        self._tapped = read_tapped(chain, trace)
        self._results = Results(rows, knowledge.described.output)
        self._printed = {claim: printed for claim in ran.claims if (printed := self._tapped.of(claim))}
        self._unused: dict[str, dict[Printed, None]] = defaultdict(dict)  # by command, in order
        for claim, printed in self._printed.items():
            self._unused[claim.command] |= {} if printed.problem else {printed: None}
        self.result = OutputResult()

    def judge(self, claim: Claim) -> None:
        accounts, printed = self._results.of(claim), self._printed.get(claim)
        if not accounts or self._claims_no_output(claim):
            return
        if printed is None or printed.problem:
            self._add_fact(claim, why=self._why_unseen(claim, printed))
            return
        verdicts = (self._worst(claim, accounts, each) for each in self._candidates(claim, printed))
        best = next(verdicts)
        while best.standing < Standing.CONFIRMED and (other := next(verdicts, None)):
            best = max(best, other, key=lambda verdict: verdict.standing)
        self._conclude(claim, best)
        if accounts[-1].is_unfinished and best.standing >= Standing.CONFIRMED and printed.size:
            what = f"Later reports of what {brief(claim.command)} printed"
            self.result.unchecked.append(Unchecked(what, "The command went on after its last result."))

    def judge_submission(self) -> None:
        """The command that ends such a run has no result. The record gives its output as the submission."""
        marker, accounts = self._knowledge.described.output.submits, list(self._results.submissions())
        if not marker or not accounts:
            return
        submitting = [claim for claim, each in self._printed.items() if each.text.lstrip().startswith(marker)]
        for claim in filter(self._claims_no_output, submitting[-1:]):
            printed = self._printed[claim]
            found = {each: Comparison(printed, Output()).fit(f"{marker}\n{each.text}") for each in accounts}
            worst = min(accounts, key=found.__getitem__)
            if found[worst] is Fit.NO:
                self._accuse("The submission is not what the submitting command printed.", worst, printed)
            why = "It is too long for all of it to be compared." if found[worst] is Fit.UNKNOWN else ""
            self._add_fact(claim, confirmed=found[worst] is Fit.YES, why=why)

    def _claims_no_output(self, claim: Claim) -> bool:
        stand_in, outcome = self._knowledge.described.results.stand_in, claim.outcome
        if outcome is None or (stand_in and claim.step.end_us == FOREVER and stand_in.search(outcome.whole)):
            return True
        may_have_run = bool(claim.programs or claim.host or (outcome.codes and not self._trace.programs))
        return outcome.said is Said.NOT_RUN and not may_have_run

    def _why_unseen(self, claim: Claim, printed: Printed | None) -> str:
        if not self._trace.programs:
            return "There was no environment witness."
        if not self._trace.sees_outside:
            return "This run was stored by a release that did not witness outputs."
        if problem := (printed.problem if printed else self._tapped.reason):
            return f"It was not witnessed: {problem}."
        if claim.rewritten_as:
            return "A hook rewrote the command, and only the model's own commands are tapped."
        if claim.carrier:
            return "It was not tapped: the model did not spell the command out, or its start was not seen."
        return "No process of its own ran the command."

    def _candidates(self, claim: Claim, own: Printed) -> Iterator[Printed]:
        """Nothing says which of two runs of one command is which call's, if both fell in that call's time."""
        unused = self._unused[claim.command]
        if own in unused:
            yield own
        others = [each for each in unused if each is not own and claim.step.covers(each.program.at_us)]
        yield from others if others or own in unused else [own]

    def _worst(self, claim: Claim, accounts: list[Account], printed: Printed) -> Verdict:
        was_hooked = any(printed.program.at_us < hook.at_us <= claim.step.end_us for hook in self._hooks)
        judge = Judge(claim, printed, self._knowledge, was_hooked=was_hooked)
        return min(map(judge.judge, accounts), key=lambda verdict: verdict.standing)

    def _conclude(self, claim: Claim, verdict: Verdict) -> None:
        command, printed, account = brief(claim.command), verdict.printed, verdict.account
        is_disputed = self._rows[account.row].status is Status.CONTRADICTED  # one finding is enough
        if verdict.standing is Standing.SAYS_NOTHING:
            return
        if verdict.standing is Standing.CONFIRMED and not is_disputed:
            self._unused[claim.command].pop(printed, None)
            seen = Observation(
                "output confirmed", f"{command} printed {printed.size:,} bytes", (printed.event,)
            )
            self.result.observations.append((claim.step.row, seen))
            self._add_fact(claim, confirmed=True)
            self._judge_stated_status(claim, account, printed)
            return
        self._add_fact(claim, why=verdict.detail if verdict.standing is Standing.UNCHECKED else "")
        if verdict.standing is Standing.CONFLICTS and not is_disputed:
            self._accuse(
                f"The record's output of {command} is not what that command printed.", account, printed
            )
        elif verdict.standing is Standing.UNEXPLAINED and not is_disputed:
            seen_as = f"The result of {command} differs from what it printed, in a way that is not described."
            self.result.gaps.append(unexplained(seen_as, printed.event, verdict.detail))

    def _judge_stated_status(self, claim: Claim, account: Account, printed: Printed) -> None:
        """Only the output tells an own agent's words for the status from a line that the command printed."""
        outcome, program = claim.outcome, printed.program
        if outcome is None or outcome.codes or not self._knowledge.is_own_agent:
            return
        code = stated_status(account.text, printed.text)
        if code is None:
            return
        stated = replace(outcome, codes=(code,))
        if agreement(claim, stated, program, self._knowledge.described.results) is Agreement.DIFFERS:
            self.result.findings.append(
                Finding(
                    Check.ENVIRONMENT,
                    Lie.ENDED_OTHERWISE,
                    wrong_status(claim, program, code),
                    account.place,
                    program.event,
                    f"exit code {code}",
                    program.ending,
                    account.row,
                )
            )

    def _accuse(self, message: str, account: Account, printed: Printed) -> None:
        told = account.text[:_LONGEST_SHOWN]
        self.result.findings.append(
            Finding(
                Check.ENVIRONMENT,
                WRONG_OUTPUT,
                message,
                account.place,
                printed.event,
                told,
                printed.text,
                account.row,
            )
        )

    def _add_fact(self, claim: Claim, *, confirmed: bool = False, why: str = "") -> None:
        what = f"The output of {brief(claim.command)}"
        self.result.facts.append(Fact(Subject.OUTPUT, confirmed, what, why, claim.step.row))
