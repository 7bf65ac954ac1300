"""Answers one origin query, from the files and runs that the user named."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from firsthand.origin.execution.lab import Progress, SandboxLab
from firsthand.origin.execution.runner import Setup
from firsthand.origin.reading import read_runs
from firsthand_proto.errors import FirsthandError
from firsthand_reconciler.origin import picture
from firsthand_reconciler.origin.answer import Answer
from firsthand_reconciler.origin.archives import locate, read_archives
from firsthand_reconciler.origin.inquiry import investigate
from firsthand_reconciler.origin.query import Options
from firsthand_reconciler.origin.survey import Survey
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
    """An answer, with the survey of the history that it rests on."""

    answer: Answer
    survey: Survey

    def page(self) -> str:
        """The answer as HTML, with a picture of the lineage."""
        return picture.render(self.answer, self.survey)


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
    return Reply(answer, Survey(history, lab))
