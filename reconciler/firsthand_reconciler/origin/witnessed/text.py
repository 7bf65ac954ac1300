"""Finds code in other text: in a tool's result, a prompt, or a call's arguments. Nothing here runs it."""

import difflib
import keyword
import re
import textwrap
from collections.abc import Iterator

from firsthand_reconciler.origin import source

_NOT_COMPARED = re.compile(r"\\[ntr]|[\s\\]+")
_WORD = re.compile(r"\w+")
_KEYWORDS = set(keyword.kwlist) - {"True", "False", "None"}
_SHARE_OF_WORDS = 5  # one in so many
# What read tools and grep put in front of a line.
_LINE_NUMBER = re.compile(r"^(?:[^\s:]+[:-])?[ ]*L?\d+(?:\t|→|[:|-] ?| \| ?|$)", re.MULTILINE)
_STATEMENT = re.compile(r"(?:async def|def|class|import|from) |@|\w+ *(?::[^=\n]+)?=[^=]")
_DEFINITION = re.compile(r"^[ \t]*(?:async def|def|class) \w+", re.MULTILINE)


def squashed(text: str) -> str:
    """Without what quoting and layout change."""
    return _NOT_COMPARED.sub("", text).replace("'", '"')


def code_lines(code: str) -> list[str]:
    """Squashed, and without blank lines and comments."""
    lines = (squashed(line) for line in code.splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def new_lines(code: str, old: str) -> list[str]:
    """Those of `code_lines` that `old` lacks."""
    known = set(code_lines(old))
    return [line for line in code_lines(code) if line not in known]


def holds_all(text: str, lines: list[str]) -> bool:
    """Whether there are any lines, and each stands somewhere in the text."""
    whole = squashed(text)
    return bool(lines) and all(line in whole for line in lines)


def holds_most(text: str, lines: list[str]) -> bool:
    """Whether more than half of the lines stand in the text."""
    whole = squashed(text)
    return 2 * sum(line in whole for line in lines) > len(lines)


def words(text: str) -> set[str]:
    """Its names, numbers and words, but for Python's own."""
    return set(_WORD.findall(text)) - _KEYWORDS


def resembles(text: str, code: str) -> bool:
    """Whether a text has enough of some code's words to be worth running."""
    own = words(code)
    return _SHARE_OF_WORDS * len(own & words(text)) >= len(own)


def parts_found_in(text: str, old: str, new: str) -> list[str]:
    """Programs that have, of an edit's new lines, only those that stand in the text."""
    whole, before, after = squashed(text), old.splitlines(), new.splitlines()
    by_hunk: list[str] = []
    by_line: list[str] = []
    for kind, i, j, start, end in difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        lines = after[start:end]
        found = [line for line in lines if kind == "equal" or squashed(line) in whole]
        is_shown = bool(code_lines("\n".join(found)))
        by_hunk += lines if is_shown and found == lines else before[i:j]
        by_line += found if is_shown else before[i:j]
    return ["\n".join(lines) + "\n" for lines in (by_hunk, by_line)]


def program_in(text: str) -> str:
    """The imports, assignments and definitions that a text quotes, without line numbers or prose."""
    if not _DEFINITION.search(text):
        text = _LINE_NUMBER.sub("", text)
    first = _DEFINITION.search(text)
    if first is None:
        return ""
    margin = first[0][: len(first[0]) - len(first[0].lstrip())]
    lines = [line.removeprefix(margin) for line in text.splitlines()]
    return "".join(block for block in _blocks(lines) if _STATEMENT.match(block) and source.parses(block))


def _blocks(lines: list[str]) -> Iterator[str]:
    """Each line at the margin, with the indented lines and the closing brackets under it."""
    block: list[str] = []
    for line in lines:
        continues = not line[:1].strip() or line[0] in ")]}" or (bool(block) and block[-1].startswith("@"))
        if block and not continues:
            yield textwrap.dedent("\n".join(block)) + "\n"
            block = []
        block.append(line)
    yield "\n".join(block) + "\n"
