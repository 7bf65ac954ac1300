"""Undoes what a harness did to the shell's start-up files, which could take later runs around the shims.

Those that exist are read-only. But a mount can keep neither a missing file from being made nor a link from being
replaced, and a placeholder would change the user's other shells.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from firsthand.run.sandbox import places

_MOST_LINKS = 40  # as Linux has it


class _Entry(NamedTuple):
    """What a folder holds under one name."""

    exists: bool
    link: str | None

    @classmethod
    def at(cls, path: Path) -> "_Entry":
        return cls(os.path.lexists(path), os.readlink(path) if os.path.islink(path) else None)


class StartUpFiles:
    """Make it before the harness starts."""

    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace.resolve()
        self._before = {
            name: {path: _Entry.at(path) for path in _unguarded(name)} for name in places.start_up_names()
        }

    def restore(self, touched: Collection[str], keep_in: Callable[[], Path]) -> Iterator[str]:
        """Yields a remark on each change. Only what the harness is known to have `touched` is undone.

        The user may have made the change meanwhile, and the harness's work in its workspace is what was asked for.
        """
        for name, entries in self._before.items():
            for path, before in entries.items():
                if _Entry.at(path) == before:
                    continue
                is_for_a_shell = name in places.shell_start_up_names()
                is_work = path.is_relative_to(self._workspace)
                if is_for_a_shell and not is_work and _is_among(path, touched):
                    yield _undo(path, before, keep_in)
                else:
                    yield f"{path} was made or replaced during the run. It acts outside the sandbox, so look at it"


def _unguarded(name: Path) -> Iterator[Path]:
    """Each link on the way to a start-up file, and the file itself if it is missing."""
    for _ in range(_MOST_LINKS):
        link = next((path for path in (*reversed(name.parents), name) if os.path.islink(path)), None)
        if link is None:
            break
        yield link
        name = Path(os.path.normpath(link.parent / os.readlink(link) / name.relative_to(link)))
    if not os.path.lexists(name):
        yield name


def _is_among(path: Path, touched: Collection[str]) -> bool:
    """It may also be a folder with such a file, or have come with a folder or link that was put above it."""
    inside = f"{path}/"
    around = map(str, (path, *path.parents))
    return any(each in touched for each in around) or any(each.startswith(inside) for each in touched)


def _undo(path: Path, before: _Entry, keep_in: Callable[[], Path]) -> str:
    done = []
    try:
        if os.path.lexists(path):
            kept = shutil.move(path, Path(tempfile.mkdtemp(dir=keep_in()), path.name))
            done.append(f"its version was moved to {kept}")
        if before.link is not None:
            path.symlink_to(before.link)
            done.append("your link is back")
    except OSError as error:
        return f"the agent changed {path}, and that could not be undone ({error.strerror}). Look at it"
    return (
        f"the agent changed {path}, which your shell would run outside the sandbox, so {' and '.join(done)}"
    )
