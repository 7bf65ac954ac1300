"""Decides by ancestry who owns each program. What an owner changes needs no further account."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from firsthand_reconciler.checks.environment import rules
from firsthand_reconciler.checks.environment.case import Case
from firsthand_reconciler.checks.environment.programs import FOREVER, Program, with_ancestors
from firsthand_reconciler.checks.environment.shell import names, parse, program_name
from firsthand_reconciler.checks.environment.spelling import Spelling, carried_text
from firsthand_reconciler.checks.environment.steps import FENCED
from firsthand_reconciler.checks.environment.trace import Trace, is_under
from firsthand_reconciler.checks.environment.wording import command_text
from firsthand_reconciler.description.environment import Role
from firsthand_reconciler.units import Kind, Rule

_VERSION_MANAGER = re.compile(
    r"/\.?(pyenv|rbenv|nodenv|asdf|mise|volta)/(shims|libexec|bin|plugins|pyenv\.d|lib)/"
)
_PACKAGE_MANAGERS = names(
    "uv uvx poetry pdm hatch pipenv pipx pixi conda mamba micromamba npx npm pnpm yarn bunx"
)
_TYPED = re.compile(r"^!([^\n]+)", re.MULTILINE)


class Standing(Enum):
    """How a program's effects are judged."""

    OWNER = auto()  # they are accounted for
    SERVER = auto()  # they are accounted for at its start, and while it answers a call
    HARNESS = auto()  # they are judged one by one, but its connections are its own
    UNCLAIMED = auto()  # they are judged one by one


@dataclass(frozen=True, eq=False)
class Account:
    """Shared by a program and those of its descendants that have none of their own."""

    standing: Standing
    root: Program
    rule: Rule | None = None


def accounts_of(case: Case) -> dict[Program, Account]:
    """For every program of the run."""
    return _Ancestry(case).accounts


def owners_among(accounts: Mapping[Program, Account]) -> set[Program]:
    """The programs whose effects need no further account."""
    return {program for program, account in accounts.items() if account.standing is Standing.OWNER}


class _Ancestry:
    def __init__(self, case: Case) -> None:
        self._case = case
        others = [program for program in case.trace.programs if program not in case.claimed]
        callers = [program for program in others if program.called_model]
        parents = (program.parent for claim in case.claims for program in claim.programs)
        self._leading = with_ancestors(filter(None, [*parents, *(claim.host for claim in case.claims)]))
        self._harness = self._leading | with_ancestors(
            [*callers, *(each for each in others if each.wrote_record)]
        )
        # An own agent may call the model with a program such as curl, which does other things too.
        binaries = (each for each in callers if not each.is_interpreter and not case.knowledge.is_own_agent)
        self._own_executables = {program.executable for program in binaries}
        self._launched_us = min((program.at_us for program in callers), default=FOREVER)
        self._mentioned = set(_mentioned(case)) - {claim.command.strip() for claim in case.claims}
        self._tools = [step for step in case.steps if step.call.role is not Role.SHELL]
        self.accounts: dict[Program, Account] = {}
        for program in case.trace.programs:
            self.accounts[program] = self._account(program)

    def _account(self, program: Program) -> Account:
        above = self.accounts[program.parent] if program.parent else None
        if claim := self._case.claimed.get(program):
            return Account(Standing.OWNER, claim.programs[0])
        if above and self._passes_on(above, program):
            return above
        if (hook := self._case.configured.get(program)) and program not in self._leading:
            return Account(Standing.SERVER if hook.is_server else Standing.OWNER, program, rules.CONFIGURED)
        if self._is_launcher(program):
            return Account(Standing.OWNER, program, rules.LAUNCHER)
        if rule := None if program in self._leading else self._owning_rule(program):
            return Account(Standing.OWNER, program, rule)
        if above is None or program in self._harness or program.executable in self._own_executables:
            return Account(Standing.HARNESS, program, rules.HARNESS)
        return above if above.standing is Standing.UNCLAIMED else Account(Standing.UNCLAIMED, program)

    def _passes_on(self, above: Account, program: Program) -> bool:
        if program.parent in self._case.claimed:
            return False  # it is the wrapper's own, or it would be claimed too
        if above.rule is rules.LAUNCHER:
            return program not in self._harness and program.at_us < self._launched_us
        return above.standing in (Standing.OWNER, Standing.SERVER) and program not in self._leading

    def _is_launcher(self, program: Program) -> bool:
        """It stands between the user's command line and the harness, and is not the harness's own doing."""
        is_before_harness = program in self._harness and program.at_us < self._launched_us
        if not is_before_harness or not _is_manager(program):
            return False
        return all(_is_manager(above) or not _has_own_code(above) for above in program.ancestors())

    def _owning_rule(self, program: Program) -> Rule | None:
        if program.parent is None:
            return None
        if _is_git_hook(program, self._case.trace):
            return rules.GIT_HOOK
        if self._mentioned and self._is_mentioned(program):
            return rules.MENTIONED
        if any(step.call.tool == program.name and step.covers(program.at_us) for step in self._tools):
            return rules.TOOL
        is_in_open_step = any(step.covers(program.at_us) for step in self._case.open_steps)
        return rules.OPEN_TOOL if is_in_open_step and program not in self._harness else None

    def _is_mentioned(self, program: Program) -> bool:
        texts = (carried_text(program, self._case.described.shell), command_text(program))
        if not self._mentioned.isdisjoint(texts):
            return True
        held = (
            Spelling(text, parse(text)) for text in self._mentioned if text in (program.inline_text or "")
        )
        return any(spelling.is_all_that_runs_in(program) for spelling in held)


def _mentioned(case: Case) -> Iterator[str]:
    """Commands that stand in the conversation, but in no tool call."""
    notices = case.described.notices
    for text in case.texts(Kind.USER_TEXT, Kind.NOTE):
        yield from (
            found.strip() for pattern in (_TYPED, *notices.commands) for found in pattern.findall(text)
        )
    if notices.commands_in_replies or (case.knowledge.is_own_agent and not case.claims):
        for block in (
            block.strip() for text in case.texts(Kind.MODEL_TEXT) for block in FENCED.findall(text)
        ):
            yield from (block, *map(str.strip, block.split("\n")))


def _is_manager(program: Program) -> bool:
    file = program.script_file or program.executable
    name = program_name(file) if program.is_interpreter else program.name
    return (
        name in _PACKAGE_MANAGERS or program.name in _PACKAGE_MANAGERS or bool(_VERSION_MANAGER.search(file))
    )


def _has_own_code(program: Program) -> bool:
    """False for `env`, `timeout` and a shell that only passes a command on."""
    return program.called_model or (program.is_interpreter and not program.is_shell)


def _is_git_hook(program: Program, trace: Trace) -> bool:
    if program.parent is None or program.parent.name != "git" or not program.argv:
        return False
    path, repository = trace.resolved(program.argv[0], program.cwd), trace.start.repository
    in_hooks = repository is not None and any(
        is_under(each, repository.hooks) for each in (path, program.executable)
    )
    return in_hooks or posixpath.dirname(path).endswith("/.git/hooks")
