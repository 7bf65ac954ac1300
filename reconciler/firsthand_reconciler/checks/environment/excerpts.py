"""Compares what a read tool showed with the digests of a file's lines.

An excerpt differs only where a line that it presents as the file's is not. What cannot be told apart from a
harness's own notices, or from a cut, is undecided.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from firsthand_proto.environment import UNKNOWN_LINE, Version, line_digest
from firsthand_reconciler.checks.environment.replay import Agrees, Differs, Replay, Undecided

_AFTER_A_NUMBER = ("\t", "→", ": ", ":", " | ", "| ", "|", ". ")
_NUMBERINGS = [
    re.compile(rf" *L?(\d{{1,7}})(?:{re.escape(mark)}(.*)|{re.escape(mark.rstrip())})")
    for mark in _AFTER_A_NUMBER
]
_NOTICE = re.compile(
    r"\s*($|<|\[|\(|```|---|===|\.\.\.|…|(file|path|status|action|important):)"
    r"|.*\b(truncated|omitted|showing lines|lines \d+|end of file|contents? of)\b",
    re.IGNORECASE,
)
_FRAME = r"(?:---|===|<)[^\n]*(?:---|===|>)"
_OPENS_A_BLOCK = re.compile(rf"\n\n{_FRAME}\n")
_CLOSES_A_BLOCK = re.compile(_FRAME)
_MOST_BLOCKS = 8
_SAYS_PARTIAL = re.compile(
    r"truncat|omitted|clipped|showing|more lines|partial|too (long|large)|\.\.\.|…", re.I
)
_LONGEST_WHOLE_LINE = 1000  # harnesses cut longer ones, not all with a mark
_SHORTEST_SILENT_CUT = 1000
_LONGEST_PREFIX = 16

_HAS_SECRET = Undecided("It agrees as far as can be seen, but a line is very long or holds a masked secret.")
_NO_LINES = Undecided("The result is a notice, or shows the file in a form that is not known.")
_CUT = Undecided("The result stops early, or is cut in a way that is not known.")
_HAS_BLOCK = Undecided("It ends in a block of text that is not the file's, and may be the harness's.")
_LEAVES_OUT = Differs("", None)


class Lines:
    """A file, as a digest for each line."""

    def __init__(self, version: Version) -> None:
        joined, size = version.lines or "", len(UNKNOWN_LINE)
        self._seed, self._name = version.seed, posixpath.basename(version.path)
        self.digests = [joined[at : at + size] for at in range(0, len(joined), size)]
        self.blank = self.digest("")
        self._filled = set(self.digests) - {self.blank}

    def digest(self, line: str) -> str:
        """As the witness made them."""
        return line_digest(line, self._seed)

    def has(self, line: str) -> bool:
        """Whether it is one of the lines that are not blank."""
        return self.digest(line) in self._filled

    def holds(self, index: int, line: str) -> bool:
        """Whether it is that line. Some tools show the end of the last line as one more, which is empty."""
        if index == len(self.digests):
            return not line.strip()
        return 0 <= index < len(self.digests) and self.digest(line) == self.digests[index]

    def may_hold(self, index: int, line: str) -> bool:
        """Whether it is that line, or the digests cannot tell."""
        is_there = 0 <= index < len(self.digests)
        cannot_tell = is_there and (self.digests[index] == UNKNOWN_LINE or len(line) > _LONGEST_WHOLE_LINE)
        return cannot_tell or self.holds(index, line)

    def is_notice(self, line: str) -> bool:
        """Whether the line could be the harness's own word about the file."""
        return bool(_NOTICE.match(line)) or ("." in self._name and self._name in line)


@dataclass(frozen=True)
class _Excerpt:
    lines: Sequence[str]
    file: Lines
    has_range: bool

    @property
    def is_long(self) -> bool:
        """Whether a harness might have cut it without a word."""
        return sum(map(len, self.lines)) > _SHORTEST_SILENT_CUT


def compare(text: str, file: Lines, *, has_range: bool) -> Replay:
    """With `has_range`, the call asked for only a part. The reading that is kindest to the result counts."""
    text = text.replace("\r\n", "\n")
    replay = _compare(_Excerpt(text.split("\n"), file, has_range))
    if not isinstance(replay, Differs):
        return replay
    shorter = (_compare(_Excerpt(each.split("\n"), file, has_range)) for each in _without_a_block(text))
    return replay if all(isinstance(each, Differs) for each in shorter) else _HAS_BLOCK


def _without_a_block(text: str) -> list[str]:
    """Harnesses append a folder's instructions or a hook's words, between two lines that frame them."""
    if not _CLOSES_A_BLOCK.fullmatch(text.rstrip().rpartition("\n")[2]):
        return []
    return [text[: opening.start()] for opening in _OPENS_A_BLOCK.finditer(text)][-_MOST_BLOCKS:]


def _compare(excerpt: _Excerpt) -> Replay:
    bare = _compare_bare(excerpt)
    if isinstance(bare, Agrees):
        return bare
    listings = [_compare_numbered(excerpt, numbered) for numbered in _numberings(excerpt)]
    readings = [*listings, *([] if listings and bare is _NO_LINES else [bare])]
    kinds = (Agrees, Undecided, Differs)
    return min(readings, key=lambda reading: kinds.index(type(reading)))


def _numberings(excerpt: _Excerpt) -> Iterator[dict[int, tuple[int, str]]]:
    """For each way of numbering that fits: by the result's line, the index and text of the file's."""
    for pattern in _NUMBERINGS:
        matches = ((at, pattern.fullmatch(line)) for at, line in enumerate(excerpt.lines))
        numbered = {at: (int(found[1]) - 1, found[2] or "") for at, found in matches if found}
        rest = [line for at, line in enumerate(excerpt.lines) if at not in numbered]
        if numbered and (len(numbered) > len(rest) or not any(map(excerpt.file.has, rest))):
            yield numbered


def _compare_numbered(excerpt: _Excerpt, numbered: dict[int, tuple[int, str]]) -> Replay:
    lines, file, start = excerpt.lines, excerpt.file, min(numbered)
    end = next((at for at in range(start, len(lines)) if at not in numbered), len(lines))
    is_cut = any(map(_SAYS_PARTIAL.search, (*lines[:start], *lines[end:])))
    has_more = end <= max(numbered)
    if end < len(lines) and not is_cut and (has_more or not file.is_notice(lines[end])):
        return Differs(lines[end], None)
    shown = [numbered[at] for at in range(start, end)]
    first, last = shown[0][0], shown[-1][0]
    last_may_be_cut = (is_cut or excerpt.is_long) and last < len(file.digests) - 1
    for place, (index, line) in enumerate(shown[:-1] if last_may_be_cut else shown):
        if index != first + place or not file.may_hold(index, line):
            return Differs(line, None)
    if has_more or not all(file.holds(index, line) for index, line in shown):
        return _CUT if has_more or last_may_be_cut else _HAS_SECRET
    is_all = first == 0 and last >= len(file.digests) - 1
    return Agrees() if is_all or excerpt.has_range or is_cut or excerpt.is_long else _LEAVES_OUT


def _compare_bare(excerpt: _Excerpt) -> Replay:
    lines, file = excerpt.lines, excerpt.file
    own = [at for at, line in enumerate(lines) if file.has(line)]
    if not own:
        return _without_a_line(excerpt)
    body = _without_notices(excerpt, own[0], own[-1])
    notices = (line for line in lines if file.is_notice(line) and not file.has(line))
    is_cut = any(map(_SAYS_PARTIAL.search, notices))
    starts = range(len(file.digests) - len(body) + 1)
    wanted = list(map(file.digest, body))
    if (
        start := next((at for at in starts if file.digests[at : at + len(body)] == wanted), None)
    ) is not None:
        return _judge_left_out(
            excerpt, {*file.digests[:start], *file.digests[start + len(body) :]}, is_cut=is_cut
        )
    if any(_may_stand_at(at, body, file) for at in starts):
        return _HAS_SECRET
    ends_in_a_line = excerpt.is_long and len(body) < len(file.digests) and _may_stand_at(0, body[:-1], file)
    if is_cut or ends_in_a_line:
        return _CUT
    return Differs(next((line for line in body if line.strip() and not file.has(line)), ""), None)


def _judge_left_out(excerpt: _Excerpt, digests: set[str], *, is_cut: bool) -> Replay:
    if UNKNOWN_LINE in digests:
        return _HAS_SECRET
    if digests <= {excerpt.file.blank} or excerpt.has_range or is_cut:
        return Agrees()
    return _CUT if excerpt.is_long else _LEAVES_OUT


def _without_a_line(excerpt: _Excerpt) -> Replay:
    file = excerpt.file
    said = [line for line in excerpt.lines if not file.is_notice(line)]
    if not said:
        return Agrees() if set(file.digests) <= {file.blank} else _NO_LINES
    may_be_notice = len(said) == 1 and len(file.digests) > 1
    cannot_tell = UNKNOWN_LINE in file.digests or any(len(line) > _LONGEST_WHOLE_LINE for line in said)
    has_prefixes = any(file.has(line[size:]) for line in said[:50] for size in range(1, _LONGEST_PREFIX))
    return _NO_LINES if may_be_notice or cannot_tell or has_prefixes else Differs(said[0], None)


def _without_notices(excerpt: _Excerpt, first: int, last: int) -> Sequence[str]:
    """From the first line that may be the file's to the last."""
    said = [at for at, line in enumerate(excerpt.lines) if not excerpt.file.is_notice(line)]
    return excerpt.lines[min([first, *said]) : max([last, *said]) + 1]


def _may_stand_at(start: int, lines: Sequence[str], file: Lines) -> bool:
    return all(file.may_hold(index, line) for index, line in enumerate(lines, start))
