"""The events that say what commands printed. They are on the environment witness's chain.

`env.output` is an envelope. Its header is an `Output`, and its body is what was kept of each stream, in order.
"""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct, convert, field

from firsthand_proto.errors import FormatError

FORMAT = 1
OUTPUT = "env.output"
UNTAPPED = "env.untapped"  # JSON, with the `reason` why no further output of the run is witnessed
KINDS = frozenset({OUTPUT, UNTAPPED})


class Stream(Struct, kw_only=True):
    """What went to one pipe, socket or file."""

    descriptors: list[int]  # 1, 2 or both
    size: int
    sha256: str | None  # of all of it; None for a file that was too large or did not stay as it was
    head: int  # how many of the first bytes are kept
    tail: int  # and how many of the last, if the head is not all
    at_exit: int | None  # the size when the command's process asked to exit; None if it never did
    is_file: bool = False  # then it was read as the command ended, and may have grown since


class Output(Struct, kw_only=True):
    """What the program that a process was running at `clock_us` printed, together with all that it started."""

    v: int = FORMAT
    pid: int  # as in `env.exec`
    clock_us: int
    time_us: int
    streams: list[Stream] = field(default_factory=list)  # none for a descriptor that leads nowhere
    problem: str | None = None  # why the command was left alone


def read_output(header: Mapping[str, Any]) -> Output:
    """Raises FormatError for one that is damaged or of a newer format."""
    if header.get("v") != FORMAT:
        raise FormatError(f"the event {OUTPUT} is from a newer Firsthand")
    try:
        return convert(header, Output)
    except ValueError as error:
        raise FormatError(f"the event {OUTPUT} is damaged: {error}") from error
