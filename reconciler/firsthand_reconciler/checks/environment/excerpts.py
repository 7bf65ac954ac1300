"""Compares what a read tool showed with the digests of a file's lines.

An excerpt differs only where a line that it presents as the file's is not. What cannot be told apart from a
harness's own notices, or from a cut, is undecided.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from firsthand_proto.environment import UNKNOWN_LINE, Version, line_digest
from firsthand_reconciler.checks.environment.replay import Agrees, Differs, Replay, Undecided

_NUMBERED = re.compile(r" *(\d{1,7})(?:\t|→|: | \| |\| ?|:$| \|$|$)(.*)")
_NOTICE = re.compile(
    r"\s*($|<|\[|\(|```|---|===|\.\.\.|…|(file|path|status|action|important):)"
    r"|.*\b(truncated|omitted|showing lines|lines \d+|end of file|contents? of)\b",
    re.IGNORECASE,
)
_SAYS_PARTIAL = re.compile(
    r"truncat|omitted|clipped|showing|more lines|partial|too (long|large)|\.\.\.|…", re.I
)
_LONGEST_WHOLE_LINE = 1000  # harnesses cut longer ones, not all with a mark
_SHORTEST_SILENT_CUT = 1000

_HAS_SECRET = Undecided("It agrees as far as can be seen, but a line is very long or holds a masked secret.")
_NO_LINES = Undecided("The result shows no line of the file, and may be a notice.")
_CUT = Undecided("The result stops early, or is cut in a way that is not known.")


@dataclass(frozen=True)
class Lines:
    """A file, as a digest for each line."""

    digests: Sequence[str]
    seed: str

    @classmethod
    def of(cls, version: Version) -> "Lines":
        """For a version that has them."""
        joined, size = version.lines or "", len(UNKNOWN_LINE)
        return cls([joined[at : at + size] for at in range(0, len(joined), size)], version.seed)

    def holds(self, index: int, line: str) -> bool:
        """Whether it is that line. Some tools show the end of the last line as one more, which is empty."""
        if index == len(self.digests):
            return not line.strip()
        return 0 <= index < len(self.digests) and line_digest(line, self.seed) == self.digests[index]

    def may_hold(self, index: int, line: str) -> bool:
        """Whether the digests cannot tell."""
        is_there = 0 <= index < len(self.digests)
        return is_there and (self.digests[index] == UNKNOWN_LINE or len(line) > _LONGEST_WHOLE_LINE)


def compare(text: str, file: Lines, *, has_range: bool) -> Replay:
    """With `has_range`, the call asked for only a part."""
    lines = text.replace("\r\n", "\n").split("\n")
    bare = _compare_bare(lines, file, has_range=has_range)
    numbered = {
        at: (int(found[1]) - 1, found[2])
        for at, line in enumerate(lines)
        if (found := _NUMBERED.fullmatch(line))
    }
    rest = [line for at, line in enumerate(lines) if at not in numbered]
    is_listing = bool(numbered) and (
        len(numbered) > len(rest) or not any(_holds_anywhere(line, file) for line in rest)
    )
    if isinstance(bare, Agrees) or not is_listing:
        return bare
    listing = _compare_numbered(lines, numbered, file, has_range=has_range)
    # The file's own lines may begin with numbers.
    return bare if isinstance(listing, Differs) and bare is _HAS_SECRET else listing


def _compare_numbered(
    lines: list[str], numbered: dict[int, tuple[int, str]], file: Lines, *, has_range: bool
) -> Replay:
    start = min(numbered)
    end = next((at for at in range(start, len(lines)) if at not in numbered), len(lines))
    is_cut = any(map(_SAYS_PARTIAL.search, (*lines[:start], *lines[end:])))
    shown = [numbered[at] for at in (range(start, end) if is_cut else numbered)]
    doubtful = [(index, line) for index, line in shown if not file.holds(index, line)]
    last_is_cut = (is_cut or sum(map(len, lines)) > _SHORTEST_SILENT_CUT) and shown[-1][0] < len(
        file.digests
    ) - 1
    wrong = [
        each for each in doubtful if not file.may_hold(*each) and not (last_is_cut and each == shown[-1])
    ]
    goes_on = end < len(lines) and (end <= max(numbered) or not _NOTICE.match(lines[end]))
    if wrong or (goes_on and not is_cut):
        return Differs(wrong[0][1] if wrong else lines[end], None)
    indexes = [index for index, _ in shown]
    if indexes != list(range(indexes[0], indexes[0] + len(indexes))):
        return Differs("", None)
    if doubtful or len(shown) < len(numbered):
        return _HAS_SECRET if doubtful and len(shown) == len(numbered) else _CUT
    is_all = indexes[0] == 0 and len(indexes) >= len(file.digests)
    return Agrees() if is_all or has_range or is_cut else _ended_early(lines)


def _compare_bare(lines: list[str], file: Lines, *, has_range: bool) -> Replay:
    known = set(file.digests)
    own = [at for at, line in enumerate(lines) if line.strip() and line_digest(line, file.seed) in known]
    is_blank = known <= {line_digest("", file.seed)}
    if not own:
        return _without_a_line(lines, file, is_blank=is_blank)
    body = _without_notices(lines, own[0], own[-1])
    is_cut = any(
        _SAYS_PARTIAL.search(line) for at, line in enumerate(lines) if at not in own and _NOTICE.match(line)
    )
    places = range(len(file.digests) - len(body) + 1)
    exact = next((at for at in places if all(file.holds(at + n, line) for n, line in enumerate(body))), None)
    if exact is not None:
        left_out = {*file.digests[:exact], *file.digests[exact + len(body) :]} - {line_digest("", file.seed)}
        if UNKNOWN_LINE in left_out:
            return _HAS_SECRET
        return Agrees() if not left_out or has_range or is_cut else _ended_early(lines)
    if any(all(_may_be(at + n, line, file) for n, line in enumerate(body)) for at in places):
        return _HAS_SECRET
    return _CUT if is_cut or _is_cut_in_a_line(body, file) else Differs(_first_foreign(body, file), None)


def _without_a_line(lines: list[str], file: Lines, *, is_blank: bool) -> Replay:
    said = [line for line in lines if not _NOTICE.match(line)]
    if is_blank and not said:
        return Agrees()
    may_be_notice = not said or (len(said) == 1 and len(file.digests) > 1)
    is_unknown = UNKNOWN_LINE in file.digests or any(len(line) > _LONGEST_WHOLE_LINE for line in said)
    return _NO_LINES if may_be_notice or is_unknown else Differs(said[0], None)


def _without_notices(lines: list[str], first: int, last: int) -> list[str]:
    """From the first line that may be the file's to the last."""
    start = next((at for at in range(first) if not _NOTICE.match(lines[at])), first)
    end = next((at for at in range(len(lines) - 1, last, -1) if not _NOTICE.match(lines[at])), last)
    return lines[start : end + 1]


def _ended_early(lines: list[str]) -> Replay:
    return _CUT if sum(map(len, lines)) > _SHORTEST_SILENT_CUT else Differs("", None)


def _is_cut_in_a_line(body: list[str], file: Lines) -> bool:
    is_long = sum(map(len, body)) > _SHORTEST_SILENT_CUT and len(body) < len(file.digests)
    return is_long and all(_may_be(index, line, file) for index, line in enumerate(body[:-1]))


def _may_be(index: int, line: str, file: Lines) -> bool:
    return file.holds(index, line) or file.may_hold(index, line)


def _holds_anywhere(line: str, file: Lines) -> bool:
    return bool(line.strip()) and line_digest(line, file.seed) in file.digests


def _first_foreign(body: list[str], file: Lines) -> str:
    return next((line for line in body if line.strip() and not _holds_anywhere(line, file)), "")
