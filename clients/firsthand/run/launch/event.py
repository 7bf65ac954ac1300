"""The event that says what was launched. Unlike the manifest it can be erased, so it may hold a prompt."""

import os
import re
from collections.abc import Mapping, Sequence

from firsthand.run.launch.plan import Plan
from firsthand.run.witness.environment.secrets import Secrets

_SECRET_OPTION = re.compile(r"([\w.-]*(?:key|token|secret|password)|-k)(?:=(.*))?", re.IGNORECASE | re.DOTALL)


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
    secrets, words, is_value = Secrets(environ), [], False
    for word in argv:
        option = _SECRET_OPTION.fullmatch(word)
        if is_value:
            words.append("[secret]")
        else:
            words.append(f"{option[1]}=[secret]" if option and option[2] else secrets.mask(word))
        is_value = bool(option and option[2] is None and word.startswith("-"))
    return words
