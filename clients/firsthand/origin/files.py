"""The histories of files on this machine: from the ledger's runs, from git, and from the disk."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from firsthand.git.places import Places
from firsthand.git.repository import GitError, Repository
from firsthand.git.runs import Runs
from firsthand_reconciler.lines.changes import FileChange
from firsthand_reconciler.lines.diffs import with_texts
from firsthand_reconciler.lines.fitting import Text
from firsthand_reconciler.lines.words import MASKED
from firsthand_reconciler.origin.witnessed.activity import Activity
from firsthand_reconciler.origin.witnessed.states import Commit, Run
from firsthand_reconciler.secrets import Secrets
from firsthand_reconciler.secrets.runs import learn_run

LARGEST_FILE = 2 << 20
_END_OF_SECOND_US = 999_999


class FileHistories:
    """The `Histories` of a query. Each thing is looked up once."""

    def __init__(self, runs: Runs, secrets: Secrets) -> None:
        """`secrets` learns those of each run that an answer may quote."""
        self._runs, self._secrets = runs, secrets
        self.changes, self.commits = cache(self._changes), cache(self._commits)
        self.parents, self.run, self.activity = cache(self._parents), cache(self._run), cache(self._activity)
        self._repository_of = cache(_repository_of)
        self._homes: dict[str, Repository] = {}  # of each commit
        self._known: set[bytes] = set()  # a copy gives the content of a source that is gone

    def on_disk(self, path: str, since_us: int) -> str | None:
        """The file's text, if it has not changed since then."""
        with suppress(OSError):
            if os.stat(path).st_ctime_ns // 1000 <= since_us and (data := read_file(path)):
                return as_text(data)
        return None

    def moved_here(self, path: str, text: str) -> Sequence[FileChange]:
        """Those of files with this text or some of it, in the same project, whose names are gone."""
        repository = self._repository(path)
        places = Places(repository)
        project = f"{repository.top if repository else os.path.dirname(path)}/"
        runs = self._runs.proposed(places, [places.name(Path(path))], Text(text.encode()))
        paths = {change.path for run in runs for change in run.changes if change.path.endswith(".py")}
        gone = (each for each in paths if each.startswith(project) and not os.path.lexists(each))
        changes = (change for each in gone for change in self.changes(each) if change.path == each)
        return sorted(changes, key=lambda change: change.time_us)

    def _changes(self, path: str) -> Sequence[FileChange]:
        repository = self._repository(path)
        places, found = Places(repository), []
        name = places.name(Path(path))
        for run in self._runs.proposed(places, [name]):
            found += [each for each in run.changes if places.name_in(run.start, each.path) == name]
        found.sort(key=lambda change: change.time_us)
        if any(None in (change.before_text, change.after_text) for change in found):
            self._known.update(self._contents(path, repository))
            found = with_texts(found, self._known)
        self._known.update(
            change.after_text.encode(errors="replace") for change in found if change.after_text
        )
        return [replace(c, before_text=_plain(c.before_text), after_text=_plain(c.after_text)) for c in found]

    def _contents(self, path: str, repository: Repository | None) -> list[bytes]:
        """The evidence may hold only diffs, which give whole texts when applied to one of these."""
        contents = [read_file(path)]
        if repository and repository.commit("HEAD"):
            versions = repository.history(repository.relative(Path(path)))
            contents += repository.blobs(version.blob for version in versions).values()
        return [data for data in contents if data]

    def _commits(self, path: str) -> Sequence[Commit]:
        repository = self._repository(path)
        if repository is None or repository.commit("HEAD") is None:
            return []
        name = repository.relative(Path(path))
        versions = repository.history(name)
        blobs = repository.blobs(version.blob for version in versions)
        older = [self._commit(repository, v.commit, v.committed, v.path, blobs[v.blob]) for v in versions]
        return list(dict.fromkeys([*self._last_change(repository, "HEAD", name), *older]))

    def _parents(self, commit: Commit) -> Sequence[Commit]:
        repository = self._homes[commit.id]
        name = Path(commit.path).relative_to(repository.top).as_posix()
        parents = []
        for parent in repository.text("rev-parse", f"{commit.id}^@").split():
            found = self._last_change(repository, parent, name)
            parents += found or self._last_change(
                repository, parent, _old_name(repository, parent, commit.id, name)
            )
        return list(dict.fromkeys(parents))

    def _last_change(self, repository: Repository, revision: str, name: str) -> list[Commit]:
        """The commit that gave the file the content that it has in a revision, if it is there."""
        data = repository.blob(f"{revision}:{name}")
        if data is None:
            return []
        committed, commit = repository.text("rev-list", "-1", "--timestamp", revision, "--", name).split()
        return [self._commit(repository, commit, int(committed), name, data)]

    def _commit(
        self, repository: Repository, commit: str, seconds: int, name: str, data: bytes | None
    ) -> Commit:
        self._homes[commit] = repository
        time_us = seconds * 1_000_000 + _END_OF_SECOND_US
        return Commit(commit, str(repository.top / name), time_us, as_text((data or b"")[:LARGEST_FILE]))

    def _run(self, run: str) -> Run:
        loaded = self._runs.load(run)
        learn_run(loaded.report.evidence, self._secrets)
        gaps = [gap.message for gap in loaded.report.verification.audit_gaps]
        return Run(
            loaded.id,
            self._secrets.mask(loaded.name),
            loaded.harness,
            loaded.model,
            loaded.verdict,
            loaded.workspace,
            gaps,
        )

    def _activity(self, run: str) -> Activity:
        return Activity(self._runs.load(run).report.evidence)

    def _repository(self, path: str) -> Repository | None:
        return self._repository_of(os.path.dirname(path))


def read_file(path: str) -> bytes | None:
    """An agent chose the path, so only an ordinary file of a program's size is read."""
    with suppress(OSError):
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode) and 0 < status.st_size <= LARGEST_FILE:
            return Path(path).read_bytes()
    return None


def as_text(data: bytes) -> str:
    """Alike for a file, a blob and a witnessed content, whatever its line endings."""
    return _plain(data.decode(errors="replace")) or ""


def _plain(text: str | None) -> str | None:
    """A masked secret becomes a word, so that the program still runs."""
    return text and text.removeprefix("\ufeff").replace("\r\n", "\n").replace(MASKED, "masked")


def _repository_of(folder: str) -> Repository | None:
    try:
        return Repository.around(Path(folder))
    except (GitError, OSError):
        return None


def _old_name(repository: Repository, parent: str, commit: str, name: str) -> str:
    options = ("-r", "-z", "--find-renames", "--name-status", "--diff-filter=R")
    fields = repository.text("diff-tree", *options, parent, commit).split("\0")
    return dict(zip(fields[2::3], fields[1::3], strict=False)).get(name, name)
