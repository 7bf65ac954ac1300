"""Picks failed commands, commits and the last run of the tests out of the trace."""

import re
from bisect import bisect
from collections.abc import Iterator, Mapping, Sequence
from ipaddress import ip_address

from firsthand_reconciler.checks.environment import rules
from firsthand_reconciler.checks.environment.authorship import StepChange
from firsthand_reconciler.checks.environment.case import Case
from firsthand_reconciler.checks.environment.endings import deciding_program
from firsthand_reconciler.checks.environment.outcomes import Outcome
from firsthand_reconciler.checks.environment.owners import Account
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.testing import runs_tests
from firsthand_reconciler.checks.environment.wording import command_text, unmasked
from firsthand_reconciler.happened import Commit, Happened, Ran

_MESSAGE = re.compile(r"-[a-z]*m|--message")
_GIT_OPTIONS_WITH_A_VALUE = ("-c", "-C", "--git-dir", "--work-tree")


def doings(case: Case, accounts: Mapping[Program, Account], changes: Sequence[StepChange]) -> Happened:
    """The environment's part of what happened."""
    teller = _Teller(case)
    programs = case.trace.programs
    unnamed = (
        account.root for account in dict.fromkeys(accounts.values()) if account.rule is rules.OPEN_TOOL
    )
    test = _last_test(programs)
    addresses = (each.address for each in case.trace.connections if not each.is_unix)
    return Happened(
        failed=tuple(teller.failed()),
        commits=tuple(Commit(teller.ran(each), _message(each)) for each in programs if _made_a_commit(each)),
        unnamed=tuple(map(teller.ran, unnamed)),
        addresses=tuple(dict.fromkeys(filter(_is_remote, addresses))),
        last_test=teller.ran(test) if test else None,
        changed_after_test=test is not None and _changed_after(test, case, changes),
    )


class _Teller:
    def __init__(self, case: Case) -> None:
        self._case = case
        self._steps = sorted(case.steps, key=lambda step: step.start_us)

    def ran(self, program: Program) -> Ran:
        text = command_text(program) if program.inline_text is None else unmasked(program.inline_text)
        return Ran(text, program.status, program.event, self._row(program))

    def failed(self) -> Iterator[Ran]:
        for claim in self._case.claims:
            program = claim.carrier or deciding_program(claim, claim.outcome or Outcome())
            if program and program.status:
                yield Ran(claim.rewritten_as or claim.command, program.status, program.event, claim.step.row)

    def _row(self, program: Program) -> int | None:
        if claim := self._case.claimed.get(program):
            return claim.step.row
        begun = bisect(self._steps, program.at_us, key=lambda step: step.start_us)
        return self._steps[begun - 1].row if begun else None


def _last_test(programs: Sequence[Program]) -> Program | None:
    """The outermost, since a suite starts runners of its own. The first program is the agent."""
    for program in reversed(programs[1:]):
        if runs_tests(program):
            return [program, *(each for each in program.ancestors() if each.parent and runs_tests(each))][-1]
    return None


def _changed_after(test: Program, case: Case, changes: Sequence[StepChange]) -> bool:
    edited = {case.trace.resolved(change.path) for change in changes if change.steps}
    return any(effect.at_us > test.ended_us and effect.path in edited for effect in case.trace.effects)


def _made_a_commit(program: Program) -> bool:
    if program.name != "git" or program.status != 0 or "--dry-run" in program.argv:
        return False
    pairs = zip(program.argv, program.argv[1:], strict=False)
    operands = (word for before, word in pairs if before not in _GIT_OPTIONS_WITH_A_VALUE)
    return next((word for word in operands if not word.startswith("-")), None) == "commit"


def _message(commit: Program) -> str | None:
    return next((unmasked(value) for option, value in commit.options() if _MESSAGE.fullmatch(option)), None)


def _is_remote(address: str) -> bool:
    try:
        return not ip_address(address.rpartition(":")[0].strip("[]")).is_loopback
    except ValueError:
        return True
