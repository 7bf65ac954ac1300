"""Tells from a command line which harness it starts."""

import os
import re
import shutil
from collections.abc import Sequence

from firsthand.run.launch.command import program_position
from firsthand_reconciler.harnesses.naming import harness_named

_VERSION_OR_EXTENSION = re.compile(r"(?<=\w)(\[.*\])?(@[^/]*|[=<>~]=.*|\.exe)?$")


def recognise(argv: Sequence[str], search_path: str | None) -> tuple[str, int] | None:
    """The harness's name, and where its own arguments start."""
    position = program_position(argv)
    if position is None:
        return None
    word = argv[position]
    linked_to = os.path.realpath(shutil.which(word, path=search_path) or word)
    name = harness_named([_VERSION_OR_EXTENSION.sub("", word, count=1), linked_to])
    return (name, position + 1) if name else None
