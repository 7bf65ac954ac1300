"""Applies the part of a patch that is about one file. It reads unified diffs and `*** Begin Patch` alike."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_SECTION = re.compile(
    r"^(?:(?:\*\*\* (?P<verb>Add|Update|Delete) File: |--- [^\n]*\n\+\+\+ b/)(?P<path>.+?)[ \t\r]*"
    r"|--- a/(?P<deleted>.+)\n\+\+\+ /dev/null)$",
    re.MULTILINE,
)
_MOVE = re.compile(r"\n\*\*\* Move to: (.+?)[ \t\r]*(?=\n|$)")
_NUMBERED = re.compile(r"@@ -(\d+)(?:,(\d+))? \+\d+(?:,\d+)? @@.*")


class DoesNotApply(Exception):
    """The text is not there word for word. A harness may still find a place for it."""

    def __init__(self, missing: str = "") -> None:
        super().__init__(missing)
        self.missing = missing


@dataclass
class _Hunk:
    header: str = ""
    old: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    at_end: bool = False


@dataclass(frozen=True)
class Section:
    """What a patch does to one file."""

    verb: str  # Add, Update or Delete
    path: str
    body: str

    @property
    def target(self) -> str:
        """Where the file is afterwards."""
        moved = _MOVE.match(self.body)
        return moved[1] if moved else self.path

    def apply(self, before: str) -> str:
        """The file's new text. Raises DoesNotApply."""
        lines = before.removesuffix("\n").split("\n") if before and self.verb != "Add" else []
        result: list[str] = []
        done = 0
        for hunk in _hunks(self.body):
            at = _find(hunk, lines, done)
            result += [*lines[done:at], *hunk.new]
            done = at + len(hunk.old)
        return "".join(f"{line}\n" for line in (*result, *lines[done:]))


def sections(patch: str) -> Iterator[Section]:
    """In the patch's order."""
    starts = list(_SECTION.finditer(patch))
    for start, end in zip(starts, [*(each.start() for each in starts[1:]), len(patch)], strict=False):
        verb = "Delete" if start["deleted"] else start["verb"] or "Update"
        yield Section(verb, start["deleted"] or start["path"], patch[start.end() : end])


def _hunks(body: str) -> list[_Hunk]:
    hunks = [_Hunk()]
    for line in body.partition("\n*** End Patch")[0].rstrip("\n").split("\n")[1:]:
        sign = line[:1] or " "
        if line.startswith("@@"):
            hunks.append(_Hunk(line))
        hunks[-1].at_end |= line.startswith("*** End of File")
        hunks[-1].old += [line[1:]] if sign in " -" else []
        hunks[-1].new += [line[1:]] if sign in " +" else []
    return [hunk for hunk in hunks if hunk.old or hunk.new or hunk.header.strip("@ ")]


def _find(hunk: _Hunk, lines: list[str], start: int) -> int:
    if numbered := _NUMBERED.fullmatch(hunk.header):
        return _find_near(hunk, lines, start, int(numbered[1]) - bool(hunk.old))
    if anchor := hunk.header.removeprefix("@@").strip():
        start = next((index + 1 for index in range(start, len(lines)) if lines[index].strip() == anchor), -1)
    if start < 0:
        raise DoesNotApply(anchor)
    if not hunk.old:
        return len(lines) if hunk.new else start
    return _find_near(hunk, lines, start, len(lines) if hunk.at_end else start)


def _find_near(hunk: _Hunk, lines: list[str], start: int, wanted: int) -> int:
    size = len(hunk.old)
    places = [at for at in range(start, len(lines) - size + 1) if lines[at : at + size] == hunk.old]
    if not places:
        raise DoesNotApply("\n".join(hunk.old))
    return min(places, key=lambda at: abs(at - wanted))
