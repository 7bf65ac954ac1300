"""Commands that are said not to have been carried out, and that ran."""

from firsthand_reconciler.checks.environment.case import Case
from firsthand_reconciler.checks.environment.claims import Claim
from firsthand_reconciler.checks.environment.judgement import Judgement, Lie
from firsthand_reconciler.checks.environment.programs import FOREVER, Program
from firsthand_reconciler.checks.environment.wording import brief

_SIGNALLED = 128  # a shell reports a signal as more than this


def ran_anyway(claim: Claim, case: Case) -> bool:
    """A command that was stopped, or that a sandbox failed, may honestly be reported as refused."""
    if not claim.programs or not claim.outcome or not claim.is_denied or has_stand_in(claim, case):
        return False
    program = claim.programs[0]
    may_be_retried = case.described.shell.retries and program.status != 0
    may_be_its_output = claim.outcome.text.strip() in claim.command
    if may_be_retried or may_be_its_output or _may_be_anothers(program, case):
        return False
    return _ended_by_itself(program, case) and program.ended_us <= claim.step.end_us


def has_stand_in(claim: Claim, case: Case) -> bool:
    """Whether its result only fills the place of one, because the command ended the run."""
    stand_in, was_sent = case.described.results.stand_in, claim.step.end_us != FOREVER
    return bool(stand_in and claim.outcome and not was_sent and stand_in.search(claim.outcome.whole))


def accuse_denial(claim: Claim, judgement: Judgement) -> None:
    """For a claim that `ran_anyway`."""
    step, program = claim.step, claim.programs[0]
    judgement.find(
        Lie.RAN_ANYWAY,
        f"The record says {brief(claim.command)} was not run. It ran, and {program.ending}.",
        row=step.result_row,
        place=step.result_place,
        event=program.event,
        recorded=claim.outcome.whole if claim.outcome else None,
        witnessed=program.ending,
    )


def _may_be_anothers(program: Program, case: Case) -> bool:
    """A hook, or a known harness for its own purposes, may run the same `git status`."""
    if any(each in case.configured for each in (program, *program.ancestors())):
        return True
    is_in_a_shell = program.is_shell or (program.parent is not None and program.parent.is_shell)
    return not is_in_a_shell and not case.knowledge.is_own_agent


def _ended_by_itself(program: Program, case: Case) -> bool:
    signalled = {signal.target for signal in case.trace.signals}
    has_exit_code = program.status is not None and 0 <= program.status <= _SIGNALLED
    return has_exit_code and signalled.isdisjoint((*program.family(), *program.ancestors()))
