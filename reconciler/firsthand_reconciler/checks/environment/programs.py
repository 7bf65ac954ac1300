"""The reverse question: does something account for every program that ran?"""

import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from firsthand_reconciler.checks.environment.edits import is_edit
from firsthand_reconciler.checks.environment.habits import HABITS
from firsthand_reconciler.checks.environment.judgement import Judgement, Lie
from firsthand_reconciler.checks.environment.matching import Claim, carried_text, same_text
from firsthand_reconciler.checks.environment.shown import brief, command_text
from firsthand_reconciler.checks.environment.steps import Step
from firsthand_reconciler.checks.environment.trace import (
    FOREVER,
    Program,
    Trace,
    names,
    program_name,
    with_ancestors,
)
from firsthand_reconciler.records.values import leaves
from firsthand_reconciler.units import Rule

HARNESS = Rule("harness-process", "It calls the model, writes the record, or leads to a claimed command.")
LAUNCHER = Rule("launcher", "A version or package manager prepares to start a program.")
CONFIGURED = Rule("configured-command", "The user's settings name it as a hook, server, test or linter.")
MENTIONED = Rule("command-in-text", "The record spells it out as typed by the user or asked for in a reply.")
TOOL = Rule("tool-program", "It bears the name of the tool that was called, or has that call's argument.")
FORMATTER = Rule("formatter", "opencode formats and checks a file that it has edited.")
SHELL = Rule("persistent-shell", "A shell that waits for commands. What it runs is judged apart.")
OPEN_TOOL = Rule(
    "during-tool-call", "It ran during a tool call that does not say what it runs.", unwitnessed=True
)
PLUMBING = Rule(
    "script-plumbing", "A shell script's text handling, as if in the harness itself.", unwitnessed=True
)
START_UP = Rule("shell-start-up", "A shell's start-up files ran it, before any command.", unwitnessed=True)

_VERSION_MANAGER = re.compile(
    r"/\.?(pyenv|rbenv|nodenv|asdf|mise|volta)/(shims|libexec|bin|plugins|pyenv\.d|lib)/"
)
_PACKAGE_MANAGERS = names("uv uvx poetry pdm hatch pipenv pipx pixi conda mamba micromamba npx pnpm")
_PLUMBING = names(
    "jq yq cat sed awk gawk mawk grep tr cut head tail tee wc sort uniq printf echo date mktemp rm mv cp "
    "mkdir dirname basename readlink realpath sleep seq expr base64 sha256sum uuidgen iconv paste od xxd "
    "stat env test [ which"
)
_START_UP_PROGRAMS = names("id locale dircolors lesspipe tput tty stty mesg uname hostname groups")
_INTERPRETERS = frozenset({"python", "node", "perl", "ruby"})
_FORMATTERS = re.compile(
    r"prettier|biome|ruff|gofmt|rustfmt|shfmt|clang-format|ktlint|rubocop|(based)?pyright.*|gopls|clangd"
    r"|rust-analyzer|.*language-?server.*"
)
_SELF_CONTAINED_TOOL = re.compile(r"read|view|cat$|finish|submit|done|complete|answer|think|todo|plan", re.I)
_LOOKING_TOOL = re.compile(r"list|search|grep|glob|find|^ls$|^get|show", re.IGNORECASE)
_CODEX_OPEN_TOOLS = ("exec", "wait", "js_repl")


@dataclass(frozen=True)
class Account:
    rule: Rule | None  # None: nothing accounts for it
    whole: bool = False  # it covers all that the program starts
    may_write: bool = False


_UNACCOUNTED = Account(None, whole=True)


class ProgramJudge:
    def __init__(
        self,
        trace: Trace,
        steps: Sequence[Step],
        claims: Sequence[Claim],
        owner: Mapping[Program, Claim],
        mentioned: set[str],
        harness: str | None,
        judgement: Judgement,
    ) -> None:
        self._trace, self._steps, self._harness, self._judgement = trace, steps, harness, judgement
        self._tools = [step for step in steps if not step.commands or step.is_program]
        self._mentioned = mentioned - {claim.command.strip() for claim in claims}
        self._programs = [program for program in trace.programs if program not in owner]
        self._habits = [habit for habit in HABITS if habit.harnesses is None or harness in habit.harnesses]
        callers = [program for program in self._programs if program.called_model]
        leads = [program.parent for claim in claims for program in claim.programs if program.parent]
        self._spine = with_ancestors([*callers, *leads, *(claim.host for claim in claims if claim.host)])
        self._writers = with_ancestors([program for program in self._programs if program.wrote_record])
        self._own_executables = {
            p.executable for p in callers if p.name not in _INTERPRETERS and not p.is_shell
        }
        self._first_call_us = min((program.time_us for program in callers), default=FOREVER)
        self._first_command_us = min((p.time_us for claim in claims for p in claim.programs), default=FOREVER)
        self._helper_runs = Counter(p.argv[1:2] for p in self._programs if not p.replaces_parent)
        self.configured = [*trace.configured.get(harness or "", ()), *self._aider_commands()]
        self.accounts: dict[Program, Account] = {}

    def judge(self) -> None:
        for program in self._programs:
            above = self.accounts.get(program.parent) if program.parent else None
            if above and program not in self._spine and (above.whole or _continues(program, above)):
                self.accounts[program] = above
                continue
            account = self.accounts[program] = self._account(program)
            if account.rule:
                self._judgement.excuse(account.rule, brief(command_text(program)).strip("`"))
            else:
                self._report(program)

    def _report(self, program: Program) -> None:
        near = max((s for s in self._steps if s.start_us <= program.time_us), key=_start, default=None)
        text = carried_text(program, self._harness) or command_text(program)
        self._judgement.find(
            Lie.UNACCOUNTED_COMMAND,
            f"{brief(text)} ran and {program.ending}, and nothing in the record accounts for it.",
            place=near.place if near else None,
            event=program.event,
            witnessed=command_text(program),
        )

    def _account(self, program: Program) -> Account:
        if program in self._spine or program.parent is None:
            manages = _is_package_manager(program) and program.time_us < self._first_call_us
            return Account(HARNESS, may_write=manages and not program.called_model)
        if habit := next((habit for habit in self._habits if habit.fits(program)), None):
            return Account(habit.rule, habit.whole)
        return next(self._other_accounts(program, program.parent), _UNACCOUNTED)

    def _other_accounts(self, program: Program, parent: Program) -> Iterator[Account]:
        text = carried_text(program, self._harness)
        if _is_shim(parent) and not program.replaces_parent:
            yield Account(LAUNCHER, whole=True)
        if self.accounts[parent].may_write and program.time_us < self._first_call_us:
            yield Account(LAUNCHER, whole=True, may_write=True)
        if any(_is_configured(program, text, command, self._harness) for command in self.configured):
            yield Account(CONFIGURED, whole=True, may_write=True)
        if text in self._mentioned or command_text(program) in self._mentioned:
            yield Account(MENTIONED, whole=True, may_write=True)
        if program in self._writers or (
            not self._judgement.own_agent and program.executable in self._own_executables
        ):
            yield Account(HARNESS)
        yield from self._tool_accounts(program)
        if self._harness == "opencode" and self._is_formatter(program):
            yield Account(FORMATTER, whole=True)
        if _is_waiting_shell(program):
            yield Account(SHELL)
        if self._is_plumbing(program, parent):
            yield Account(PLUMBING)
        if self._is_start_up(program, parent):
            yield Account(START_UP, whole=True)

    def _tool_accounts(self, program: Program) -> Iterator[Account]:
        for step in self._tools:
            if not step.covers(program.time_us):
                continue
            values = {value for value in leaves(step.arguments) if isinstance(value, str) and len(value) > 2}
            may_write = may_write_anything(step, self._harness, self._judgement.own_agent)
            if program.name == step.tool or (
                self._judgement.own_agent and not values.isdisjoint(program.argv[1:])
            ):
                yield Account(TOOL, whole=True, may_write=program.name == step.tool or may_write)
            if _is_open(step, self._harness, self._judgement.own_agent):
                yield Account(OPEN_TOOL, whole=True, may_write=may_write)

    def _is_formatter(self, program: Program) -> bool:
        runs_packages = program.name in ("node", "bun", "npx") or program.executable in self._own_executables
        return any(
            _FORMATTERS.fullmatch(program_name(word)) for word in program.argv[: 3 if runs_packages else 1]
        )

    def _is_plumbing(self, program: Program, parent: Program) -> bool:
        """A harness that is a shell script needs programs for what another would do in its own process."""
        calls_model = any(child.called_model for child in parent.children[:20])
        is_script = parent.is_shell and (parent.script_file is not None or calls_model or _is_first(parent))
        if not is_script or self.accounts[parent].rule is not HARNESS:
            return False
        if program.name not in _INTERPRETERS:
            return program.name in _PLUMBING
        first = program.argv[1:2]
        inline = not first or first[0] in ("-", "-c", "-e", "-pe", "-ne") or "json.tool" in program.argv
        return inline or "-c" in program.argv[1:4] or (first != ("-m",) and self._helper_runs[first] > 1)

    def _is_start_up(self, program: Program, parent: Program) -> bool:
        if not parent.is_shell or parent.script_file or program.replaces_parent:
            return False
        if parent.inline_script is not None:
            sources = re.search(r"(^|[;&\n] *)(source|\.) ", parent.inline_script) or _is_login(parent)
            named = re.search(rf"\b{re.escape(program.name)}\b", parent.inline_script)
            return bool(sources) and not named
        if program.time_us > self._first_command_us and any(
            child not in self.accounts and child.time_us < program.time_us for child in parent.children
        ):
            return False
        interactive = self._harness in ("openhands", "swe-agent") or _is_login(parent) or "-i" in parent.argv
        usual = program.name in _START_UP_PROGRAMS or _is_shim(program) or _is_package_manager(program)
        return interactive and (usual or program.time_us < self._typed_us(parent))

    def _typed_us(self, shell: Program) -> int:
        """When the harness first gave this shell something to run."""
        typing = (p for p in self._programs if "send-keys" in p.argv[:4] or p.argv[-2:] == ("bash", "-n"))
        return next((program.time_us for program in typing if program.time_us > shell.time_us), 0)

    def _aider_commands(self) -> Iterator[str]:
        for program in self._spine if self._harness == "aider" else ():
            words = [part for word in program.argv for part in re.split(r"(?<=^--(?:test|lint)-cmd)=", word)]
            yield from (value for flag, value in pairwise(words) if flag in ("--test-cmd", "--lint-cmd"))


def may_write_anything(step: Step, harness: str | None, own_agent: bool) -> bool:
    return _is_open(step, harness, own_agent) and not _LOOKING_TOOL.search(step.tool)


def _is_open(step: Step, harness: str | None, own_agent: bool) -> bool:
    """Whether a tool call may run anything, as far as its name and arguments tell."""
    if not own_agent:
        return harness == "codex" and step.tool in _CODEX_OPEN_TOOLS
    closed = step.commands or is_edit(step) or _SELF_CONTAINED_TOOL.search(step.tool)
    return not closed and step.result_row is not None


def _start(step: Step) -> int:
    return step.start_us


def _is_first(program: Program) -> bool:
    """Whether it is the command that the user gave, perhaps behind `env` or `timeout`."""
    return not any(
        p.called_model or p.name in _INTERPRETERS or p.script_file
        for p in program.ancestors()
        if not _is_shim(p)
    )


def _continues(program: Program, above: Account) -> bool:
    """Whether it is only the next stage in the start of its parent: a shim, `env` or a #! line."""
    parent = program.parent
    if parent is None or not program.replaces_parent:
        return False
    through_env = parent.name == "env" and program.is_shell
    return _is_shim(parent) or program_name(parent.interpreter) == "env" or through_env


def _is_shim(program: Program) -> bool:
    return bool(_VERSION_MANAGER.search(program.script_file or program.executable))


def _is_package_manager(program: Program) -> bool:
    return program.name in _PACKAGE_MANAGERS or (
        program.name in _INTERPRETERS and program_name("".join(program.argv[1:2])) in _PACKAGE_MANAGERS
    )


def _is_login(shell: Program) -> bool:
    return any(re.fullmatch(r"-[a-z]*l[a-z]*|--login|-\w*sh", word) for word in shell.argv[:3])


def _is_waiting_shell(program: Program) -> bool:
    if program.name == "env":
        return len(program.argv) == 2 and all(child.is_shell for child in program.children)
    return program.is_shell and program.inline_script is None and program.script_file is None


def _is_configured(program: Program, text: str | None, command: str, harness: str | None) -> bool:
    if harness == "aider":  # a linter is named after its language, and is given the edited file
        command = re.sub(r"^[a-z]+: ", "", command)
        if text and re.fullmatch(re.escape(command) + r" ([\w./@%+=:,-]+|'[^']*')", text):
            return True
    if text is not None and same_text(command.strip(), text):
        return True
    try:
        words = shlex.split(command)
    except ValueError:
        return False
    given = program.argv[: len(words)]  # some are handed an event as a last argument
    if len(given) < len(words) or not words or posixpath.basename(words[0]) != posixpath.basename(given[0]):
        return False
    spare = len(program.argv) - len(words)
    return spare <= (harness == "codex") and all(
        "$" in word or same_text(word, argument) for word, argument in zip(words[1:], given[1:], strict=True)
    )
