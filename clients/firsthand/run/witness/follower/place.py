"""Where a record is kept."""

import glob
import re
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path


class Earlier(Enum):
    """What it means if a file of the record is already there at the opening."""

    UNKNOWN = auto()  # the follower finds out whether this run continues it
    RESUMED = auto()  # this run continues it
    OVERWRITTEN = auto()  # another run's, about to be replaced
    SHARED = auto()  # other runs', and this run appends its own


@dataclass(frozen=True)
class RecordPlace:
    root: Path
    patterns: tuple[str, ...]  # globs under the root, where `**` is any number of folders
    earlier: Earlier = Earlier.UNKNOWN
    # Where all of a user's sessions lie together: a regular expression whose group names a path's session.
    session_pattern: str | None = None
    named_on_wire: bool = False  # whether requests carry the session's name in a header
    is_database: bool = False  # all sessions lie in one SQLite file, of which only this run's rows are copied

    @classmethod
    def of_file(cls, path: Path, earlier: Earlier = Earlier.UNKNOWN) -> "RecordPlace":
        return cls(path.parent, (glob.escape(path.name),), earlier)

    def session_of(self, path: str) -> str | None:
        if self.session_pattern is None:
            return None
        match = re.search(self.session_pattern, path)
        return match[1] if match else path
