"""The event that says what was launched. Unlike the manifest it can be erased, so it may hold a prompt."""

import os
from collections.abc import Mapping, Sequence

from firsthand.run.launch.plan import Plan
from firsthand_reconciler.secrets import Redactor

_SHORT_KEY_OPTION = "-k"  # how some harnesses take a provider's key


def launch_event(plan: Plan, version: str | None) -> dict[str, object]:
    place = plan.record
    return {
        "v": 1,
        "argv": masked(plan.typed, plan.environ),
        "cwd": str(plan.cwd),
        "harness": plan.harness,
        "version": version,
        "record": place and {"root": os.path.realpath(place.root), "patterns": place.patterns},
    }


def masked(argv: Sequence[str], environ: Mapping[str, str]) -> list[str]:
    """The command line without its secrets. No check compares it, so a prompt in it is masked too."""
    redactor = Redactor(environ)
    words = zip(["", *argv], redactor.arguments(argv), strict=False)
    return ["[secret]" if before == _SHORT_KEY_OPTION else redactor.text(word) for before, word in words]
