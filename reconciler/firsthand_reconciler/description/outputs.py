"""How a harness turns what a command printed into a result."""

import re
from typing import Literal

from firsthand_reconciler.description.conversation import Cut
from firsthand_reconciler.description.table import Table


class Note(Table, frozen=True):
    """The harness's own words in a result."""

    before: re.Pattern[str] | None = None  # the output, or in the place of an empty one
    after: re.Pattern[str] | None = None
    between: re.Pattern[str] | None = None  # standard output and standard error


class Unsent(Table, frozen=True):
    """A stream that the harness may leave out of a result."""

    stream: Literal["stdout", "stderr"]


class Poll(Table, frozen=True):
    """A tool whose result is what a running command has printed since the last result."""

    tool: str
    argument: str  # names the command
    started: re.Pattern[str]  # in the command's own result; its group is that name


class Output(Table, frozen=True):
    """The `[output]` table."""

    note: tuple[Note, ...] = ()
    cut: tuple[Cut, ...] = ()
    unsent: tuple[Unsent, ...] = ()
    poll: tuple[Poll, ...] = ()
    cuts_above: int = 1000  # bytes; a shorter output is never cut
    reads_only: int | None = None  # of a longer output it may read just so many bytes from the start
    may_miss_end: bool = False  # it may stop reading before it has all that was printed
    unfinished: re.Pattern[str] | None = None  # a result that was given while the command went on
    withholds: re.Pattern[str] | None = None  # an output that it does not pass on as text
    templated: bool = False  # the user may word the results
    submits: str = ""  # an output that begins with this line ends the run, and its rest is the submission
