"""A git repository. An agent may have written its settings, so reading it starts no program that they name."""

import io
import os
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from firsthand_proto.errors import FirsthandError

_INERT = (
    *("--literal-pathspecs", "--no-replace-objects"),
    *("-c", "core.fsmonitor=false", "-c", "protocol.allow=never", "-c", "log.showSignature=false"),
)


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
        try:
            named = self.text("rev-parse", "--verify", "--quiet", "--end-of-options", revision)
            return self.text("rev-parse", "--verify", "--quiet", f"{named}^{{commit}}")
        except GitError:
            return None

    def blob(self, name: str) -> bytes | None:
        """By its id, or as COMMIT:PATH. None if that is no file."""
        return self.blobs([name])[name]

    def blobs(self, names: Iterable[str]) -> dict[str, bytes | None]:
        """As `blob`, with one process for all."""
        asked = list(dict.fromkeys(names))
        given = b"".join(os.fsencode(name) + b"\0" for name in asked)
        answers = io.BytesIO(self.git("cat-file", "--batch", "-z", given=given))
        return {name: _next_blob(answers, name) for name in asked}

    def history(
        self, path: str, commit: str = "HEAD", *, since: int = 0, most: int = -1
    ) -> list[FileVersion]:
        """The versions of a file up to a commit, through renames. The newest is first."""
        options = ("--follow", "--root", "--raw", "--no-abbrev", "--diff-merges=first-parent", "-z")
        limits = (f"--max-age={since}", f"--max-count={most}")
        listed = self.text("log", *options, *limits, "--format=%H %at %ct", commit, "--", path)
        return [version for version in _versions(listed.split("\0")) if version.blob.strip("0")]

    @cached_property
    def worktrees(self) -> list[Path]:
        """This one first."""
        entries = self.text("worktree", "list", "--porcelain", "-z").split("\0")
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


def _next_blob(answers: io.BytesIO, name: str) -> bytes | None:
    header = answers.readline()
    if not header.rstrip().rpartition(b" ")[2].isdigit():  # it repeats the name, and says that it is missing
        for _ in range(name.count("\n")):
            answers.readline()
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
