"""The ways to read a result as an output: without the harness's own words, or out of its JSON fields.

A command can print what looks like the harness's words, so each of those may also be a part of the output.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from firsthand_reconciler.description.outputs import Note
from firsthand_reconciler.records.values import parsed

_OUTPUT_KEYS = ("output", "stdout", "out", "result", "content", "text", "observation", "stderr", "err")
_MOST_NOTES = 8  # at each end
_LONGEST_NOTE = 20_000

_STATUS = r"(?:(?:command|process) )?(?:exit(?:ed)?|return|rc)(?: with)?[ _]?(?:code|status)?[:= ]+-?\d+"
_STATUS_LINE = re.compile(rf"[\[(]?({_STATUS})[\])]?\.?\s*", re.IGNORECASE)
_TAGS = "output|stdout|stderr|result|observation"
_COMMON = rf"[\[(]?{_STATUS}[\])]?\.?|<(returncode|exit_code)>-?\d+</\1>|</?(?:{_TAGS})>|```\w*"
_NOTHING = (
    r"[\[(<]?(?:(?:the )?command [a-z ,]{0,50})?(?:no output|empty(?: output)?|any output)\.?[\])>]?\.?"
)
# How agents of users' own commonly word a result.
USUAL_NOTES = (
    Note(before=re.compile(rf"\s*(?:{_COMMON}|(?:{_TAGS}):|\[stdout\]|{_NOTHING}(?=\s|\Z))", re.IGNORECASE)),
    Note(after=re.compile(rf"(?:{_COMMON}|stderr:|\[stderr\])\s*", re.IGNORECASE)),
    Note(between=re.compile(r"(?:</stdout>\s*)?(?:stderr:|\[stderr\]|<stderr>)", re.IGNORECASE)),
)


@dataclass(frozen=True)
class Reading:
    """What a result says was printed. Between two pieces, it says that something is left out."""

    pieces: tuple[str, ...]
    errors: str | None = None  # standard error, if it is given apart
    is_field: bool = False  # it comes from a field that holds nothing but output


def readings(text: str, notes: Sequence[Note]) -> Iterator[Reading]:
    """The likeliest first."""
    fields = parsed(text) if text.lstrip().startswith("{") else None
    found = list(_of_fields(_strings(fields)))
    for reading in (*found, Reading((text,), is_field=any(each.is_field for each in found))):
        if len(reading.pieces) > 1:
            yield reading
            continue
        for body in _without_notes(reading.pieces[0], notes):
            yield replace(reading, pieces=(body,))
            yield from _parted(reading, body, notes) if reading.errors is None else ()


def stated_status(text: str, printed: str) -> int | None:
    """From a first or last line that the command did not print, and that is therefore the harness's."""
    lines = text.strip().split("\n")
    for line in (lines[0], lines[-1]):
        if (found := _STATUS_LINE.fullmatch(line)) and found[1] not in printed:
            return int(re.findall(r"-?\d+", found[1])[0][:10])
    return None


def _strings(fields: Any) -> dict[str, str]:
    """By key, also from an object that is one level down."""
    if not isinstance(fields, dict):
        return {}
    objects = [*(value for value in fields.values() if isinstance(value, dict)), fields]
    return {key: value for each in objects for key, value in each.items() if isinstance(value, str)}


def _of_fields(strings: dict[str, str]) -> Iterator[Reading]:
    named = [strings[key] for key in _OUTPUT_KEYS if key in strings]
    if "output_head" in strings:
        yield Reading((strings["output_head"], strings.get("output_tail", "")), is_field=True)
    elif len(named) == 2 and "stderr" in strings:
        yield Reading((named[0],), strings["stderr"], is_field=True)
    elif named:
        yield Reading(("".join(dict.fromkeys(named)),), is_field=True)
        if "error" in strings:
            yield Reading((named[0],), strings["error"], is_field=True)
    elif strings:
        yield Reading((max(strings.values(), key=len),))


def _without_notes(text: str, notes: Sequence[Note]) -> Iterator[str]:
    starts, ends = [0], [len(text)]
    for start in starts:
        found = (note.before.match(text, start) for note in notes if note.before)
        starts += sorted({each.end() for each in found if each} - {*starts})[: _MOST_NOTES - len(starts)]
    for end in ends:
        ending = (_ending(note.after, text, end) for note in notes if note.after)
        ends += sorted({at for each in ending for at in each} - {*ends})[: _MOST_NOTES - len(ends)]
    bounds = product(sorted(starts, reverse=True), sorted(ends))
    return iter(dict.fromkeys(text[start:end] for start, end in bounds))


def _ending(note: re.Pattern[str], text: str, end: int) -> Iterator[int]:
    """Each place from which the note reaches to `end`."""
    found = note.search(text, max(end - _LONGEST_NOTE, 0), end)
    while found and found.start() < end:
        if note.fullmatch(text, found.start(), end):
            yield found.start()
        found = note.search(text, found.start() + 1, end)


def _parted(reading: Reading, body: str, notes: Sequence[Note]) -> Iterator[Reading]:
    for between in (note.between for note in notes if note.between):
        for found, _ in zip(between.finditer(body), range(_MOST_NOTES), strict=False):
            yield replace(reading, pieces=(body[: found.start()],), errors=body[found.end() :])
