"""The globs of a description, and those that would describe something that was seen."""

import fnmatch
import glob
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from firsthand_proto.environment import MASK
from firsthand_reconciler.checks.environment.trace import Trace, folders_above, is_under
from firsthand_reconciler.description.launching import expand

_ENOUGH_FOR_A_FOLDER = 4
_SHARED_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")


def matches_any(text: str, globs: Iterable[str]) -> bool:
    """For names, keys and commands."""
    return any(fnmatch.fnmatchcase(text, each) for each in globs)


def as_glob(text: str) -> str:
    """A glob for just this text, with any secret in the place of one that was masked."""
    return glob.escape(text).replace(MASK, "*").replace("${", "[$]{")


class Area:
    """Some files and folders, with all that is beneath them."""

    def __init__(self, globs: Iterable[str], trace: Trace) -> None:
        whole = {each for pattern in globs for each in _absolute(pattern, trace)}
        either = "|".join(
            fnmatch.translate(each + beneath) for each in sorted(whole) for beneath in ("", "/*")
        )
        self._pattern = re.compile(either or "(?!)")

    @classmethod
    def of_paths(cls, paths: Iterable[str], trace: Trace) -> "Area":
        """For paths that are no globs."""
        return cls(map(as_glob, paths), trace)

    def __contains__(self, path: str) -> bool:
        return self._pattern.match(path) is not None


def describing_globs(paths: Iterable[str], trace: Trace) -> list[str]:
    """Few globs that cover the paths. A folder stands for many files in it, unless others share it."""
    distinct = sorted(set(paths))
    counts = Counter(folder for path in distinct for folder in folders_above(path))
    full = {folder for folder, count in counts.items() if count >= _ENOUGH_FOR_A_FOLDER}
    own = {folder for folder in full if not _is_shared(folder, trace)}
    chosen = {next((folder for folder in folders_above(path) if folder in own), path) for path in distinct}
    return [path_glob(path, trace) for path in sorted(chosen) if chosen.isdisjoint(folders_above(path))]


def path_glob(path: str, trace: Trace) -> str:
    """As a description would spell the path, so that it holds on another machine too."""
    if trace.is_inside(path):
        return as_glob(trace.shown(path)).replace("~", "[~]", 1)
    home = trace.start.home
    return f"~{as_glob(path.removeprefix(home))}" if home != "/" and is_under(path, home) else as_glob(path)


def _is_shared(folder: str, trace: Trace) -> bool:
    shared = (
        trace.workspace,
        trace.start.home,
        trace.start.variables.get("TMPDIR", "/tmp"),
        *_SHARED_FOLDERS,
    )
    return any(each == folder or is_under(each, folder) for each in shared)


def _absolute(pattern: str, trace: Trace) -> Iterator[str]:
    start = trace.start
    path = expand(pattern, {name: glob.escape(value) for name, value in start.variables.items()})
    if path == "~" or path.startswith("~/"):
        path = glob.escape(start.home.rstrip("/")) + path[1:]
    if start.repository and path.startswith(".git/"):  # which in a linked worktree is elsewhere
        yield glob.escape(start.repository.stores[0]) + path.removeprefix(".git")
    for folder in (trace.workspace, *([start.repository.top] if start.repository else ())):
        whole = posixpath.normpath(posixpath.join(glob.escape(folder), path))
        yield whole
        for link, target in start.links.items():
            if whole == link or is_under(whole, link):
                yield glob.escape(target) + whole[len(link) :]
