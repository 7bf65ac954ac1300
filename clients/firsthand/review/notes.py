"""The git notes that hold statements, one to a line.

A note hangs on the commit that was attested, but all notes are read, since a squash leaves that commit behind.
"""

from collections.abc import Iterator
from contextlib import suppress

from firsthand.git.repository import GitError, Repository
from firsthand_proto.errors import FirsthandError

REF = "refs/notes/firsthand"
LARGEST_NOTE = 64 << 20

_INCOMING = "refs/firsthand/incoming"
_BYTES_AT_A_TIME = 16 << 20
_RACES_TO_PUSH = 5
_AS_FIRSTHAND = ("-c", "user.name=Firsthand", "-c", "user.email=firsthand@localhost")
_ONLY_THIS_REF = ("--quiet", "--no-recurse-submodules")


class GitNotes:
    """Those of one repository."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository

    def lines(self) -> Iterator[tuple[str, bytes]]:
        """Each line of each note, with the id that the note hangs on. An oversized note is one empty line."""
        batch: list[tuple[str, str]] = []
        waiting = 0
        for target, blob, size in self._listed():
            if size > LARGEST_NOTE:
                yield target, b""
                continue
            batch.append((target, blob))
            waiting += size
            if waiting > _BYTES_AT_A_TIME:
                yield from self._read(batch)
                batch, waiting = [], 0
        yield from self._read(batch)

    def lines_on(self, commit: str) -> list[bytes]:
        """Those of one note."""
        its = [(target, blob) for target, blob, _ in self._listed() if target == commit]
        return [line for _, line in self._read(its)]

    def write(self, commit: str, lines: list[bytes]) -> None:
        """Replaces the commit's note."""
        note = b"\n".join(lines) + b"\n"
        if len(note) > LARGEST_NOTE:
            raise FirsthandError(f"a note has at most {LARGEST_NOTE >> 20} MiB; attest a shorter range")
        self._repository.git(
            *_AS_FIRSTHAND, "notes", "--ref", REF, "add", "-f", "-F", "-", commit, given=note
        )

    def usual_remote(self) -> str | None:
        """origin, or else the only one."""
        remotes = self._repository.text("remote").splitlines()
        if "origin" in remotes:
            return "origin"
        return remotes[0] if len(remotes) == 1 else None

    def fetch(self, remote: str) -> None:
        """Adds the remote's statements to those that are here."""
        git = self._repository.git_as_user
        if not git("ls-remote", "--", remote, REF):
            return
        git(
            "fetch",
            *_ONLY_THIS_REF,
            "--no-tags",
            "--no-write-fetch-head",
            "--",
            remote,
            f"+{REF}:{_INCOMING}",
        )
        merge = ("notes", "--ref", REF, "merge", "--quiet", "--strategy=cat_sort_uniq", _INCOMING)
        self._repository.git(*_AS_FIRSTHAND, *merge)

    def push(self, remote: str) -> None:
        """Never drops another author's statements, also if they arrive meanwhile."""
        push = ("push", *_ONLY_THIS_REF, "--no-follow-tags", "--", remote, f"{REF}:{REF}")
        for _ in range(_RACES_TO_PUSH - 1):
            self.fetch(remote)
            with suppress(GitError):
                self._repository.git_as_user(*push)
                return
        self.fetch(remote)
        self._repository.git_as_user(*push)

    def _listed(self) -> Iterator[tuple[str, str, int]]:
        if self._repository.commit(REF) is None:
            return
        for entry in self._repository.text("ls-tree", "-r", "-l", "-z", REF).split("\0")[:-1]:
            details, _, path = entry.partition("\t")
            _, kind, blob, size = details.split()
            if kind == "blob":
                yield path.replace("/", ""), blob, int(size)

    def _read(self, notes: list[tuple[str, str]]) -> Iterator[tuple[str, bytes]]:
        contents = self._repository.blobs(blob for _, blob in notes)
        for target, blob in notes:
            yield from ((target, line) for line in (contents[blob] or b"").splitlines() if line.strip())
