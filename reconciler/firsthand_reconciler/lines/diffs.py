"""What a change did to a file's lines, and the whole texts that follow from its diff."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256

from firsthand_reconciler.lines.alignment import decoded, differences, split
from firsthand_reconciler.lines.changes import ABSENT, FileChange
from firsthand_reconciler.lines.sliding import Hole
from firsthand_reconciler.lines.words import MASKED

_HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@.*\n", re.MULTILINE)
_LINE = re.compile(r"^([ +-])([^\n]*\n)(\\ No newline at end of file\n)?", re.MULTILINE)
_UNKNOWN = "\0"  # no diff holds it


@dataclass(frozen=True)
class Hunk:
    """A part of a unified diff. Lines count from 0, and keep their endings."""

    old_start: int
    new_start: int
    rows: Sequence[tuple[str, str]]  # a sign and a line

    def side(self, sign: str) -> list[str]:
        """Its lines before the change (-) or after it (+)."""
        return [line for own, line in self.rows if own in (" ", sign)]


@dataclass
class Rewrite:
    """The lines that are known before and after a change, by their index, and where the two differ."""

    old: dict[int, str] = field(default_factory=dict)
    new: dict[int, str] = field(default_factory=dict)
    holes: list[Hole] = field(default_factory=list)


def hunks(diff: str) -> Iterator[Hunk]:
    """In the order of the file."""
    heads = list(_HUNK.finditer(diff))
    for head, end in zip(heads, [*(each.start() for each in heads[1:]), len(diff)], strict=False):
        found = _LINE.findall(diff, head.end(), end)
        rows = [(sign, line[:-1] if is_unended else line) for sign, line, is_unended in found]
        # An empty side names the line before it.
        yield Hunk(int(head[1]) - (head[2] != "0"), int(head[3]) - (head[4] != "0"), rows)


def rewrite_of(change: FileChange) -> Rewrite | None:
    """None if the evidence has only digests."""
    if change.before and change.before == change.after:
        return Rewrite()
    before, after = change.before_text, change.after_text
    # One text may be masked where the other is not. A diff is masked alike on both sides.
    if before is not None and after is not None and MASKED not in before + after:
        old, new = split(before), split(after)
        return Rewrite(dict(enumerate(old)), dict(enumerate(new)), differences(old, new))
    return _from_diff(change.diff) if change.diff else None


def digests(data: bytes) -> set[str]:
    """Of a content as it is, and as a checkout with other line endings has it."""
    with_lf = data.replace(b"\r\n", b"\n")
    return {sha256(each).hexdigest() for each in (data, with_lf, with_lf.replace(b"\n", b"\r\n"))}


def with_texts(changes: Sequence[FileChange], contents: Iterable[bytes] = ()) -> list[FileChange]:
    """The changes with each text that follows from another, or from one of `contents`, through the diffs."""
    texts: dict[str | None, str] = {ABSENT: ""}
    for change in changes:
        sides = ((change.before, change.before_text), (change.after, change.after_text))
        texts |= {digest: text for digest, text in sides if digest and text is not None}
    texts |= {sha256(data).hexdigest(): decoded(data) for data in contents if b"\0" not in data}
    for change in (*changes, *reversed(changes), *changes):
        if not change.diff or None in (change.before, change.after):
            continue
        if change.before in texts and change.after not in texts:
            texts[change.after] = _patched(texts[change.before], change.diff, "-", "+")
        elif change.after in texts and change.before not in texts:
            texts[change.before] = _patched(texts[change.after], change.diff, "+", "-")
    return [
        replace(each, before_text=texts.get(each.before), after_text=texts.get(each.after))
        for each in changes
    ]


def _patched(text: str, diff: str, present: str, wanted: str) -> str:
    """The text's digest says that the diff is its own, so the lines are found by their numbers."""
    lines, parts, done = re.findall(r"[^\n]*\n|[^\n]+", text), [], 0
    for hunk in hunks(diff):
        at = hunk.old_start if present == "-" else hunk.new_start
        parts += lines[done:at]
        for sign, line in hunk.rows:
            parts += lines[at : at + 1] if sign == " " else [line] if sign == wanted else []
            at += sign != wanted
        done = at
    return "".join([*parts, *lines[done:]])


def _from_diff(diff: str) -> Rewrite:
    rewrite = Rewrite()
    for hunk in hunks(diff):
        old, new = (split("".join(hunk.side(sign))) for sign in "-+")
        rewrite.old.update(enumerate(old, hunk.old_start))
        rewrite.new.update(enumerate(new, hunk.new_start))
        # The diff may mark lines that stayed, so they are compared anew. Two masked lines only look equal.
        removed = [sign == "-" for sign, _ in hunk.rows if sign != "+"]
        masked = {at for at, line in enumerate(old) if MASKED in line and removed[at]}
        for went, came in differences(
            [_UNKNOWN if at in masked else line for at, line in enumerate(old)], new
        ):
            rewrite.holes.append((_moved(went, hunk.old_start), _moved(came, hunk.new_start)))
    return rewrite


def _moved(lines: range, by: int) -> range:
    return range(lines.start + by, lines.stop + by)
