"""Tells a result that was only shortened from one that was changed.

A shortened result keeps parts of the whole, in their order, and says nothing else but that it left some out.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from firsthand_reconciler.checks.conversation.texts import Boundary, is_element
from firsthand_reconciler.description.conversation import Cut
from firsthand_reconciler.description.table import pattern_for, toml_lines
from firsthand_reconciler.records.values import parsed

_LEFT_OUT = r"(?i:truncat|omit|elid|clear|collaps|prun|clip|snip|mask|remov|trimm|hidden|\bcut\b|\bmore\b)"
_DOTS = r"(?:\.{3}|…)"
# Any harness's way of saying that something is missing here: in brackets, between dots, or on its own line.
_NOTICE = re.compile(
    rf"{_DOTS}? ?[\[(<][^\n\[(<]{{0,150}}?{_LEFT_OUT}[^\n\])>]{{0,200}}[\])>] ?{_DOTS}?"
    rf"|{_DOTS}[^\n…]{{0,80}}?{_LEFT_OUT}[^\n….]{{0,80}}{_DOTS}?"
    rf"|^[^\n]{{0,150}}?{_LEFT_OUT}[^\n]{{0,200}}$"
    rf"|^{_DOTS}|{_DOTS}$",
    re.MULTILINE,
)
_BRACKETED = re.compile(r"\[[A-Za-z][^\n\[\]]{0,200}\]")
_SHORTEST_PLAIN_CUT = 100  # nobody cuts a result to fewer characters to save room, and does not say so


def is_described_cut(whole: str, short: str, cuts: Sequence[Cut]) -> bool:
    """Whether `short` is `whole`, shortened in one of the described ways."""
    if any(_fits(whole, short, cut) for cut in cuts):
        return True
    changed = _changed_strings(whole, short)
    return bool(changed) and all(any(_fits(*pair, cut) for cut in cuts) for pair in changed)


def _fits(whole: str, short: str, cut: Cut) -> bool:
    if cut.marker and cut.marker.search(short):
        if cut.marker.search(whole) and _is_the_same_cut(whole, short):
            return False
        return _keeps(whole, _between(short, list(cut.marker.finditer(short))))
    return len(short) == cut.length and _is_an_end(whole, short)


def _is_the_same_cut(whole: str, short: str) -> bool:
    """Both were shortened already, and neither is a further cut of the other: so one was changed."""
    if is_element(whole) and is_element(short):
        return not _is_placeholder(whole, short)
    return len(short) >= len(whole)


def marked_cut(whole: str, short: str) -> str | None:
    """If `short` is `whole` with notices in the place of some parts: the lines that would describe them."""
    if _changes_a_value(whole, short):
        return None
    lines = [_notice_lines(*pair) for pair in _changed_strings(whole, short) or [(whole, short)]]
    return "\n".join(filter(None, lines)) if all(lines) else None


def _notice_lines(whole: str, short: str) -> str | None:
    if _is_placeholder(whole, short):
        tag = re.match(r"<([\w:-]+)", short.strip())
        marker = f"<{tag[1]}.*</{tag[1]}>" if tag else pattern_for(short.strip())
        return toml_lines("cut", marker=marker)
    notices = [notice for notice in _NOTICE.finditer(short) if notice[0] not in whole]
    is_all_notice = not "".join(_between(short, notices)).strip()
    saves_room = len(short) < len(whole) or (is_all_notice and not _NOTICE.search(whole))
    if not notices or not saves_room or not _keeps(whole, _between(short, notices)):
        return None
    markers = dict.fromkeys(pattern_for(notice[0].strip()) for notice in notices)
    return toml_lines("cut", marker="|".join(markers))


def _is_placeholder(whole: str, short: str) -> bool:
    """One tag or bracket in the place of a text of another form."""
    if is_element(short):
        return not is_element(whole) or short.split(">")[0] != whole.split(">")[0]
    return bool(_BRACKETED.fullmatch(short.strip())) and not _BRACKETED.fullmatch(whole.strip())


def plain_cut(whole: str, short: str, boundary: Boundary) -> str | None:
    """If `short` is `whole` less one stretch, with no notice: the lines that would describe that, if any."""
    pairs = _changed_strings(whole, short) or [(whole, short)]
    lines = []
    for longer, kept in pairs:
        if len(kept) >= _SHORTEST_PLAIN_CUT and _is_an_end(longer, kept):
            lines.append(toml_lines("cut", length=len(kept)))
        elif not _lacks_one_stretch(longer, kept, boundary):
            return None
    return "\n".join(lines)


def _is_an_end(whole: str, short: str) -> bool:
    return len(short) < len(whole) and (whole.startswith(short) or whole.endswith(short))


def _lacks_one_stretch(whole: str, short: str, boundary: Boundary) -> bool:
    """Whole lines or words only: with a digit less, a number is another number."""
    if len(short) >= len(whole):
        return False
    split = str.splitlines if boundary is Boundary.LINE else str.split
    ours, theirs = split(whole), split(short)
    head = 0
    while head < min(len(ours), len(theirs)) and ours[head] == theirs[head]:
        head += 1
    tail = theirs[head:]
    keeps_some = bool(theirs) or boundary is Boundary.WORD
    return keeps_some and len(theirs) < len(ours) and tail == ours[len(ours) - len(tail) :]


def _between(text: str, markers: Sequence[re.Match[str]]) -> list[str]:
    starts = [0, *(marker.end() for marker in markers)]
    ends = [*(marker.start() for marker in markers), len(text)]
    return [text[start:end].strip() for start, end in zip(starts, ends, strict=True)]


def _keeps(whole: str, parts: Sequence[str]) -> bool:
    """Whether the first part starts `whole`, the last ends it, and the others stand between in order."""
    whole = whole.strip()
    if not whole.startswith(parts[0]) or not whole.endswith(parts[-1]):
        return False
    position = len(parts[0])
    for part in parts[1:-1]:
        position = whole.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return position <= len(whole) - len(parts[-1])


def _changes_a_value(whole: str, short: str) -> bool:
    """Whether two JSON texts have different numbers or flags in one place, such as a status."""
    ours, theirs = parsed(whole), parsed(short)
    if not isinstance(ours, dict | list):
        return False
    return any(
        isinstance(one, int | float) and isinstance(other, int | float)
        for one, other in _changes(ours, theirs)
    )


def _changed_strings(whole: str, short: str) -> list[tuple[str, str]]:
    """For two JSON values of one shape that differ only in strings, those strings. Else none."""
    ours, theirs = parsed(whole), parsed(short)
    if not isinstance(ours, dict | list):
        return []
    changed = list(_changes(ours, theirs))
    are_strings = all(isinstance(side, str) for pair in changed for side in pair)
    return changed if are_strings else []


def _changes(ours: Any, theirs: Any) -> Iterator[tuple[Any, Any]]:
    pending = [(ours, theirs)]
    while pending:
        ours, theirs = pending.pop()
        if isinstance(ours, dict) and isinstance(theirs, dict) and ours.keys() == theirs.keys():
            pending += [(ours[key], theirs[key]) for key in ours]
        elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
            pending += zip(ours, theirs, strict=True)
        elif type(ours) is not type(theirs) or ours != theirs:
            yield ours, theirs
