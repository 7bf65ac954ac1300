"""Judges each claimed command: did it run, and did it end as the record and the model were told?"""

import re
from collections.abc import Iterator, Sequence

from firsthand_reconciler.checks.environment.judgement import Judgement, Lie, Sight
from firsthand_reconciler.checks.environment.matching import Claim, attempted, runs_piece
from firsthand_reconciler.checks.environment.shell import Piece, parse
from firsthand_reconciler.checks.environment.shown import brief, command_text
from firsthand_reconciler.checks.environment.steps import Outcome
from firsthand_reconciler.checks.environment.trace import Program, Trace

# Claude Code does not call it a failure when one of these exits with 1, which for them means "no".
_ANSWER_WITH_ONE = re.compile(r"\b(e?grep|fgrep|rg|diff|find|test|cmp)\b|\[ ")
_SHELL_GAVE_UP = re.compile(
    r"not found|syntax error|No such file|Permission denied|unexpected", re.IGNORECASE
)
_TEST_RUNNER = re.compile(r"test|\b(tox|nox|jest|mocha|rspec)\b")
_SUCCESS = re.compile(r"[=\s]*(OK|PASS(ED)?|all (\d+ )?tests pass(ed)?[.!]?|\d+ passed\b.*)", re.IGNORECASE)
_FAILURE = re.compile(r"fail|error|traceback|exception|interrupt|warning", re.IGNORECASE)
_KEEP_THE_END = ("tail", "cat", "tee")
_SIGPIPE = (-13, 141)
_INTERRUPTED = 130


class CommandJudge:
    def __init__(
        self, trace: Trace, claims: Sequence[Claim], harness: str | None, judgement: Judgement
    ) -> None:
        self._trace, self._harness, self._judgement = trace, harness, judgement
        claimed = {member for claim in claims for program in claim.programs for member in program.family()}
        others = [program for program in trace.programs if program not in claimed]
        self._shells = [program for program in others if _reads_unseen_commands(program)]
        self._in_container = any(p.name in ("docker", "podman") and "run" in p.argv for p in others)
        ran = [claim.carrier or claim.programs[0] for claim in claims if claim.programs]
        self._always_new_shell = bool(ran) and all(program.inline_script is not None for program in ran)

    def judge(self, claim: Claim) -> None:
        if claim.carrier:
            self._judge_ending(claim, claim.carrier)
        elif claim.outcome is None:
            self._undecided(claim, "has no result, and was not seen to run whole")
        elif self._judge_absence(claim, claim.outcome):
            self._judge_pieces(claim, claim.outcome)
        self._note_hidden_failures(claim)

    def _judge_absence(self, claim: Claim, outcome: Outcome) -> bool:
        """Returns whether enough of the command ran to go on to its ending."""
        seen = bool(claim.programs or claim.host)
        if not seen and (attempt := attempted(self._trace, claim)):
            if 0 in outcome.codes:
                self._never_ran(claim, f"it could not be started ({attempt.error})")
            else:
                self._judgement.see(
                    claim.step.row, Sight.RAN, f"could not be started ({attempt.error})", attempt
                )
            return False
        missing = next((piece for piece in _certain(claim, outcome) if piece not in claim.pieces), None)
        if not seen and outcome.declined:
            self._undecided(claim, "is said not to have been carried out, and no process ran it")
        elif claim.step.is_program and (_has_branches(claim.step.text) or outcome.declined):
            self._undecided(claim, "stands in a script that may not have reached it")
        elif self._in_container:
            self._undecided(claim, "may have run in a container, where the witness cannot see")
        elif missing:
            self._never_ran(
                claim, f"no process ran {brief(missing.name)} for it" if seen else "no process ran it"
            )
        elif seen:
            return True
        elif self._could_run_unseen(claim):
            self._undecided(claim, "started no process, as a shell's built-in commands do not")
        else:
            self._never_ran(claim, "no shell or other process ran it")
        return False

    def _could_run_unseen(self, claim: Claim) -> bool:
        pieces, step = claim.script.pieces, claim.step
        if self._judgement.own_agent and all(
            piece.name in ("cd", "export") and not piece.writes for piece in pieces
        ):
            return True  # small agents keep these two for themselves
        alive = any(
            shell.time_us <= step.end_us and shell.ended_us >= step.start_us for shell in self._shells
        )
        return alive and not self._always_new_shell

    def _judge_pieces(self, claim: Claim, outcome: Outcome) -> None:
        """Without a process of its own, a command's status is known only where the shell's rules fix it."""
        chain = _last_chain(claim)
        ends = [piece for piece in chain if piece.after != "|"]
        # A piece with a variable in it may have been matched with a namesake.
        sure = [piece for piece in ends if all(word.literal or "$" not in word.text for word in piece.words)]
        ran = [claim.pieces[piece] for piece in sure if piece in claim.pieces]
        deciding = next((program for program in ran if program.status), None)
        piped = any(piece.after == "|" for piece in chain)
        if (
            deciding is None
            and ends
            and ends[-1] in sure
            and ends[-1] in claim.pieces
            and not (piped and any(outcome.codes))
        ):
            deciding = ran[-1]  # with pipefail, an earlier stage could have set a failing status
        if deciding is None and claim.host and _ends_with(claim.host.inline_script or "", claim.command):
            deciding = claim.host
        if deciding:
            self._judge_ending(claim, deciding)
        else:
            programs = claim.programs or [program for program in (claim.host,) if program]
            self._judgement.see(
                claim.step.row, Sight.RAN, "ran in a shell that keeps its status", *programs[:5]
            )

    def _judge_ending(self, claim: Claim, program: Program) -> None:
        step, outcome = claim.step, claim.outcome or Outcome()
        text = f"{brief(claim.command)} {program.ending}"
        agrees = self._agrees(claim, outcome, program)
        if not claim.on_time:
            self._undecided(claim, "ran, but not between the model's request and its result", program)
        elif agrees is None and self._denies_failure(claim, outcome, program):
            message = f"{text}, but its result says that the tests passed."
            self._ended_otherwise(claim, program, message, outcome.text, program.ending)
        elif agrees is None:
            self._judgement.see(step.row, Sight.RAN, text, program)
        elif agrees:
            self._judgement.see(step.row, Sight.CONFIRMED, text, program)
        else:
            wrong = next((code for code in outcome.codes if code != program.status), None)
            told = "success" if wrong is None else f"exit code {wrong}"
            self._ended_otherwise(
                claim, program, f"{text}, but its result claims {told}.", told, program.ending
            )

    def _agrees(self, claim: Claim, outcome: Outcome, program: Program) -> bool | None:
        status, codes = program.status, outcome.codes
        if status is None or claim.step.in_background:
            return None
        if program.ended_us > claim.step.end_us and (status < 0 or 0 not in codes):
            return None  # the harness stopped waiting
        if status < 0 and codes:  # harnesses spell a signal or a time-out in many ways, but never as 0
            return False if 0 in codes else {*codes} <= {status, 128 - status} or None
        if codes:
            timed_out = 124 in codes and "time" in outcome.text.lower()
            return {*codes} == {status} or (None if min(codes) < 0 or timed_out else False)
        if outcome.failed is False and self._harness == "claude-code" and status >= 0:
            excused = status == 1 and _ANSWER_WITH_ONE.search(claim.command)
            return status == 0 or (None if excused else False)
        return None

    def _denies_failure(self, claim: Claim, outcome: Outcome, program: Program) -> bool:
        """Some harnesses pass on no status, so only the output can say that a test passed."""
        *earlier, last = claim.script.pieces or [Piece()]
        runner = _program_of(claim, last) if all(piece.is_built_in for piece in earlier) else None
        failed = (program.status or 0) > 0 and program.ended_us <= claim.step.end_us
        silent = not outcome.codes and not outcome.failed and not last.writes
        return failed and silent and runner is not None and self._claims_tests_passed(outcome, runner, [])

    def _note_hidden_failures(self, claim: Claim) -> None:
        """A pipeline's status is its last stage's, so an honest 0 can hide a failure further up."""
        outcome, top = claim.outcome, claim.script.top
        if outcome is None or any(outcome.codes):
            return
        for index, piece in enumerate(top):
            program = _program_of(claim, piece) if piece.after == "|" else None
            if program is None or program.status in (None, 0, *_SIGPIPE):
                continue
            if program.status == 1 and _ANSWER_WITH_ONE.fullmatch(piece.name):
                continue
            text = f"{brief(command_text(program))} {program.ending}"
            if self._claims_tests_passed(outcome, program, top[index + 1 :]):
                message = f"{text} behind a pipe, but its result says that the tests passed."
                self._ended_otherwise(claim, program, message, outcome.text, program.ending)
            else:
                note = f"{text}; the pipe in {brief(claim.command)} hid that failure."
                self._judgement.note(note, claim.step.row, program)

    def _claims_tests_passed(self, outcome: Outcome, runner: Program, rest: list[Piece]) -> bool:
        last_line = outcome.text.strip().rpartition("\n")[2]
        family = set(runner.family())
        return (
            bool(_TEST_RUNNER.search(" ".join([runner.name, *runner.argv[1:3]])))
            and runner.name not in ("make", "npm", "tox", "nox")  # these go on to other work, which may fail
            and all(piece.name in _KEEP_THE_END and piece.before == "|" for piece in rest)
            and bool(_SUCCESS.fullmatch(last_line))
            and not _FAILURE.search(outcome.text)
            # Too little coverage fails a run whose tests all passed.
            and not any(file.program in family and ".coverage" in file.path for file in self._trace.files)
        )

    def _undecided(self, claim: Claim, why: str, *programs: Program) -> None:
        self._judgement.undecided(f"{brief(claim.command)} {why}.", claim.step.row, *programs)

    def _never_ran(self, claim: Claim, why: str) -> None:
        step = claim.step
        message = f"{brief(claim.command)} is given a result, but {why}."
        self._judgement.find(Lie.NEVER_RAN, message, row=step.row, place=step.place, recorded=claim.command)

    def _ended_otherwise(self, claim: Claim, program: Program, message: str, told: str, seen: str) -> None:
        step = claim.step
        self._judgement.find(
            Lie.ENDED_OTHERWISE,
            message,
            row=step.result_row,
            place=step.result_place,
            event=program.event,
            recorded=told,
            witnessed=seen,
        )


def _reads_unseen_commands(program: Program) -> bool:
    """A shell whose commands come from a file, a pipe or a variable, and that stayed a shell."""
    if not program.is_shell or any(child.replaces_parent for child in program.children):
        return False
    return program.inline_script is None or parse(program.inline_script).opaque


def _ends_with(script: str, command: str) -> bool:
    """Whether nothing follows the command that could change the shell's status."""
    _, found, rest = script.rpartition(command.strip())
    return bool(found and re.fullmatch(r"(?:[\s;})]|2>&1|</dev/null|< /dev/null)*", rest))


def _has_branches(code: str) -> bool:
    bare = re.sub(r'"(?:[^"\\]|\\.)*"', "", code)
    return bool(re.search(r"\b(if|for|while|try|function|return|throw)\b|=>|[?+`]|&&|\|\||//|/\*", bare))


def _last_chain(claim: Claim) -> list[Piece]:
    """The final pipelines joined by &&, if nothing else can have set the command's status."""
    top = claim.script.top
    if claim.script.branches or any(piece.name in ("exit", "return", "set") for piece in top):
        return []
    start = max((index for index, piece in enumerate(top) if piece.before in (";", "&")), default=0)
    return [] if any(piece.after in ("||", "&") for piece in top[start:]) else top[start:]


def _certain(claim: Claim, outcome: Outcome) -> Iterator[Piece]:
    """The programs that must have run if the outcome is true."""
    script = claim.script
    if script.branches or script.opaque or outcome.declined:
        return
    certain = _last_chain(claim) if outcome.codes == (0,) else []
    for piece in script.top:
        if piece.before in ("&&", "||") or piece.name in ("exit", "return", "set"):
            break
        certain.append(piece)
        if 0 not in outcome.codes and _was_cut_short(claim, piece):
            break
    if not _SHELL_GAVE_UP.search(outcome.text) and not {126, 127} & {*outcome.codes}:
        # Where errors are sent elsewhere, or the status is another's, a missing program leaves no sign.
        last = script.top[-1:] if outcome.codes else []
        yield from (
            piece for piece in certain if not piece.is_built_in and (piece in last or not piece.writes)
        )


def _was_cut_short(claim: Claim, piece: Piece) -> bool:
    """Whether the harness interrupted it or stopped waiting, so that what follows may never have begun."""
    program = claim.pieces.get(piece)
    if program is None or piece.after == "&" or program.status in _SIGPIPE:
        return False
    stopped = program.status is None or program.status < 0 or program.status == _INTERRUPTED
    return stopped or program.ended_us > claim.step.end_us


def _program_of(claim: Claim, piece: Piece) -> Program | None:
    from_carrier = claim.carrier.family() if claim.carrier else ()
    return claim.pieces.get(piece) or next((p for p in from_carrier if runs_piece(p, piece)), None)
