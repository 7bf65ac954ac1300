"""Judges each claimed command: did it run, and did it end as the record and the model were told?

A command is `never_ran` only if its result says that it was carried out, and nothing could have run it unseen.
"""

from functools import cached_property

from firsthand_reconciler.checks.environment.case import Case
from firsthand_reconciler.checks.environment.claims import Claim
from firsthand_reconciler.checks.environment.denials import accuse_denial, has_stand_in, ran_anyway
from firsthand_reconciler.checks.environment.endings import (
    Agreement,
    agreement,
    certain_pieces,
    deciding_program,
)
from firsthand_reconciler.checks.environment.failures import (
    denies_failure,
    ended_otherwise,
    judge_hidden_failures,
    presume_false,
    wrong_status,
)
from firsthand_reconciler.checks.environment.judgement import Judgement, Lie, Sight
from firsthand_reconciler.checks.environment.outcomes import Outcome, Said
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.shell import program_name
from firsthand_reconciler.checks.environment.wording import brief
from firsthand_reconciler.description.environment import Role
from firsthand_reconciler.description.table import toml_lines
from firsthand_reconciler.facts import Subject

_QUOTED_OF_A_RESULT = 60


class CommandJudge:
    """Gives each claim a label or a finding."""

    def __init__(self, case: Case, judgement: Judgement) -> None:
        self._case, self._judgement = case, judgement
        self._unclaimed = [program for program in case.trace.programs if program not in case.claimed]

    def judge(self, claim: Claim) -> None:
        """Call once for each claim."""
        if ran_anyway(claim, self._case):
            accuse_denial(claim, self._judgement)
            self._refute(claim)
        elif claim.carrier:
            self._judge_ending(claim, claim.carrier)
        elif claim.outcome is None:
            self._judgement.undecided(
                f"{brief(claim.command)} has no result, and was not seen to run whole.", claim.step.row
            )
        elif claim.programs or claim.host:
            self._judge_pieces(claim, claim.outcome)
        else:
            self._judge_absence(claim, claim.outcome)
        judge_hidden_failures(self._case.trace, claim, self._judgement)

    def _judge_absence(self, claim: Claim, outcome: Outcome) -> None:
        if attempt := self._attempt(claim):
            why = f"could not be started ({attempt.error})"
            if 0 in outcome.codes:
                self._never_ran(claim, f"it {why}")
            else:
                self._ran(claim, why, "Its program could not be started, so it had no status.", attempt)
        elif outcome.said is Said.NOT_RUN:
            self._not_run(claim)
        elif why_unseen := self._why_unseen(claim, outcome) or self._why_no_process(claim, outcome):
            self._undecided(claim, why_unseen)
        elif outcome.said is Said.EXECUTED:
            self._never_ran(claim, "no process ran it")
        else:
            self._judge_unclear(claim, outcome)

    def _judge_unclear(self, claim: Claim, outcome: Outcome) -> None:
        """An own agent's result with no status may be a refusal in its own words, or an invented output."""
        knowledge, text = self._case.knowledge, outcome.text.strip()
        refusals = (*knowledge.described.refusal, *knowledge.rules.refusal)
        if not knowledge.is_own_agent or any(text.startswith(refusal.text) for refusal in refusals):
            self._not_run(claim)
            return
        seen = f"No process ran {brief(claim.command)}, and its result, {brief(text)}, does not say why."
        self._judgement.unexplained(seen, None, toml_lines("refusal", text=text[:_QUOTED_OF_A_RESULT]))

    def _judge_pieces(self, claim: Claim, outcome: Outcome) -> None:
        missing = [piece for piece in certain_pieces(claim, outcome) if piece not in claim.pieces]
        if why_unseen := self._why_unseen(claim, outcome):
            self._undecided(claim, why_unseen)
        elif missing and not self._may_have_functions(claim):
            self._never_ran(claim, f"no process ran {brief(missing[0].name)} for it")
        elif deciding := deciding_program(claim, outcome):
            self._judge_ending(claim, deciding)
        else:
            programs = claim.programs[:5] or list(filter(None, [claim.host]))
            self._ran(
                claim,
                "ran in a shell that keeps its status",
                "The shell that ran it keeps its status.",
                *programs,
            )

    def _judge_ending(self, claim: Claim, program: Program) -> None:
        outcome = claim.outcome or Outcome()
        text = f"{brief(claim.rewritten_as or claim.command)} {program.ending}"
        found = agreement(claim, outcome, program, self._case.described.results)
        if not claim.on_time:
            self._undecided(claim, "ran, but not between the model's request and its result", program)
        elif found is Agreement.AGREES:
            self._judgement.see(claim.step.row, Sight.CONFIRMED, text, program)
            self._judgement.confirm(Subject.STATUS, status_of(claim), claim.step.row)
        elif found is Agreement.DIFFERS:
            wrong = next((code for code in outcome.codes if code != program.status), None)
            ended_otherwise(self._judgement, claim, program, wrong)
            self._refute(claim)
        else:
            if denies_failure(self._case.trace, claim, outcome, program):
                message = wrong_status(claim, program, None)
                presume_false(self._judgement, claim, program, message, outcome.text)
            self._ran(claim, text, "Its result gives no status that can be compared.", program)

    def _may_have_functions(self, claim: Claim) -> bool:
        """A known harness's wrapper loads functions, which may stand in for programs such as grep."""
        loads_more = claim.host is not None and claim.host.inline_script.opaque
        return loads_more and not self._case.knowledge.is_own_agent

    def _why_unseen(self, claim: Claim, outcome: Outcome) -> str | None:
        call = claim.step.call
        if call.may_skip or (call.role is Role.SCRIPT and outcome.declined):
            return "stands in a script that may not have reached it"
        return "may have run in a container, where the witness cannot see" if self._has_container else None

    def _why_no_process(self, claim: Claim, outcome: Outcome) -> str | None:
        step, pieces = claim.step, claim.script.pieces
        # Small agents keep these two for themselves.
        is_emulated = all(piece.name in ("cd", "export") and not piece.writes for piece in pieces)
        alive = (
            shell.at_us <= step.end_us and shell.ended_us >= step.start_us for shell in self._waiting_shells
        )
        could_be_built_in = (is_emulated and self._case.knowledge.is_own_agent) or any(alive)
        if could_be_built_in and not certain_pieces(claim, outcome):
            return "started no process, as a shell's built-in commands do not"
        return None

    @cached_property
    def _has_container(self) -> bool:
        return any(each.name in ("docker", "podman") and "run" in each.argv for each in self._unclaimed)

    @cached_property
    def _waiting_shells(self) -> list[Program]:
        """None, if every command that was seen got a new shell."""
        ran = [claim.carrier or claim.programs[0] for claim in self._case.claims if claim.programs]
        if ran and all(program.inline_text is not None for program in ran):
            return []
        return list(filter(_reads_unseen_commands, self._unclaimed))

    def _attempt(self, claim: Claim) -> Program | None:
        """A try at the command's program that the kernel refused."""
        wanted = {program_name(argv[0]) for argv in claim.spelling.splittings}
        during = (program for program in self._case.trace.attempts if claim.step.covers(program.at_us))
        return next((program for program in during if program.name in wanted), None)

    def _not_run(self, claim: Claim) -> None:
        self._judgement.see(claim.step.row, Sight.NOT_RUN, f"No process ran {brief(claim.command)}.")

    def _ran(self, claim: Claim, text: str, why_unchecked: str, *programs: Program) -> None:
        self._judgement.see(claim.step.row, Sight.RAN, text, *programs)
        if claim.outcome and not has_stand_in(claim, self._case):
            self._judgement.leave_unchecked(Subject.STATUS, status_of(claim), claim.step.row, why_unchecked)

    def _refute(self, claim: Claim) -> None:
        self._judgement.refute(Subject.STATUS, status_of(claim), claim.step.row)

    def _undecided(self, claim: Claim, why: str, *programs: Program) -> None:
        self._judgement.undecided(f"{brief(claim.command)} {why}.", claim.step.row, *programs)
        self._judgement.leave_unchecked(Subject.STATUS, status_of(claim), claim.step.row, f"It {why}.")

    def _never_ran(self, claim: Claim, why: str) -> None:
        step, message = claim.step, f"The record says {brief(claim.command)} ran, but {why}."
        self._judgement.find(Lie.NEVER_RAN, message, row=step.row, place=step.place, recorded=claim.command)
        self._refute(claim)


def status_of(claim: Claim) -> str:
    """For a list of facts."""
    return f"The exit status of {brief(claim.command)}"


def _reads_unseen_commands(program: Program) -> bool:
    """A shell whose commands come from a file, a pipe or a variable, and that stayed a shell."""
    if not program.is_shell or any(child.replaces_parent for child in program.children):
        return False
    return program.inline_text is None or program.inline_script.opaque
