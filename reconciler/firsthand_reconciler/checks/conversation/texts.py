"""Finds filed text, word for word, inside what was sent, and tells what else was sent with it."""

import re
from collections.abc import Iterable, Sequence
from enum import Enum

from firsthand_reconciler.description.conversation import Sentence, Wrapper
from firsthand_reconciler.description.table import toml_lines

HOLE = "\0"  # stands where a part that is accounted for was taken out of a text

# A tag's name may have spaces in it, if it has no attributes.
_ELEMENT = re.compile(r"<([A-Za-z][\w: -]{0,60}(?=>)|[A-Za-z][\w:-]{0,60})(>|\s)")
_LONGEST_SENTENCE = 300
_WRAPPER_END_LENGTH = 40


class Boundary(Enum):
    """The characters that may stand beside a text, for it to be a whole and no part of a longer one."""

    LINE = "\n\r<>" + HOLE
    WORD = "\n\r<> \t" + HOLE


def find_whole(filed: str, sent: str, boundary: Boundary) -> int | None:
    """Where `filed` stands in `sent` as a whole."""
    start = sent.find(filed) if filed else -1
    while start >= 0:
        if _is_edge(sent, start - 1, -1, boundary) and _is_edge(sent, start + len(filed), 1, boundary):
            return start
        start = sent.find(filed, start + 1)
    return None


def _is_edge(text: str, index: int, step: int, boundary: Boundary) -> bool:
    while 0 <= index < len(text):
        if text[index] in boundary.value:
            return True
        if not text[index].isspace():
            return False
        index += step
    return True


def take_out(filed: str, sent: str, boundary: Boundary) -> str | None:
    """`sent` with a hole where `filed` stood. None if it is not there."""
    filed = filed.strip()
    start = find_whole(filed, sent, boundary)
    if start is None:
        return None
    return sent[:start] + HOLE + sent[start + len(filed) :]


def pieces_of(text: str) -> list[str]:
    """What is left of a text between its holes."""
    return [piece.strip() for piece in text.split(HOLE) if piece.strip()]


def without_described(text: str, wrappers: Iterable[Wrapper], sentences: Iterable[Sentence]) -> str:
    """`text` with a hole for each described wrapper, with all that is in it, and each described sentence."""
    for wrapper in wrappers:
        text = _without_wrapper(text, wrapper)
    for sentence in sentences:
        while (shorter := take_out(sentence.text, text, Boundary.LINE)) not in (None, text):
            text = str(shorter)
    return text


def _without_wrapper(text: str, wrapper: Wrapper) -> str:
    kept = []
    position = 0
    while (start := text.find(wrapper.start, position)) >= 0:
        end = text.find(wrapper.end, start + len(wrapper.start)) if wrapper.end else len(text)
        if end < 0:
            break
        kept.append(text[position:start])
        position = end + len(wrapper.end)
    return HOLE.join([*kept, text[position:]])


def is_element(text: str) -> bool:
    """Whether a text is one tag with its content, which is how harnesses set their own context apart."""
    opening = _ELEMENT.match(text.strip())
    return opening is not None and text.strip().endswith(f"</{opening[1]}>")


def describing_lines(added: str) -> str:
    """The lines of a rules file that would describe added text: by its tags where it has any."""
    wrappers = _elements_in(added)
    lines = [toml_lines("wrapper", start=wrapper.start, end=wrapper.end) for wrapper in wrappers]
    lines += map(_piece_lines, pieces_of(without_described(added, wrappers, ())))
    return "\n".join(lines)


def _elements_in(text: str) -> Sequence[Wrapper]:
    """The outermost ones."""
    wrappers = []
    position = 0
    while opening := _ELEMENT.search(text, position):
        wrapper = Wrapper(opening[0], f"</{opening[1]}>")
        end = text.find(wrapper.end, opening.end())
        position = max(end, opening.end())
        if end >= 0 and wrapper not in wrappers:
            wrappers.append(wrapper)
    return wrappers


def _piece_lines(piece: str) -> str:
    if len(piece) <= _LONGEST_SENTENCE:
        return toml_lines("sentence", text=piece)
    start, end = piece[:_WRAPPER_END_LENGTH], piece[-_WRAPPER_END_LENGTH:]
    ends_once = piece.find(end, len(start)) == len(piece) - len(end)
    return toml_lines("wrapper", start=start, end=end if ends_once else "")
