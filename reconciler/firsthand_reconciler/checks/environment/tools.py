"""What a tool call does on the machine, by its harness's description or else by its name and arguments."""

import re
from dataclasses import dataclass
from typing import Any

from firsthand_reconciler.checks.environment.shell import names
from firsthand_reconciler.description.environment import Role, Tool
from firsthand_reconciler.description.harness import Description
from firsthand_reconciler.records.named_files import named_paths, patches_in
from firsthand_reconciler.records.values import command_line, dig, parsed

_SERVED = re.compile(r"mcp|.*code_(execution|interpreter)")
_EDITING = re.compile(r"edit|write|replace|create|patch|insert|append|save|delete|remove|move|rename", re.I)
_NO_FILE = re.compile(r"dir|folder|todo|stdin|memory|issue|task", re.IGNORECASE)
_ABOUT_THE_SESSION = names("todo todos plan finish submit done complete answer think ask")
_LOOKING = names("read view cat list ls search grep glob find get show fetch agent task delegate")
_READING = names("read view cat open")
_OF_A_FILE = names("file files text content contents lines tool")
_ACTING = names("write save fix run apply update set edit replace create delete install download")
_CODE_BRANCHES = re.compile(r"\b(if|for|while|try|function|return|throw)\b|=>|[?+`]|&&|\|\||//|/\*")
_CODE_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
APPLYING_A_PATCH = re.compile(r"\s*(cd \S+ && )?apply_?patch\b")


@dataclass(frozen=True)
class Call:
    """One call of a tool."""

    tool: str
    text: str
    arguments: Any
    role: Role
    commands: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()  # the files that its arguments name
    patches: tuple[str, ...] = ()

    @property
    def is_served(self) -> bool:
        """Whether another program or machine answers it."""
        return bool(_SERVED.match(self.tool))

    @property
    def may_skip(self) -> bool:
        """Whether it is a script that need not do what stands in it."""
        return self.role is Role.SCRIPT and bool(_CODE_BRANCHES.search(_CODE_STRING.sub("", self.text)))

    @property
    def in_background(self) -> bool:
        """Whether it asks the harness not to wait."""
        keys = ("run_in_background", "is_background", "background")
        return any(dig(self.arguments, key) is True for key in keys)


def read_call(
    tool: str, text: str, arguments: Any, commands: tuple[str, ...], described: Description
) -> Call:
    """`commands` are those that the record's reader found in it."""
    known = next((each for each in described.tool if each.names.fullmatch(tool)), None)
    names_a_file = known is not None and known.role in (Role.EDIT, Role.READ)
    paths = named_paths(arguments, [known.argument] if known and names_a_file else ())
    commands = (
        _described_commands(known, text, arguments, commands)
        if known
        else _commands(tool, arguments, commands)
    )
    role = known.role if known else _role(tool, arguments, commands, paths)
    applies_patches = "patch" in tool.lower() or (role in (Role.SHELL, Role.SCRIPT) and "apply_patch" in text)
    patches = tuple(patches_in(text, arguments)) if applies_patches else ()
    return Call(
        tool, text, arguments, Role.EDIT if patches and role is Role.OPEN else role, commands, paths, patches
    )


def _described_commands(known: Tool, text: str, arguments: Any, found: tuple[str, ...]) -> tuple[str, ...]:
    if known.commands:
        return tuple(filter(None, map(parsed, known.commands.findall(text))))
    if known.role is not Role.SHELL:
        return ()
    given = dig(arguments, known.argument)
    return (command_line(given),) if given else found


def _commands(tool: str, arguments: Any, found: tuple[str, ...]) -> tuple[str, ...]:
    if _SERVED.match(tool) or dig(arguments, "is_input") in (True, "true"):
        return ()
    if not found and isinstance(dig(arguments, "argv"), list):
        return (command_line(arguments["argv"]),)
    return found


def _role(tool: str, arguments: Any, commands: tuple[str, ...], paths: tuple[str, ...]) -> Role:
    if commands:
        return Role.SHELL
    if _SERVED.match(tool):
        return Role.OPEN
    if dig(arguments, "command") == "view":
        return Role.READ if paths else Role.PASSIVE
    if paths and _EDITING.search(tool) and not _NO_FILE.search(tool):
        return Role.EDIT
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", tool)}
    if paths and words & _READING and words <= _READING | _OF_A_FILE:
        return Role.READ
    only_looks = words & _LOOKING and not words & _ACTING
    return Role.PASSIVE if only_looks or words & _ABOUT_THE_SESSION else Role.OPEN
