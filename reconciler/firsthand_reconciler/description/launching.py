"""How a harness is recognised, and where it files its record.

In a path, `~` is the user's home and `${NAME:-DEFAULT}` is a variable of the user's environment.
"""

import re
from collections.abc import Mapping

from firsthand_reconciler.description.table import Table

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^{}]*))?\}")


class Program(Table, frozen=True):
    """The program that `firsthand run` is given."""

    names: re.Pattern[str]  # matches the end of the command, module or package that starts it
    packages: tuple[str, ...] = ()  # on npm or PyPI, whose metadata gives its version
    tested: tuple[str, ...] = ()  # the versions whose runs this description was checked against
    folders: tuple[str, ...] = ()  # its own, which it must be able to write
    own_sandbox: bool = False
    commands: tuple[str, ...] = ()  # what users type, for `firsthand enable`
    no_run: tuple[str, ...] = ()  # first arguments with which it starts no agent, as for logging in


class RecordFiles(Table, frozen=True):
    """Its record. Without `folder`, the place is worked out at the launch, or named with --record."""

    format: str = "atif"  # the harness whose reader reads it, if it has none of its own
    folder: str | None = None
    files: tuple[str, ...] = ()  # globs under the folder
    session: str | None = None  # where all sessions lie together: a pattern whose group names a path's
    named_on_wire: bool = False  # requests carry the session's name in a header


def expand(path: str, environ: Mapping[str, str]) -> str:
    """Fills in the variables of a described path, the innermost first."""
    for _ in range(path.count("${")):
        path = _VARIABLE.sub(lambda found: environ.get(found[1]) or found[2] or "", path, count=1)
    return path
