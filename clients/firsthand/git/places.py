"""Which file of this repository a run's path is, wherever that run's clone or worktree was."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath

from firsthand.git.repository import Repository
from firsthand_proto.environment import Start
from firsthand_reconciler.index import line_tokens
from firsthand_reconciler.lines.fitting import Text


class Places:
    """A file's name is relative to the repository. Outside any, it is relative to the root folder."""

    def __init__(self, repository: Repository | None) -> None:
        self._repository = repository
        self.top = repository.top if repository else Path("/")
        self._is_clone: dict[tuple[str, ...], bool] = {}

    def name(self, path: Path) -> str:
        """Of a path on this machine."""
        return path.resolve().relative_to(self.top).as_posix()

    def name_in(self, start: Start, path: str) -> str | None:
        """Of a path of the run that had this start. None if it is in another repository, or may be."""
        theirs, whole = start.repository, PurePosixPath(path)
        here = max((top for top in self._tops if whole.is_relative_to(top)), default=None, key=_depth)
        if self._repository and theirs and theirs.commits and not (here and _is_below(here, theirs.top)):
            # The folder proves nothing then, since another repository may have taken its place.
            is_ours = self._has_any(self._repository, theirs.commits) and whole.is_relative_to(theirs.top)
            return whole.relative_to(theirs.top).as_posix() if is_ours else None
        return whole.relative_to(here).as_posix() if here else None

    def is_another_clone(self, start: Start) -> bool:
        """Whether the run worked in one that is still on this machine, and that shares no stash with this."""
        theirs = start.repository
        if self._repository is None or theirs is None or not os.path.isdir(theirs.stores[0]):
            return False
        is_around = any(top.is_relative_to(theirs.top) for top in self._tops)
        return not is_around and not any(Path(theirs.stores[0]).is_relative_to(top) for top in self._tops)

    def tokens(self, names: Sequence[str], text: Text | None) -> list[int]:
        """With which to ask the index for a file."""
        paths = [str(top / name) for top in self._tops for name in names]
        tokens = line_tokens.name_tokens(paths, names, self._scopes)
        folders = {str(folder) for name in names for folder in (self.top / name).parents}
        return tokens + (line_tokens.text_tokens(text, [*self._scopes, *folders]) if text else [])

    @cached_property
    def _tops(self) -> list[Path]:
        return self._repository.worktrees if self._repository else [self.top]

    @cached_property
    def _scopes(self) -> list[str]:
        if self._repository is None:
            return []
        if self._repository.is_shallow:
            return [line_tokens.ANY_REPOSITORY]
        return [*self._repository.roots, line_tokens.UNKNOWN_REPOSITORY]

    def _has_any(self, repository: Repository, commits: Sequence[str]) -> bool:
        key = tuple(commits)
        if key not in self._is_clone:
            self._is_clone[key] = any(
                each.isalnum() and repository.commit(each) for each in reversed(commits)
            )
        return self._is_clone[key]


def _depth(path: Path) -> int:
    return len(path.parts)


def _is_below(path: Path, folder: str) -> bool:
    return Path(folder) in path.parents
