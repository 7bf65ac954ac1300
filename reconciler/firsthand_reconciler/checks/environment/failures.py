"""Failed tests that a status does not show: behind a pipe, in a bare result, or run without a call."""

import re
from collections.abc import Sequence

from firsthand_reconciler.checks.environment.case import Case
from firsthand_reconciler.checks.environment.claims import Claim
from firsthand_reconciler.checks.environment.endings import ANSWERING_WITH_ONE, BROKEN_PIPE
from firsthand_reconciler.checks.environment.judgement import Judgement, Lie, Sight
from firsthand_reconciler.checks.environment.outcomes import Outcome
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.shell import Piece, names
from firsthand_reconciler.checks.environment.spelling import runs_piece
from firsthand_reconciler.checks.environment.testing import runs_tests
from firsthand_reconciler.checks.environment.trace import Trace
from firsthand_reconciler.checks.environment.wording import brief, gist
from firsthand_reconciler.facts import counted
from firsthand_reconciler.result import Check, Finding
from firsthand_reconciler.units import Kind

_TEST_RUNNER = re.compile(r"test|\b(tox|nox|jest|mocha|rspec)\b")
_GOING_ON_TO_OTHER_WORK = names("make npm tox nox")  # which may fail after the tests have passed
_KEEPING_THE_END = names("tail cat tee")
_SILENT = names("true :")


def wrong_status(claim: Claim, program: Program, code: int | None) -> str:
    """The claim beside the truth. `code` is None if the result reports success without a number."""
    success = "passed" if any(map(runs_tests, program.family())) else "succeeded"
    told = f"exited with {code}" if code else success
    return f"The record says {brief(claim.rewritten_as or claim.command)} {told}. It {program.ending}."


def ended_otherwise(judgement: Judgement, claim: Claim, program: Program, code: int | None) -> None:
    """Accuses the claim's result."""
    judgement.find(
        Lie.ENDED_OTHERWISE,
        wrong_status(claim, program, code),
        row=claim.step.result_row,
        place=claim.step.result_place,
        event=program.event,
        recorded="success" if code is None else f"exit code {code}",
        witnessed=program.ending,
    )


def presume_false(judgement: Judgement, claim: Claim, runner: Program, message: str, told: str) -> None:
    """A runner that fails hardly ever says that the tests passed. Its output, if witnessed, has the last word."""
    step = claim.step
    finding = Finding(
        Check.ENVIRONMENT,
        Lie.ENDED_OTHERWISE,
        message,
        step.result_place,
        runner.event,
        told,
        runner.ending,
        step.result_row,
    )
    if judgement.has_results:
        judgement.presumed.append((step.row, finding))


def denies_failure(trace: Trace, claim: Claim, outcome: Outcome, program: Program) -> bool:
    """Some harnesses pass on no status, so only the output can say that a failed test passed."""
    *earlier, last = claim.script.pieces or [Piece()]
    runner = _program_of(claim, last) if all(piece.is_built_in for piece in earlier) else None
    failed = (program.status or 0) > 0 and program.ended_us <= claim.step.end_us
    silent = not outcome.codes and not outcome.failed and not last.writes
    return failed and silent and runner is not None and _says_passed(trace, outcome, runner)


def judge_hidden_failures(trace: Trace, claim: Claim, judgement: Judgement) -> None:
    """A command's status is its last part's, so an honest 0 can hide a failure further up."""
    outcome, top = claim.outcome, claim.script.top
    if outcome is None or any(outcome.codes):
        return
    for index, piece in enumerate(top[:-1]):
        program = _program_of(claim, piece)
        if program is None or not _has_failed(program):
            continue
        text = f"{brief(gist(program))} {program.ending}"
        if _ends_the_output(piece, top[index + 1 :]) and _says_passed(trace, outcome, program):
            where = " behind a pipe" if piece.after == "|" else ""
            message = f"The record says that the tests passed. {text}{where}."
            presume_false(judgement, claim, program, message, outcome.text)
        elif piece.after == "|":
            judgement.notes.append(f"{text}; the pipe in {brief(claim.command)} hid that failure.")
            judgement.see(claim.step.row, Sight.HIDDEN_FAILURE, judgement.notes[-1], program)


def _ends_the_output(piece: Piece, later: Sequence[Piece]) -> bool:
    """Whether the last thing that a piece prints is the last that its command prints."""
    if piece.after != "|" and piece.writes:
        return False
    return all(each.name in (_KEEPING_THE_END if each.before == "|" else _SILENT) for each in later)


def judge_configured_tests(case: Case, judgement: Judgement) -> None:
    """A harness that runs the user's tests unasked files no status, but it may file a notice of each failure."""
    notice, trace = case.described.notices.failed_test, case.trace
    ended_well = trace.is_whole and bool(trace.programs) and trace.programs[0].status == 0
    has_notices = any(row.unit and row.unit.kind is Kind.NOTE for row in case.rows)
    if notice is None or not ended_well or not has_notices:
        return
    failures = [
        program
        for program, hook in case.configured.items()
        if program.inline_text == hook.command
        and 0 < (program.status or 0) < 128
        and _is_asked_by_harness(program)
    ]
    filed = sum(len(notice.findall(row.unit.text)) for row in case.rows if row.unit)
    if len(failures) > filed and any(row.unit and row.witnessed for row in case.rows):
        last = failures[-1]
        message = (
            f"{brief(gist(last))} failed {counted(len(failures), 'time')}, but the record shows {filed}."
        )
        judgement.find(Lie.ENDED_OTHERWISE, message, event=last.event, witnessed=last.ending)


def _is_asked_by_harness(program: Program) -> bool:
    return program.parent is not None and program.parent.called_model


def _has_failed(program: Program) -> bool:
    is_an_answer = program.status == 1 and program.name in ANSWERING_WITH_ONE
    return program.status not in (None, 0, *BROKEN_PIPE) and not is_an_answer


def _says_passed(trace: Trace, outcome: Outcome, runner: Program) -> bool:
    may_run_tests = _TEST_RUNNER.search(" ".join([runner.name, *runner.argv[1:3]]))
    if not may_run_tests or runner.name in _GOING_ON_TO_OTHER_WORK or not outcome.says_tests_passed:
        return False
    family = set(runner.family())
    # Too little coverage fails a run whose tests all passed.
    return not any(effect.program in family and ".coverage" in effect.path for effect in trace.effects)


def _program_of(claim: Claim, piece: Piece) -> Program | None:
    under_carrier = claim.carrier.family() if claim.carrier else ()
    return claim.pieces.get(piece) or next((each for each in under_carrier if runs_piece(each, piece)), None)
