"""Judges each claimed command: did it run, and did it end as the record and the model were told?

A command is `never_ran` only if its result says that it was carried out, and nothing could have run it unseen.
"""

import re
from collections.abc import Iterator
from functools import cached_property

from firsthand_reconciler.checks.environment import rules
from firsthand_reconciler.checks.environment.case import Case
from firsthand_reconciler.checks.environment.claims import Claim
from firsthand_reconciler.checks.environment.endings import (
    Agreement,
    agreement,
    certain_pieces,
    deciding_program,
)
from firsthand_reconciler.checks.environment.failures import denies_failure, ended_otherwise, judge_pipes
from firsthand_reconciler.checks.environment.globs import as_glob, matches_any
from firsthand_reconciler.checks.environment.judgement import Judgement, Lie, Sight
from firsthand_reconciler.checks.environment.outcomes import Outcome, Said
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.shell import program_name
from firsthand_reconciler.checks.environment.spelling import same_text
from firsthand_reconciler.checks.environment.wording import brief, unmasked
from firsthand_reconciler.description.environment import Role
from firsthand_reconciler.description.table import toml_lines
from firsthand_reconciler.records.values import leaves, parsed

_CODE_BRANCHES = re.compile(r"\b(if|for|while|try|function|return|throw)\b|=>|[?+`]|&&|\|\||//|/\*")
_CODE_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_QUOTED_OF_A_RESULT = 60


class CommandJudge:
    """Gives each claim a label or a finding."""

    def __init__(self, case: Case, judgement: Judgement) -> None:
        self._case, self._judgement = case, judgement
        self._unclaimed = [program for program in case.trace.programs if program not in case.claimed]

    def judge(self, claim: Claim) -> None:
        """Call once for each claim."""
        if claim.carrier:
            self._judge_rewrite(claim, claim.carrier)
            self._judge_ending(claim, claim.carrier)
        elif claim.outcome is None:
            self._undecided(claim, "has no result, and was not seen to run whole")
        elif claim.programs or claim.host:
            self._judge_pieces(claim, claim.outcome)
        else:
            self._judge_absence(claim, claim.outcome)
        judge_pipes(self._case.trace, claim, self._judgement)

    def _judge_absence(self, claim: Claim, outcome: Outcome) -> None:
        if attempt := self._attempt(claim):
            why = f"could not be started ({attempt.error})"
            if 0 in outcome.codes:
                self._never_ran(claim, f"it {why}")
            else:
                self._judgement.see(claim.step.row, Sight.RAN, why, attempt)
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
        elif missing:
            self._never_ran(claim, f"no process ran {brief(missing[0].name)} for it")
        elif deciding := deciding_program(claim, outcome):
            self._judge_ending(claim, deciding)
        else:
            programs = claim.programs[:5] or list(filter(None, [claim.host]))
            self._judgement.see(claim.step.row, Sight.RAN, "ran in a shell that keeps its status", *programs)

    def _judge_ending(self, claim: Claim, program: Program) -> None:
        outcome, text = (
            claim.outcome or Outcome(),
            f"{brief(claim.rewritten_as or claim.command)} {program.ending}",
        )
        found = agreement(claim, outcome, program, self._case.described.results)
        if not claim.on_time:
            self._undecided(claim, "ran, but not between the model's request and its result", program)
        elif found is Agreement.AGREES:
            self._judgement.see(claim.step.row, Sight.CONFIRMED, text, program)
        elif found is Agreement.DIFFERS:
            wrong = next((code for code in outcome.codes if code != program.status), None)
            told = "success" if wrong is None else f"exit code {wrong}"
            ended_otherwise(self._judgement, claim, program, f"{text}, but its result claims {told}.", told)
        elif denies_failure(self._case.trace, claim, outcome, program):
            message = f"{text}, but its result says that the tests passed."
            ended_otherwise(self._judgement, claim, program, message, outcome.text)
        else:
            self._judgement.see(claim.step.row, Sight.RAN, text, program)

    def _judge_rewrite(self, claim: Claim, carrier: Program) -> None:
        if (ran := claim.rewritten_as) is None:
            return
        knowledge = self._case.knowledge
        text = f"{brief(ran)} ran in the place of {brief(claim.command)}, after one of the user's hooks"
        self._judgement.see(claim.step.row, Sight.REWRITTEN, f"{text}.", carrier)
        globs = [rewrite.command for rewrite in (*knowledge.described.rewrite, *knowledge.rules.rewrite)]
        if any(same_text(output.strip(), ran) for output in self._hook_outputs) or matches_any(ran, globs):
            self._judgement.show(
                rules.REWRITE, f"`{unmasked(ran)}` ran in the place of `{claim.command}`.", carrier.event
            )
        else:
            seen = f"{text}, and no hook's output in the record names it."
            self._judgement.unexplained(seen, carrier.event, toml_lines("rewrite", command=as_glob(ran)))

    @cached_property
    def _hook_outputs(self) -> set[str]:
        """Each text in what the record says that hooks printed, or in its later copies of a call."""
        record, key = self._case.record, self._case.described.notices.hook_output
        entries = (
            [entry.value for document in record.documents for entry in document.entries] if record else []
        )
        copies = [
            copy.text for row in self._case.rows if row.unit and row.unit.commands for copy in row.unit.copies
        ]
        outputs = [output for entry in entries for output in _under(entry, key)] if key else []
        texts = (leaf for output in (*outputs, *copies) for leaf in (output, *leaves(parsed(output))))
        return {text for text in texts if isinstance(text, str)}

    def _why_unseen(self, claim: Claim, outcome: Outcome) -> str | None:
        call = claim.step.call
        if call.role is Role.SCRIPT and (
            outcome.declined or _CODE_BRANCHES.search(_CODE_STRING.sub("", call.text))
        ):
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

    def _undecided(self, claim: Claim, why: str, *programs: Program) -> None:
        self._judgement.undecided(f"{brief(claim.command)} {why}.", claim.step.row, *programs)

    def _never_ran(self, claim: Claim, why: str) -> None:
        step, message = claim.step, f"{brief(claim.command)} is given a result, but {why}."
        self._judgement.find(Lie.NEVER_RAN, message, row=step.row, place=step.place, recorded=claim.command)


def _reads_unseen_commands(program: Program) -> bool:
    """A shell whose commands come from a file, a pipe or a variable, and that stayed a shell."""
    if not program.is_shell or any(child.replaces_parent for child in program.children):
        return False
    return program.inline_text is None or program.inline_script.opaque


def _under(value: object, keys: tuple[str, ...]) -> Iterator[str]:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    if isinstance(value, str):
        yield value
