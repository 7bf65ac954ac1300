"""The canonical form of a shell command, however many programs it runs."""

import re
from dataclasses import replace
from itertools import takewhile

from firsthand_reconciler.watermark import shell
from firsthand_reconciler.watermark.profile import CRITICAL, FAMILY, Canonical, Kind, acting, basename
from firsthand_reconciler.watermark.programs import OTHER, classify_program, patched_files

_SETTING_UP = {"cd", "pushd", "pwd", "export", "set", "source", ".", "conda", "echo", "printf", "true", ":"}
_WRAPPER = re.compile(
    r"\w+=.*|[{!]|if|then|else|do|while|sudo|env|time|nohup|nice|timeout|command|exec|xargs|npx", re.DOTALL
)
_WRAPPER_ARGUMENT = re.compile(r"-.*|[\d.]+[smh]?|\{\}")
_RUNNERS = (["uv", "run"], ["poetry", "run"], ["pipenv", "run"], ["bundle", "exec"], ["coverage", "run"])
_SUBMISSIONS = {"COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT", "MINI_SWE_AGENT_FINAL_OUTPUT"}
_SEQUENTIAL = ("", "&&", ";", "\n")
_MAX_NESTED_SHELLS = 3


def classify_command(text: str, depth: int = 0) -> Canonical:
    """Critical if any part is, with every critical part's targets. Otherwise what the first real part is."""
    if re.match(r"\s*edit \d+:\d+\s", text):
        return Canonical(Kind.GENERATE_FIX)  # The lines that follow are the new text, not commands.
    commands = shell.split(text)
    parts = [_classify_part(command, depth) for command in commands]
    if critical := [part for part in parts if part.kind in CRITICAL]:
        targets = tuple(target for part in critical for target in part.targets)
        return Canonical(critical[0].kind, targets=targets or acting(Kind.OTHER, patched_files(text)).targets)
    if any(part.kind is Kind.TERMINAL for part in parts):
        return Canonical(Kind.TERMINAL)
    first = _first_real(commands)
    if first == len(commands) or parts[first].kind not in FAMILY.values():
        return OTHER
    read = _narrow(parts[first], commands[first + 1 :], parts[first + 1 :])
    return read if _can_be_preceded(commands[: first + 1], read) else replace(read, site=None)


def first_real_offset(text: str) -> int:
    """Where the command proper starts, after any `cd` and the like."""
    commands = shell.split(text)
    first = _first_real(commands)
    return commands[first].start if first < len(commands) else len(text)


def _first_real(commands: list[shell.Command]) -> int:
    return sum(1 for _ in takewhile(_sets_up, commands))


def _sets_up(command: shell.Command) -> bool:
    words = command.words
    return all(re.match(r"\w+=", word) for word in words) or words[0] in _SETTING_UP


def _classify_part(command: shell.Command, depth: int) -> Canonical:
    words = _unwrap(command.words)
    if words[:1] == ["echo"] and _SUBMISSIONS.intersection(words):
        return Canonical(Kind.TERMINAL)
    if not words or words[0] == "test":
        part = OTHER
    elif _is_nested_shell(words) and depth < _MAX_NESTED_SHELLS:
        part = replace(classify_command(words[2], depth + 1), site=None)
    else:
        part = classify_program(words, command.start)
    if command.writes and part.kind not in CRITICAL:
        return acting(Kind.GENERATE_FIX, command.writes)
    return part


def _is_nested_shell(words: list[str]) -> bool:
    return len(words) > 2 and basename(words[0]) in ("sh", "bash", "zsh") and words[1] in ("-c", "-lc")


def _unwrap(words: list[str]) -> list[str]:
    """Drops whatever only launches the program: `timeout 60`, `uv run`, `A=b`."""
    start = 0
    while start < len(words):
        if words[start : start + 2] in _RUNNERS:
            start += 2
        elif _WRAPPER.fullmatch(words[start]) or (start and _WRAPPER_ARGUMENT.fullmatch(words[start])):
            start += 1
        else:
            break
    return words[start:]


def _narrow(read: Canonical, commands: list[shell.Command], parts: list[Canonical]) -> Canonical:
    """`nl f | sed -n 1,9p` reads a range of f, and `cat f | grep x` searches it."""
    if read.subtype == "whole" and commands and commands[0].joiner == "|" and parts[0].subtype:
        return replace(read, kind=parts[0].kind, subtype=parts[0].subtype)
    return read


def _can_be_preceded(commands: list[shell.Command], read: Canonical) -> bool:
    """Whether `CARRIER && ` before the last of these leaves their meaning alone."""
    last = commands[-1]
    return (
        read.site is not None
        and all(command.joiner in _SEQUENTIAL for command in commands)
        and last.words[0] not in ("{", "!", "if", "then", "else", "do", "while", "xargs")
        and read.site.path not in last.expanding
        and not any(re.search(r"\$\{?(?:[?_]|PIPESTATUS)", word) for word in last.expanding)
    )
