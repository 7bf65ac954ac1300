"""A witnessed change of one file, and who made it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

from firsthand_reconciler.units import EventRef

ABSENT = ""  # in the place of a digest, where there is no file


class Maker(StrEnum):
    """What wrote a file."""

    STEP = "step"  # a command, an edit, or a hook that ran during one
    HARNESS = "harness"  # a traced process that no step accounts for
    GIT = "git"  # a checkout, pull, stash, merge or patch: it brings lines that were written elsewhere
    MOVE = "move"  # the content came from another name
    PERSON = "person"  # no traced process, or a command that the user typed


@dataclass(frozen=True)
class Step:
    """A tool call of a run."""

    number: int  # among the run's calls, from 1
    row: int  # in the audit's timeline
    tool: str
    summary: str  # its command, or the files that it names
    text: str  # all the text in its arguments
    event: EventRef | None  # where the model witness saw it
    is_edit: bool = False
    # Whether the model had been shown a text before it made this call.
    had_seen: Callable[[str], bool] = field(default=lambda _: False, compare=False, repr=False)


@dataclass(frozen=True, eq=False)
class FileChange:
    """From one content at which a file came to rest to the next. Texts and diff have secrets masked."""

    run: str
    path: str  # absolute
    time_us: int  # of its last write, by the wall clock
    event: EventRef
    before: str | None  # a SHA-256, ABSENT, or None if it is not known
    after: str | None
    makers: frozenset[Maker]  # several if they wrote between the same two looks at the file
    steps: tuple[Step, ...] = ()  # those that wrote it, in order of time
    diff: str | None = None
    before_text: str | None = None  # None if the evidence does not give it whole
    after_text: str | None = None
    source: str | None = None  # if the file was moved here, the path that held `before`
    is_watched: bool = False  # a write from outside the run would have been noticed, or cannot have lasted
    spelled: str = ""  # further text that may spell out its lines: a patch, or the command line of no step

    @property
    def is_the_runs(self) -> bool:
        """Whether nothing but the run's own programs wrote it."""
        return self.makers <= {Maker.STEP, Maker.HARNESS}
