"""What the index holds about one run. The ledger stores each part as JSON, and its SQL views name the fields."""

import re
from dataclasses import dataclass
from typing import Literal

# Raise this whenever a run would get another entry than before. Older entries are then made anew.
FORMAT = 1

Action = Literal["read", "write", "delete", "rename", "chmod", "named", "changed"]

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Command:
    """A process that was started, or a command as the model spelled it."""

    time_us: int
    source: Literal["process", "model"]
    command: str
    cwd: str | None = None
    exit_code: int | None = None  # or minus a signal


@dataclass(frozen=True, slots=True)
class File:
    """The first time that a run did one kind of thing to a file."""

    time_us: int
    action: Action
    path: str  # relative if it is in the workspace


@dataclass(frozen=True, slots=True)
class ModelCall:
    """A request to a model. The counts are None if the reply gave none."""

    time_us: int
    api: str
    model: str
    requested_model: str | None
    outcome: str
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None


@dataclass(frozen=True, slots=True)
class DailyUse:
    """A run's calls to one model on one day, by UTC."""

    model: str
    day: str
    calls: int
    uncounted_calls: int  # they were answered, with no count of tokens
    input_tokens: int
    output_tokens: int
    cached_tokens: int


@dataclass(frozen=True, slots=True)
class Summary:
    """The small part of an entry."""

    verdict: str | None = None  # of the audit from which the entry was made
    prompt: str | None = None
    workspace: str | None = None
    home: str | None = None
    repository: str | None = None
    main_repository: str | None = None  # if that is a linked worktree
    hosts: tuple[str, ...] = ()  # each as HOST:PORT
    models: tuple[str, ...] = ()  # as they were asked for, and as they answered
    usage: tuple[DailyUse, ...] = ()


@dataclass(frozen=True, slots=True)
class Entry:
    """A search fetches only the parts that it needs, and leaves the others empty."""

    summary: Summary
    commands: tuple[Command, ...] = ()
    files: tuple[File, ...] = ()
    model_calls: tuple[ModelCall, ...] = ()
    tokens: frozenset[int] = frozenset()


def storable(text: str) -> str:
    """With U+FFFD for what PostgreSQL's text cannot hold."""
    return _UNSTORABLE.sub("\ufffd", text)
