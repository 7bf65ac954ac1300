"""Masks the secrets in a file's lines, and keeps each line in its place."""

import re
from collections.abc import Iterable, Mapping, Sequence

from firsthand.git.runs import WitnessedRun
from firsthand_reconciler.secrets import Secrets
from firsthand_reconciler.secrets.found import Found
from firsthand_reconciler.secrets.runs import learn_run

_WITHIN_A_LINE = re.compile(r"[^\n]+")


def secrets_in(
    runs: Iterable[WitnessedRun | None], environ: Mapping[str, str], *, shown: bool = False
) -> Secrets:
    """What masks the secrets of these runs, and those of `environ`."""
    secrets = Secrets(environ, shown=shown)
    for run in filter(None, dict.fromkeys(runs)):
        learn_run(run.report.evidence, secrets)
    return secrets


def masked_lines(lines: Sequence[str], secrets: Secrets) -> list[str]:
    """They are searched as one text, since a key may span many."""
    text = "\n".join(lines)
    pieces = [
        Found(piece.start(), piece.end(), what)
        for start, end, what in secrets.find(text)
        for piece in _WITHIN_A_LINE.finditer(text, start, end)
    ]
    return secrets.mask_at(text, pieces).split("\n")
