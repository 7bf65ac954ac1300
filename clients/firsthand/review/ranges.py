"""A range of commits, as a pull request shows it: from where HEAD left BASE."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from firsthand.git.files import has_lines
from firsthand.git.repository import GitError, Repository
from firsthand_proto.errors import FirsthandError
from firsthand_reconciler.lines.alignment import differences
from firsthand_reconciler.lines.fitting import Text
from firsthand_reconciler.review.statement import FileChange, Hunk, Version

_SUBMODULE = "160000"
_LFS_POINTER = re.compile(rb"version \S+\noid sha256:([0-9a-f]{64})\nsize \d+\n")
_DEEPEN = "This clone is shallow; `git fetch --unshallow` gets the rest."


@dataclass(frozen=True)
class Range:
    """`base` is the commit that both sides have in common."""

    repository: Repository
    base: str
    head: str
    folder: str  # where the user is, from the repository's top

    @classmethod
    def named(cls, text: str, folder: Path) -> "Range":
        """From BASE..HEAD, BASE...HEAD or BASE. A side that is left out is HEAD."""
        repository = Repository.around(folder)
        if repository is None:
            raise FirsthandError(f"{folder} is in no git repository")
        first, second, *_ = (*re.split(r"\.\.\.?", text, maxsplit=1), "")
        base, head = (_commit(repository, name or "HEAD") for name in (first, second))
        try:
            common = repository.text("merge-base", base, head)
        except GitError as error:
            advice = f" {_DEEPEN}" if repository.is_shallow else ""
            raise FirsthandError(f"the two sides of {text} have no commit in common.{advice}") from error
        return cls(repository, common, head, repository.relative(folder))

    @cached_property
    def tree(self) -> str:
        """The id of the head's."""
        return self.repository.text("rev-parse", f"{self.head}^{{tree}}")

    def logged(self, placeholder: str) -> list[str]:
        """One of git's placeholders, such as %H, for each commit in the range."""
        span = f"{self.base}..{self.head}"
        return self.repository.text("rev-list", "--no-commit-header", f"--format={placeholder}", span).split()

    def follows(self, commit: str) -> bool:
        """Whether the commit is the base or comes before it."""
        with suppress(GitError):
            self.repository.git("merge-base", "--is-ancestor", commit, self.base)
            return True
        return False

    @cached_property
    def changes(self) -> list[FileChange]:
        """With their hunks, and no runs yet."""
        return [self._change(before, after) for before, after in self._versions]

    @cached_property
    def sha256s(self) -> dict[str, str]:
        """Of each changed file's new content, by git's id."""
        blobs = {after.blob for _, after in self._versions} & self._contents.keys()
        return {blob: sha256(self._contents[blob]).hexdigest() for blob in blobs}

    @cached_property
    def _versions(self) -> list[tuple[Version, Version]]:
        return list(differing(self.repository, self.base, self.head, "--find-renames"))

    @cached_property
    def _contents(self) -> dict[str, bytes]:
        blobs = [each.blob for pair in self._versions for each in pair if each.mode not in ("", _SUBMODULE)]
        contents = {blob: data for blob, data in self.repository.blobs(blobs).items() if data is not None}
        if missing := set(blobs) - contents.keys():
            raise FirsthandError(f"this clone lacks the file {min(missing)}; clone it without --filter")
        return contents

    def _change(self, before: Version, after: Version) -> FileChange:
        """The lines are compared as `blame` compares them, so no setting or attribute of git's can hide one."""
        old, new = (self._contents.get(each.blob, b"") for each in (before, after))
        if after.mode == _SUBMODULE or not has_lines(new):
            return FileChange(before, after, is_binary=True)
        holes = differences(Text(old).lines if has_lines(old) else [], Text(new).lines)
        hunks = (Hunk(lost.start + 1, len(lost), got.start + 1, len(got)) for lost, got in holes)
        return FileChange(before, after, tuple(hunks))


class Snapshot:
    """A tree's files, with those of the submodules that are checked out."""

    def __init__(self, repository: Repository, tree: str) -> None:
        self._repository, self._tree = repository, tree
        self.files: Mapping[str, tuple[str, str]] = dict(_files(repository, tree))
        self._forms: dict[str, set[str]] = {}

    def checked_out(self, path: str) -> Collection[str]:
        """The SHA-256 of its content, and of what git's line endings or LFS would make of that."""
        if path not in self._forms:
            data = self._owner(path).blob(self.files[path][1])
            self._forms[path] = set() if data is None else set(self._digests(path, data))
        return self._forms[path]

    def differing_from(self, tree: str) -> Collection[str]:
        """The paths that are otherwise in another tree; none if the repository lacks that tree."""
        if re.fullmatch(r"[0-9a-f]+", tree):
            with suppress(GitError):
                return [after.path for _, after in differing(self._repository, tree, self._tree)]
        return ()

    def _owner(self, path: str) -> Repository:
        above = (self._repository.top / folder for folder in Path(path).parents)
        return next((Repository(folder) for folder in above if (folder / ".git").exists()), self._repository)

    def _digests(self, path: str, data: bytes) -> Iterator[str]:
        yield sha256(data).hexdigest()
        if pointer := _LFS_POINTER.fullmatch(data):
            yield pointer[1].decode()
        elif b"\r" not in data and b"\0" not in data and self._converts_line_ends(path):
            yield sha256(data.replace(b"\n", b"\r\n")).hexdigest()

    def _converts_line_ends(self, path: str) -> bool:
        text, eol = self._repository.text("check-attr", "-z", "text", "eol", "--", path).split("\0")[2::3]
        if text != "unspecified" or eol != "unspecified":
            return text != "unset"
        return self._repository.text("config", "--default=false", "core.autocrlf") in ("true", "input")


def differing(repository: Repository, old: str, new: str, *options: str) -> Iterator[tuple[Version, Version]]:
    """Both versions of each file that differs between two commits or trees."""
    listed = repository.text(
        "diff-tree", "-r", "-z", "--no-abbrev", "--ignore-submodules=none", *options, old, new
    )
    fields = iter(listed.split("\0")[:-1])
    for details in fields:
        old_mode, new_mode, old_blob, new_blob, status = details.removeprefix(":").split()
        path = next(fields)
        renamed = next(fields) if status.startswith("R") else path
        yield _version(path, old_mode, old_blob), _version(renamed, new_mode, new_blob)


def _version(path: str, mode: str, blob: str) -> Version:
    return Version(path, mode, blob) if mode.strip("0") else Version(path)


def _files(repository: Repository, tree: str) -> Iterator[tuple[str, tuple[str, str]]]:
    for entry in repository.text("ls-tree", "-r", "-z", tree).split("\0")[:-1]:
        details, _, path = entry.partition("\t")
        mode, _, blob = details.split()
        if mode != _SUBMODULE:
            yield path, (mode, blob)
        elif os.path.lexists(repository.top / path / ".git"):
            inner = _files(Repository(repository.top / path), blob)
            yield from ((f"{path}/{name}", file) for name, file in inner)


def _commit(repository: Repository, name: str) -> str:
    if commit := repository.commit(name):
        return commit
    advice = _DEEPEN if repository.is_shallow else "Give a range such as origin/main..HEAD."
    raise FirsthandError(f"{name} is no commit in this repository. {advice}")
