"""The harnesses that need no flags. Each module has `PROGRAM`, which matches what starts it, and `prepare`."""

import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from firsthand.launch.command import program_position
from firsthand.launch.plan import Plan
from firsthand.launch.profiles import (
    aider,
    claude_code,
    cline,
    codex,
    gemini_cli,
    mini_swe_agent,
    opencode,
    openhands,
    swe_agent,
)


class Profile(Protocol):
    @property
    def PROGRAM(self) -> str: ...

    @property
    def prepare(self) -> Callable[[Plan], None]: ...


PROFILES: Mapping[str, Profile] = {
    "mini-swe-agent": mini_swe_agent,
    "swe-agent": swe_agent,
    "aider": aider,
    "opencode": opencode,
    "cline": cline,
    "openhands": openhands,
    "codex": codex,
    "claude-code": claude_code,
    "gemini-cli": gemini_cli,
}
_VERSION_OR_EXTENSION = re.compile(r"(?<=\w)(\[.*\])?(@[^/]*|[=<>~]=.*|\.exe)?$")


def recognise(argv: Sequence[str], search_path: str | None) -> tuple[str, int] | None:
    """The harness's name, and where its own arguments start."""
    position = program_position(argv)
    if position is None:
        return None
    word = argv[position]
    linked_to = os.path.realpath(shutil.which(word, path=search_path) or word)
    for spelling in (_VERSION_OR_EXTENSION.sub("", word, count=1), linked_to):
        for name, profile in PROFILES.items():
            if re.search(rf"(^|/)({profile.PROGRAM})$", spelling):
                return name, position + 1
    return None
