"""The variables that change what a command runs. Only their names, and whether they changed, are kept."""

import hmac
import os
import re
import secrets
from dataclasses import dataclass, field

from firsthand.run.witness.environment.facts import Started
from firsthand_proto.environment import Diverted

STEERING = re.compile(
    r"PATH|BASH_ENV|ENV|BASH_FUNC_[^=]*|SHELLOPTS|ZDOTDIR|LD_\w+|PYTHON\w*|PYTEST_(ADDOPTS|PLUGINS)"
    r"|NODE_(OPTIONS|PATH)|PERL5(OPT|LIB)|RUBY(OPT|LIB)|JAVA_TOOL_OPTIONS"
)


@dataclass(frozen=True, slots=True)
class _Search:
    """A value of PATH, the program that was first given it, and the value that it replaced."""

    path: str
    program: int
    earlier: "_Search | None"


@dataclass
class Variables:
    """Compares each program's variables with those of the program before it."""

    _key: bytes = field(
        default_factory=lambda: secrets.token_bytes(32)
    )  # never stored, so no value can be guessed
    _values: dict[int | None, dict[str, str]] = field(default_factory=dict)
    _searches: dict[int | None, _Search] = field(default_factory=dict)
    _found: dict[tuple[str, str], str | None] = field(default_factory=dict)

    def changed(self, started: Started) -> dict[str, str | None]:
        """A digest for each variable that was set or changed, and None for each that was removed."""
        before, now = self._values.get(started.parent, {}), started.variables
        self._values[started.id] = before if before == now else now
        search, path = self._searches.get(started.parent), now.get("PATH", os.defpath)
        self._searches[started.id] = (
            search if search and search.path == path else _Search(path, started.id, search)
        )
        names = sorted(name for name in {*before, *now} if before.get(name) != now.get(name))
        return {name: self._digest(now[name]) if name in now else None for name in names}

    def diverted(self, started: Started) -> Diverted | None:
        """For a program that was called by a bare name, if an earlier PATH gave that name to another file.

        Call after `changed`.
        """
        name, by = started.argv[0] if started.argv else "/", started.id
        search: _Search | None = self._searches[started.id]
        while search and "/" not in name:
            usual = self._which(name, search.path, started)
            if usual not in (None, started.executable):
                return Diverted(by=by, usual=usual or "")
            by, search = search.program, search.earlier
        return None

    def _which(self, name: str, path: str, started: Started) -> str | None:
        if self._found.get((name, path)) != started.executable:  # a surprise is worth looking again
            files = (os.path.join(started.cwd, folder, name) for folder in path.split(os.pathsep))
            found = next((file for file in files if os.access(file, os.X_OK) and os.path.isfile(file)), None)
            self._found[name, path] = found and os.path.realpath(found)
        return self._found[name, path]

    def _digest(self, value: str) -> str:
        return hmac.new(self._key, os.fsencode(value), "sha256").hexdigest()[:16]
