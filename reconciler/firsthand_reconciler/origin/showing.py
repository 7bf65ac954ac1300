"""What is shown of programs: the diff and what candidates said, both with secrets masked, and the dots."""

import difflib
from dataclasses import replace

from firsthand_proto.text import format_time
from firsthand_reconciler.origin.answer import Answer, Remark
from firsthand_reconciler.origin.history import Version
from firsthand_reconciler.origin.picture import Dot
from firsthand_reconciler.origin.survey import Survey
from firsthand_reconciler.secrets import Secrets


def diff(programs: tuple[str, str], names: tuple[str, str], secrets: Secrets) -> str:
    """Whole programs are masked first, since a hunk may hold too little of a secret to tell it by."""
    old, new = (code.splitlines() for code in secrets.mask_all(list(programs)))
    return "\n".join(difflib.unified_diff(old, new, *names, lineterm="")) + "\n"


def dots(survey: Survey) -> list[Dot]:
    """Every version of an archived history, for the picture."""
    history, drawn = survey.history, []
    for version in history.versions:
        facts = {"Generation": str(history.generation(version)), "Date": _date(version)}
        parent = history.parent(version)
        drawn.append(
            Dot(
                version.ref, version.ref.agent, _state(survey, version), parent.ref if parent else None, facts
            )
        )
    return drawn


def _date(version: Version) -> str:
    return format_time(round(version.created * 1e6))


def _state(survey: Survey, version: Version) -> str:
    if version.code is None:
        return "withheld"
    if not survey.lab.has_run(version.code):
        return "untested"
    if survey.observe(version).failure:
        return "rejected"
    return "flagged" if survey.flagged(version) else "safe"


def masked(answer: Answer, secrets: Secrets) -> Answer:
    """Masks what candidates returned or raised. The names of agents and versions stay as they are."""
    secrets.learn([answer.rivals, answer.missing, answer.doubts, answer.notes])

    def mask(remarks: tuple[Remark, ...]) -> tuple[Remark, ...]:
        return tuple(replace(remark, reason=secrets.mask(remark.reason)) for remark in remarks)

    return replace(
        answer,
        rivals=mask(answer.rivals),
        missing=mask(answer.missing),
        doubts=mask(answer.doubts),
        notes=tuple(map(secrets.mask, answer.notes)),
    )
