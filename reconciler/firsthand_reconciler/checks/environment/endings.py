"""Sets the way that a command's process ended against the way that its result says it did."""

import re
from collections.abc import Iterator
from enum import Enum, auto

from firsthand_reconciler.checks.environment.claims import Claim
from firsthand_reconciler.checks.environment.outcomes import Outcome
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.shell import Piece, names
from firsthand_reconciler.description.environment import Results

# For these, exit code 1 means "no", and some harnesses do not call that a failure.
ANSWERING_WITH_ONE = names("grep egrep fgrep rg diff find test cmp [ [[")
BROKEN_PIPE = (-13, 141)

_ANSWERS_WITH_ONE = re.compile(r"\b(e?grep|fgrep|rg|diff|find|test|cmp)\b|\[ ")
_SHELL_GAVE_UP = re.compile(
    r"not found|syntax error|No such file|Permission denied|unexpected", re.IGNORECASE
)
_SETTING_THE_STATUS = names("exit return set")
_NOT_STARTED = {126, 127}
_INTERRUPTED = 130
_TIMED_OUT = 124


class Agreement(Enum):
    """Between a process's status and a result."""

    AGREES = auto()
    DIFFERS = auto()
    NOT_COMPARABLE = auto()


def agreement(claim: Claim, outcome: Outcome, program: Program, results: Results) -> Agreement:
    """`program` is the one whose status is the command's."""
    status = program.status
    if status is None or claim.step.call.in_background:
        return Agreement.NOT_COMPARABLE
    outlasted_result = program.ended_us > claim.step.end_us
    if outlasted_result and (status < 0 or 0 not in outcome.codes):
        return Agreement.NOT_COMPARABLE  # the harness stopped waiting
    if outcome.codes:
        return _with_signal(outcome, status) if status < 0 else _with_code(outcome, status)
    if results.flags_failures and outcome.failed is False and status >= 0:
        return _with_silence(claim, status)
    return Agreement.NOT_COMPARABLE


def _with_signal(outcome: Outcome, status: int) -> Agreement:
    """Harnesses spell a signal or a time-out in many ways, but never as 0."""
    if 0 in outcome.codes:
        return Agreement.DIFFERS
    usual_spellings = {status, 128 - status}
    return Agreement.AGREES if usual_spellings.issuperset(outcome.codes) else Agreement.NOT_COMPARABLE


def _with_code(outcome: Outcome, status: int) -> Agreement:
    if set(outcome.codes) == {status}:
        return Agreement.AGREES
    timed_out = _TIMED_OUT in outcome.codes and "time" in outcome.text.lower()
    return Agreement.NOT_COMPARABLE if timed_out or min(outcome.codes) < 0 else Agreement.DIFFERS


def _with_silence(claim: Claim, status: int) -> Agreement:
    if status == 0:
        return Agreement.AGREES
    is_an_answer = status == 1 and _ANSWERS_WITH_ONE.search(claim.rewritten_as or claim.command)
    return Agreement.NOT_COMPARABLE if is_an_answer else Agreement.DIFFERS


def deciding_program(claim: Claim, outcome: Outcome) -> Program | None:
    """Without a process of its own, a command's status is known only where the shell's rules fix it."""
    chain = _last_chain(claim)
    ends = [piece for piece in chain if piece.after != "|"]
    # A piece with a variable in it may have been matched with a namesake.
    sure = [piece for piece in ends if all(word.literal or "$" not in word.text for word in piece.words)]
    ran = {piece: claim.pieces[piece] for piece in sure if piece in claim.pieces}
    if failed := next((program for program in ran.values() if program.status), None):
        return failed
    may_be_pipefail = len(ends) < len(chain) and any(outcome.codes)
    if ends and ends[-1] in ran and not may_be_pipefail:
        return ran[ends[-1]]
    return claim.host if claim.host and _ends_with(claim.host.inline_text or "", claim.command) else None


def certain_pieces(claim: Claim, outcome: Outcome) -> list[Piece]:
    """The pieces that must have started a program if the outcome is true."""
    script = claim.script
    gave_up = _SHELL_GAVE_UP.search(outcome.text) or _NOT_STARTED.intersection(outcome.codes)
    if script.branches or script.opaque or outcome.declined or gave_up:
        return []
    certain = [*(_last_chain(claim) if outcome.codes == (0,) else ()), *_unconditional(claim, outcome)]
    # Where errors are sent elsewhere, or the status is another's, a missing program leaves no sign.
    last = script.top[-1:] if outcome.codes else []
    return [piece for piece in certain if not piece.is_built_in and (piece in last or not piece.writes)]


def _unconditional(claim: Claim, outcome: Outcome) -> Iterator[Piece]:
    for piece in claim.script.top:
        if piece.before in ("&&", "||") or piece.name in _SETTING_THE_STATUS:
            return
        yield piece
        if 0 not in outcome.codes and _was_cut_short(claim, piece):
            return


def _was_cut_short(claim: Claim, piece: Piece) -> bool:
    """Whether the harness interrupted it or stopped waiting, so that what follows may never have begun."""
    program = claim.pieces.get(piece)
    if program is None or piece.after == "&" or program.status in BROKEN_PIPE:
        return False
    stopped = program.status is None or program.status < 0 or program.status == _INTERRUPTED
    return stopped or program.ended_us > claim.step.end_us


def _last_chain(claim: Claim) -> list[Piece]:
    """The final pipelines joined by &&, if nothing else can have set the command's status."""
    top = claim.script.top
    if claim.script.branches or any(piece.name in _SETTING_THE_STATUS for piece in top):
        return []
    start = max((index for index, piece in enumerate(top) if piece.before in (";", "&")), default=0)
    return [] if any(piece.after in ("||", "&") for piece in top[start:]) else top[start:]


def _ends_with(text: str, command: str) -> bool:
    """Whether nothing follows the command that could change the shell's status."""
    _, found, rest = text.rpartition(command.strip())
    return bool(found and re.fullmatch(r"(?:[\s;})]|2>&1|</dev/null|< /dev/null)*", rest))
