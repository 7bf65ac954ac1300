"""What a search asks for.

An entry that matches a query holds all of the query's tokens. So the ledger can narrow the runs down by
tokens, and `Query.matches` decides.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache

from pathspec import GitIgnoreSpec

from firsthand_proto.errors import FormatError
from firsthand_reconciler.index.entry import Entry, Summary, storable
from firsthand_reconciler.index.tokens import folded, text_tokens

# From the first opening bracket to the last closing one, since globs differ in where a class ends.
_NOT_LITERAL = re.compile(r"\[.*\]|[*?\\/~\[]", re.DOTALL)
_HOST = re.compile(r"(?:\w+://)?(?:[^/@]*@)?(?P<name>\[[^\]]*\]|[^/:]*)(?::(?P<port>\d+))?(?:/.*)?")
_ENOUGH_TOKENS = 200


@dataclass(frozen=True)
class Query:
    """A run must meet every condition that is given."""

    command: str | None = None  # any part of one
    path: str | None = None  # as in .gitignore
    host: str | None = None
    model: str | None = None
    repository: str | None = None  # its absolute path, or the end of that

    def __post_init__(self) -> None:
        for name in ("command", "path", "host", "model", "repository"):
            if (text := getattr(self, name)) is not None and not folded(text):
                raise FormatError(f"the {name} to search for is empty, or only quotes and white space")
        _compiled(self.path or "")

    @cached_property
    def tokens(self) -> list[int]:
        """Few or none for a short text, which then has more runs to be compared with."""
        globs = {"path": self.path, "host": self._host[0], "model": self.model, "repository": self.repository}
        tokens = text_tokens("command", [self.command or ""])
        for kind, glob in globs.items():
            tokens |= text_tokens(kind, _NOT_LITERAL.split(glob or ""))
        return sorted(tokens)[:_ENOUGH_TOKENS]

    def matches(self, entry: Entry) -> bool:
        """The entry needs its commands and its files only if the query asks about them."""
        summary = entry.summary
        if self.model and not _matches_any(summary.models, self.model):
            return False
        if self.host and not any(map(self._is_the_host, summary.hosts)):
            return False
        if self.repository and not self._is_the_repository(summary):
            return False
        if self.path and not any(self._is_the_file(file.path, summary) for file in entry.files):
            return False
        wanted = folded(self.command or "")
        return not wanted or any(wanted in folded(each.command) for each in entry.commands)

    @cached_property
    def _host(self) -> tuple[str, str | None]:
        """Its name and its port. A URL stands for its host."""
        text = (self.host or "").strip()
        if parts := _HOST.fullmatch(text):
            return parts["name"].strip("[]").rstrip("."), parts["port"]
        return text, None

    def _is_the_host(self, address: str) -> bool:
        name, _, port = address.rpartition(":")
        wanted_name, wanted_port = self._host
        return wanted_port in (None, port) and _matches_any([name.strip("[]")], wanted_name)

    def _is_the_repository(self, summary: Summary) -> bool:
        wanted = (self.repository or "").rstrip("/")
        ends = (end for folder in _repositories(summary) for end in _ends(folder))
        return _matches_any(ends, wanted)

    def _is_the_file(self, path: str, summary: Summary) -> bool:
        spellings = list(_spellings(_absolute(path, summary), self.path or "", summary))
        is_literal = (self.path or "").removeprefix("./") in spellings  # as in app/[id]/page.tsx
        return is_literal or any(map(_compiled(self.path or "").match_file, spellings))


def searchable(entry: Entry) -> dict[str, Iterable[str]]:
    """The texts from which an entry's tokens are made, by their kind."""
    summary = entry.summary
    return {
        "command": (each.command for each in entry.commands),
        "path": (_absolute(file.path, summary) for file in entry.files),
        "host": summary.hosts,
        "model": summary.models,
        "repository": _repositories(summary),
    }


@lru_cache
def _compiled(glob: str) -> GitIgnoreSpec:
    anchored = re.sub(r"^(\./|~/)", "/", storable(glob))
    try:
        return GitIgnoreSpec.from_lines([re.sub(r"^[#!]", r"\\\g<0>", anchored)])
    except (ValueError, re.error) as error:
        raise FormatError(f"{glob!r} is not a glob") from error


def _matches_any(texts: Iterable[str], glob: str) -> bool:
    """In any case. A name may hold brackets, as claude-sonnet-4-5[1m] does."""
    wanted = storable(glob).casefold()
    return any(text.casefold() == wanted or fnmatchcase(text.casefold(), wanted) for text in texts)


def _repositories(summary: Summary) -> list[str]:
    """A workspace that is in no repository stands for one."""
    return list(filter(None, (summary.repository or summary.workspace, summary.main_repository)))


def _ends(path: str) -> Iterator[str]:
    yield path
    while path := path.partition("/")[2]:
        yield path


def _absolute(path: str, summary: Summary) -> str:
    return posixpath.join(summary.workspace or "", path)


def _spellings(path: str, glob: str, summary: Summary) -> Iterator[str]:
    """The path from each folder at which a glob may start."""
    if glob.startswith("/"):
        yield path
    elif glob.startswith("~/"):
        yield from _beneath(path, [summary.home])
    elif inside := _beneath(path, [summary.workspace, summary.repository]):
        yield from inside
    elif not glob.startswith("./") or not path.startswith("/"):
        yield from (path, *_beneath(path, [summary.home]))


def _beneath(path: str, folders: Iterable[str | None]) -> list[str]:
    prefixes = (posixpath.join(folder, "") for folder in folders if folder)
    return [path.removeprefix(prefix) for prefix in prefixes if path.startswith(prefix)]
