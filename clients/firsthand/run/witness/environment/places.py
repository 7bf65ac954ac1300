"""Where a run's own files are: its record, its state and its output."""

import contextlib
import fnmatch
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from firsthand.run.witness.environment.outside import is_file_path
from firsthand_reconciler.description.caches import CACHES
from firsthand_reconciler.description.harness import Description

_DATABASE_PARTS = re.compile(r"-(wal|shm|journal)$")


class RecordPaths:
    """Tells the files of the run's record."""

    def __init__(self, patterns: Sequence[Path | str], workspace: str) -> None:
        # A record "somewhere in the workspace" must not excuse every change there.
        real = [path for path in map(os.path.realpath, patterns) if not Path(workspace).is_relative_to(path)]
        self._folders = tuple(f"{path}/" for path in real)
        self._globs = [re.compile(fnmatch.translate(path.replace("**/", "*"))) for path in real]

    def __contains__(self, path: str) -> bool:
        path = _DATABASE_PARTS.sub("", path)
        return f"{path}/".startswith(self._folders) or any(glob.match(path) for glob in self._globs)


def path_variables(description: Description, environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that say where state and caches are. Only paths are kept, so no secret is."""
    named = re.findall(r"\$\{(\w+)", " ".join([*CACHES, *(state.path for state in description.state)]))
    values = {name: environ.get(name, "") for name in ("TMPDIR", *named)}
    return {name: os.path.realpath(value) for name, value in values.items() if value.startswith("/")}


def links_in_home(home: str) -> dict[str, str]:
    """The hidden folders that are links, as on a machine that keeps ~/.cache on another disk."""
    with contextlib.suppress(OSError), os.scandir(home) as entries:
        links = [entry for entry in entries if entry.name.startswith(".") and entry.is_symlink()]
        return {entry.path: os.path.realpath(entry) for entry in links if entry.is_dir()}
    return {}


def redirected_outputs() -> Iterator[str]:
    """The files that the user's shell gave Firsthand as standard output and error, which the harness inherits."""
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            if is_file_path(path := os.readlink(f"/proc/self/fd/{descriptor}")):
                yield path
