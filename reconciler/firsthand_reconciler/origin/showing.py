"""The parts of an answer that quote programs: the diff, and what candidates said. Secrets are masked in both."""

import difflib
from dataclasses import replace

from firsthand_reconciler.origin.answer import Answer, Remark
from firsthand_reconciler.origin.history import Version
from firsthand_reconciler.secrets import Secrets


def diff(parent: Version | None, version: Version, secrets: Secrets) -> str:
    """Whole programs are masked first, since a hunk may hold too little of a secret to tell it by."""
    programs = [(parent.code or "") if parent else "", version.code or ""]
    old, new = (code.splitlines() for code in secrets.mask_all(programs))
    name = str(parent.ref) if parent else "/dev/null"
    return "\n".join(difflib.unified_diff(old, new, name, str(version.ref), lineterm="")) + "\n"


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
