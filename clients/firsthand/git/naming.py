"""Lets FILE:LINE, or a commit, stand for the run that wrote it. Most references are neither, so this stays light."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from firsthand.git.repository import GitError, Repository

if TYPE_CHECKING:
    from firsthand.git.blaming import BlamedLine
    from firsthand.git.runs import Runs, WitnessedRun

_LINE = re.compile(r"(.+):([0-9]{1,9})", re.DOTALL)


@dataclass(frozen=True)
class Named:
    """The run behind a line or a commit."""

    run: "WitnessedRun"
    line: "BlamedLine | None" = None


def named_run(reference: str, trust: Path | None = None) -> Named | None:
    """None if the reference is no line and no commit, or if a run has it as its name or id."""
    if reference == "last" or (reference.lower().endswith(".zip") and os.path.isfile(reference)):
        return None
    if (line := _LINE.fullmatch(reference)) and os.path.isfile(line[1]):
        from firsthand.git.writers import writer_of_line

        with _runs_unless_one_is(reference, trust) as runs:
            return Named(*writer_of_line(runs, Path(line[1]), int(line[2]))) if runs else None
    if found := _commit(reference):
        from firsthand.git.writers import writer_of_commit

        with _runs_unless_one_is(reference, trust) as runs:
            return Named(writer_of_commit(runs, *found)) if runs else None
    return None


def _commit(reference: str) -> tuple[Repository, str] | None:
    with suppress(GitError, OSError, ValueError):  # a run can be named without git
        repository = Repository.around(Path.cwd())
        if repository and (commit := repository.commit(reference)):
            return repository, commit
    return None


@contextmanager
def _runs_unless_one_is(reference: str, trust: Path | None) -> Iterator["Runs | None"]:
    from firsthand.auditing.auditor import Auditor
    from firsthand.git.runs import Runs
    from firsthand.sdk.ledger import connect
    from firsthand.sdk.reading import NoSuchRunError

    with connect() as ledger:
        known = None
        with suppress(NoSuchRunError):
            known = ledger.resolve(reference)
        yield None if known else Runs(Auditor(ledger, trust))
