"""What a tool call does on the machine, by its harness's description or else by its name and arguments."""

import re
from dataclasses import dataclass
from typing import Any

from firsthand_reconciler.checks.environment.shell import names
from firsthand_reconciler.description.environment import Role
from firsthand_reconciler.description.harness import Description
from firsthand_reconciler.records.named_files import named_paths, patched_paths, patches_in
from firsthand_reconciler.records.values import command_line, dig, parsed

_SERVED = re.compile(r"mcp|.*code_(execution|interpreter)")
_EDITING = re.compile(r"edit|write|replace|create|patch|insert|append|save|delete|remove|move|rename", re.I)
_NO_FILE = re.compile(r"dir|folder|todo|stdin|memory|issue|task", re.IGNORECASE)
_ABOUT_THE_SESSION = names("todo todos plan finish submit done complete answer think ask")
_LOOKING = names("read view cat list ls search grep glob find get show fetch agent task delegate")
_ACTING = names("write save fix run apply update set edit replace create delete install download")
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
    patched: tuple[str, ...] = ()  # the files that a patch in it names

    @property
    def is_served(self) -> bool:
        """Whether another program or machine answers it."""
        return bool(_SERVED.match(self.tool))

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
    value = dig(arguments, known.argument) if known and known.argument else None
    paths = (
        (value,) if isinstance(value, str) and known and known.role is Role.EDIT else named_paths(arguments)
    )
    if known and known.commands:
        commands = tuple(filter(None, map(parsed, known.commands.findall(text))))
    elif known and known.role is Role.SHELL and value:
        commands = (command_line(value),)
    else:
        commands = () if known and known.role is not Role.SHELL else _commands(tool, arguments, commands)
    role = known.role if known else _role(tool, arguments, commands, paths)
    patched = (
        patched_paths(patches_in(text, arguments)) if "patch" in tool.lower() or "apply_patch" in text else ()
    )
    return Call(
        tool, text, arguments, Role.EDIT if patched and role is Role.OPEN else role, commands, paths, patched
    )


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
        return Role.PASSIVE
    if paths and _EDITING.search(tool) and not _NO_FILE.search(tool):
        return Role.EDIT
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", tool)}
    only_looks = words & _LOOKING and not words & _ACTING
    return Role.PASSIVE if only_looks or words & _ABOUT_THE_SESSION else Role.OPEN
