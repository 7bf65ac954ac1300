"""A git repository. An agent may have written its settings, so reading it starts no program that they name."""

import io
import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from firsthand_proto.errors import FirsthandError

_INERT = (
    *("--literal-pathspecs", "--no-replace-objects"),
    *("-c", "core.fsmonitor=false", "-c", "protocol.allow=never", "-c", "log.showSignature=false"),
)
_MADE_HERE = re.compile(
    r"^(\w+) (\d+) (?:commit|am|revert|cherry-pick|rebase \((?!start|finish|abort)|merge .*: Merge made)",
    re.MULTILINE,
)
_MOST_LOGGED = 2000
_SLOWEST_COMMIT_SECONDS = 60


class GitError(FirsthandError):
    """git refused, in its own words."""


@dataclass(frozen=True)
class FileVersion:
    """A file as one commit left it."""

    commit: str
    authored: int  # in seconds since the epoch
    committed: int
    path: str
    blob: str


@dataclass(frozen=True)
class Repository:
    """One worktree. Paths are relative to `top`, with forward slashes."""

    top: Path

    @classmethod
    def around(cls, path: Path) -> "Repository | None":
        """The repository of a file or folder, which need not exist. None outside any."""
        whole = path.resolve()
        folder = next(each for each in (whole, *whole.parents) if each.is_dir())
        if not any((each / ".git").exists() for each in (folder, *folder.parents)):
            return None
        return cls(Path(cls(folder).text("rev-parse", "--show-toplevel")))

    def git(self, *arguments: str, given: bytes = b"") -> bytes:
        """What a command that needs no other repository prints. Raises GitError."""
        return self.git_as_user(*_INERT, *arguments, given=given)

    def git_as_user(self, *arguments: str, given: bytes = b"") -> bytes:
        """With the user's settings in force, to fetch and push."""
        done = subprocess.run(["git", *arguments], input=given, cwd=self.top, capture_output=True)
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().removeprefix("fatal: ")
            raise GitError(f"git: {said or f'it exited with {done.returncode}'}")
        return done.stdout

    def text(self, *arguments: str) -> str:
        """As `git`, decoded like a file's name, and without the last newline."""
        return os.fsdecode(self.git(*arguments)).removesuffix("\n")

    def relative(self, path: Path) -> str:
        """The repository's name for a path in it."""
        return path.resolve().relative_to(self.top).as_posix()

    def commit(self, revision: str) -> str | None:
        """The id of the commit that a revision names, if it names one."""
        named = self._object(revision)
        return named and self._object(f"{named}^{{commit}}")

    def made_at(self, commit: str, stated: int) -> int:
        """In seconds. It is the committer's date, unless the commit was made here and given an earlier one."""
        return self._backdated.get(commit, stated)

    def blob(self, name: str) -> bytes | None:
        """By its id, or as COMMIT:PATH. None if that is no file."""
        return self.blobs([name])[name]

    def blobs(self, names: Iterable[str]) -> dict[str, bytes | None]:
        """As `blob`, with one process for all."""
        asked = list(dict.fromkeys(names))
        lines = (name if name.isprintable() else self._object(name) or "" for name in asked)
        answers = io.BytesIO(
            self.git("cat-file", "--batch", given=os.fsencode("".join(f"{each}\n" for each in lines)))
        )
        return {name: _next_blob(answers) for name in asked}

    def history(self, path: str, commit: str = "HEAD", *, since: int = 0) -> list[FileVersion]:
        """The versions of a file up to a commit, through renames. The newest is first."""
        options = ("--follow", "--root", "--raw", "--no-abbrev", "--diff-merges=first-parent", "-z")
        limit = f"--max-age={0 if self._backdated else since}"
        listed = self.text("log", *options, limit, "--format=%H %at %ct", commit, "--", path)
        versions = (version for version in _versions(listed.split("\0")) if version.blob.strip("0"))
        dated = (replace(each, committed=self.made_at(each.commit, each.committed)) for each in versions)
        return [version for version in dated if version.committed >= since]

    @cached_property
    def worktrees(self) -> list[Path]:
        """This one first."""
        entries = self.text("worktree", "list", "--porcelain").split("\n")
        listed = (Path(entry.removeprefix("worktree ")) for entry in entries if entry.startswith("worktree "))
        return list(dict.fromkeys([self.top, *listed]))

    @cached_property
    def is_shallow(self) -> bool:
        """Whether older commits were left out of this clone."""
        return self.text("rev-parse", "--is-shallow-repository") == "true"

    @cached_property
    def roots(self) -> list[str]:
        """The commits without parents, which all clones share."""
        return self.text("rev-list", "--max-parents=0", "--exclude=refs/notes/*", "--all").split()

    @cached_property
    def _backdated(self) -> dict[str, int]:
        """As by `git rebase --committer-date-is-author-date`. Until git packs such a commit, its file has the time."""
        objects = self.top / self.text("rev-parse", "--git-path", "objects")
        entries = self.text(
            "log", "--walk-reflogs", "--all", f"--max-count={_MOST_LOGGED}", "--format=%H %ct %gs"
        )
        times: dict[str, int] = {}
        for commit, stated in _MADE_HERE.findall(entries):
            with suppress(OSError):
                written = int((objects / commit[:2] / commit[2:]).stat().st_mtime)
                times |= {commit: written} if written > int(stated) + _SLOWEST_COMMIT_SECONDS else {}
        return times

    def _object(self, name: str) -> str | None:
        try:
            return self.text("rev-parse", "--verify", "--quiet", "--end-of-options", name)
        except GitError:
            return None


def _next_blob(answers: io.BytesIO) -> bytes | None:
    header = answers.readline()
    if not header.rstrip().rpartition(b" ")[2].isdigit():  # it repeats the name, and says that it is missing
        return None
    _, kind, size = header.split()
    data = answers.read(int(size) + 1)[:-1]
    return data if kind == b"blob" else None


def _versions(fields: Sequence[str]) -> Iterator[FileVersion]:
    """Each commit's header is followed by a line of modes, blobs and status, and then by one or two paths."""
    rest, header = iter(fields), [""] * 3
    for field in rest:
        if not field.lstrip("\n").startswith(":"):
            header = field.split()
            continue
        *_, blob, status = field.split()
        paths = [next(rest) for _ in range(2 if status[0] in "RC" else 1)]
        yield FileVersion(header[0], int(header[1]), int(header[2]), paths[-1], blob)
        if status[0] == "C":
            return  # git would go on with the file that this one was copied from
