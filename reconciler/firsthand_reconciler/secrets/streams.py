"""A model's reply comes in chunks of a few characters, so a secret in it is whole only once they are joined."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from firsthand_reconciler.secrets.found import Found
from firsthand_reconciler.secrets.masking import Secrets

_CHUNK = re.compile(
    r'"(text|content|delta|partial_json|arguments|input|thinking|reasoning|reasoning_content|refusal)"'
    r':\s*"((?:[^"\\]++|\\.)++)"'
)


def joined_chunks(stream: str) -> list[str]:
    """For each field that carries chunks, all of them end to end, still escaped as JSON."""
    return ["".join(chunk[2] for chunk in chunks) for chunks in _by_field(stream)]


def find_in_chunks(stream: str, secrets: Secrets) -> Iterator[Found]:
    """The place in the stream of each piece of a secret."""
    for chunks in _by_field(stream):
        starts = [0, *accumulate(len(chunk[2]) for chunk in chunks)]
        for start, end, what in secrets.find("".join(chunk[2] for chunk in chunks)):
            for index in range(bisect_right(starts, start) - 1, bisect_right(starts, end - 1)):
                shift = chunks[index].start(2) - starts[index]
                yield Found(shift + max(start, starts[index]), shift + min(end, starts[index + 1]), what)


def _by_field(stream: str) -> list[list[re.Match[str]]]:
    chunks = defaultdict(list)
    for chunk in _CHUNK.finditer(stream):
        chunks[chunk[1]].append(chunk)
    return list(chunks.values())
