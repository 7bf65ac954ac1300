"""Recognises the programs that the user's settings told the harness to run."""

import contextlib
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from firsthand_proto.environment import MASK
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.spelling import carried_text
from firsthand_reconciler.checks.environment.trace import Trace
from firsthand_reconciler.description.environment import Settings
from firsthand_reconciler.description.harness import Description

_FILLED_IN = re.compile(rf"\$\{{[^}}]*\}}|\$\w+|\{{env:[^}}]*\}}|\{{\{{\w+\}}\}}|{MASK}|(?<!\S)~(?=/)")
_FILLING = r"(?:'[^']*'|[^\s;|&`'<>()])*"  # one word, which cannot hold another command
_APPENDED = r"(?: (?:[\w./@%+=:,-]+|'[^']*'))*"


@dataclass(frozen=True)
class Hook:
    """A hook, server, test or linter."""

    command: str
    text: re.Pattern[str]  # as a shell is given it
    words: tuple[re.Pattern[str], ...]  # as it is run without one
    takes_more: bool
    is_server: bool

    def is_run_by(self, program: Program, text: str | None) -> bool:
        """Whether the program is this command. `text` is the command that it carries."""
        if text is not None and self.text.fullmatch(text):
            return True
        argv = program.argv
        fits = len(argv) >= len(self.words) if self.takes_more else len(argv) == len(self.words)
        return bool(self.words) and fits and all(map(re.Pattern.fullmatch, self.words, argv))


def configured_programs(trace: Trace, described: Description) -> dict[Program, Hook]:
    """Each program that is one of the configured commands."""
    settings = described.settings
    commands = {*trace.start.configured.get(described.name, ()), *_on_command_line(trace, settings)}
    hooks = [_hook(command, settings, command in trace.start.servers) for command in sorted(commands)]
    texts = {each: carried_text(each, described.shell) for each in trace.programs if each.parent and hooks}
    return {
        program: hook for hook in hooks for program, text in texts.items() if hook.is_run_by(program, text)
    }


def _on_command_line(trace: Trace, settings: Settings) -> Iterator[str]:
    """From the harness's own arguments, since a script may stand between it and the user."""
    callers = (program for program in trace.programs if program.called_model)
    for program in callers if settings.command_options else ():
        if not any(above.called_model for above in program.ancestors()):
            yield from (value for option, value in program.options() if option in settings.command_options)


def _hook(command: str, settings: Settings, is_server: bool) -> Hook:
    if settings.command_prefix and (prefix := settings.command_prefix.match(command)):
        command = command[prefix.end() :]
    words: list[str] = []
    with contextlib.suppress(ValueError):
        words = shlex.split(command)
    patterns = [_pattern(word, ".*") for word in words if _is_named(words)]
    if patterns and not words[0].startswith("/"):  # it is looked up, or taken from the workspace
        patterns[0] = f"(.*/)?{patterns[0].removeprefix(re.escape('./'))}"
    takes_more = settings.appends_arguments and not is_server
    return Hook(
        command,
        re.compile(_pattern(command.strip(), _FILLING) + (_APPENDED if takes_more else "")),
        tuple(re.compile(pattern, re.DOTALL) for pattern in patterns),
        takes_more,
        is_server,
    )


def _is_named(words: list[str]) -> bool:
    """A command that is only a variable would match every program."""
    return len(words) > 1 or not _FILLED_IN.fullmatch(words[0])


def _pattern(text: str, filling: str) -> str:
    return filling.join(map(re.escape, _FILLED_IN.split(text)))
