"""Tells the Unix sockets that a run made itself from those that lead out of its sandbox.

The sandbox hides the sockets that exist at its start, but the file system is shared, and a later one is open.
"""

import os
from collections.abc import Iterable

from firsthand.run.witness.environment.facts import Touched


class Sockets:
    def __init__(self, expected: Iterable[str]) -> None:
        self._own = set(expected)

    def bound(self, path: str) -> None:
        self._own.add(path)

    def follow(self, fact: Touched) -> None:
        """Servers often bind a temporary name, and rename or link it once they listen."""
        if fact.action == "rename" and fact.source:
            moved = {path for path in self._own if (path + "/").startswith(fact.source + "/")}
            self._own -= {fact.path, *moved}
            self._own |= {fact.path + path.removeprefix(fact.source) for path in moved}
        elif fact.linked in self._own:
            self._own.add(fact.path)
        elif fact.action == "delete":
            self._own.discard(fact.path)

    def foreign(self, path: str) -> str | None:
        """The socket's real path, unless it is the run's own."""
        real = os.path.realpath(path)
        return None if real in self._own else real
