"""Answers one origin query, about a file or about a version in the archives and runs that the user named."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from firsthand.auditing.auditor import Auditor
from firsthand.git.runs import Runs
from firsthand.origin.execution.lab import Progress, SandboxLab
from firsthand.origin.execution.runner import Setup
from firsthand.origin.files import LARGEST_FILE, FileHistories, as_text, read_file
from firsthand.origin.reading import read_runs
from firsthand.sdk.ledger import connect
from firsthand_proto.errors import FirsthandError, VerificationError
from firsthand_proto.text import now_us
from firsthand_reconciler.origin import picture, showing
from firsthand_reconciler.origin.answer import Answer
from firsthand_reconciler.origin.archives import locate, read_archives
from firsthand_reconciler.origin.inquiry import investigate
from firsthand_reconciler.origin.query import Options
from firsthand_reconciler.origin.survey import Survey
from firsthand_reconciler.origin.witnessed.tracing import FileTrace
from firsthand_reconciler.secrets import Secrets


@dataclass(frozen=True)
class Sources:
    """Where the history is read from. `search` adds the ledger's other runs that belong to it."""

    archives: Sequence[str]
    runs: Sequence[str]
    trust: Path | None = None
    search: bool = True

    @property
    def paths(self) -> list[Path | str | None]:
        """All that may be a file or a folder."""
        return [*(locate(argument)[1] for argument in self.archives), *self.runs, self.trust]


@dataclass(frozen=True)
class Reply:
    """An answer, with a way to list the versions that it rests on."""

    answer: Answer
    function: str
    dots: Callable[[], Sequence[picture.Dot]]

    def page(self) -> str:
        """The answer as HTML, with a picture of the lineage."""
        return picture.render(self.answer, self.function, self.dots())


def ask(
    target: str, sources: Sources, setup: Setup, options: Options, progress: Progress, *, with_secrets: bool
) -> Reply:
    """Traces `target`. Unless `with_secrets`, secrets are masked in the answer and in any error."""
    secrets = Secrets(os.environ, shown=with_secrets)
    secrets.learn(setup.probe)
    try:
        archived = read_archives(sources.archives)
        evidence = replace(read_runs(sources.runs, sources.trust, search=sources.search), archived=archived)
        with SandboxLab(setup, progress) as lab:
            answer, history = investigate(evidence, target, lab, replace(options, secrets=secrets))
    except FirsthandError as error:
        error.args = (secrets.mask(str(error)),)
        raise
    return Reply(answer, setup.function, partial(showing.dots, Survey(history, lab)))


def ask_about_file(
    file: Path, trust: Path | None, setup: Setup, progress: Progress, *, with_secrets: bool
) -> Reply:
    """Traces a file's present content through the ledger's runs. Secrets are masked as by `ask`."""
    secrets = Secrets(os.environ, shown=with_secrets)
    text = as_text(read_file(str(file)) or b"")
    if not text:
        raise FirsthandError(f"{file} is empty, cannot be read, or is larger than {LARGEST_FILE >> 20} MiB.")
    secrets.learn([setup.probe, text])
    try:
        with connect() as ledger, SandboxLab(setup) as lab:
            runs = Runs(Auditor(ledger, trust), progress)
            histories = FileHistories(runs, secrets)
            trace = FileTrace(histories, lab, secrets, _shown)
            answer = trace.answer(str(file.resolve()), text, now_us())
    except FirsthandError as error:
        error.args = (secrets.mask(str(error)),)
        raise
    if runs.tampered:
        run = runs.tampered[0]
        raise VerificationError(
            f"Run {run[:12]} changed this code, and was tampered with. See `firsthand verify {run[:12]}`."
        )
    return Reply(replace(answer, notes=tuple(runs.remarks)), setup.function, trace.dots)


def _shown(path: str) -> str:
    """Relative to the working folder, if it is in there or beside it."""
    relative = os.path.relpath(path)
    return path if relative.startswith("../../") else relative
