"""Programs and paths, short enough for a sentence."""

import re
import shlex
from collections.abc import Iterable, Iterator

from firsthand_proto.environment import MASK
from firsthand_reconciler.checks.environment.programs import Program

_LONGEST = 200
_MOST_NAMED = 5
_SETTING = re.compile(r"[\w.-]+\.[^=\s]+=.*", re.DOTALL)


def unmasked(text: str) -> str:
    """With a word in the place of each secret."""
    return text.replace(MASK, "[secret]")


def command_text(program: Program) -> str:
    """The whole command line."""
    return shlex.join(map(unmasked, program.argv))


def gist(program: Program) -> str:
    """The command line without the settings that come before what it does, such as git's `-c a.b=c`."""
    if program.inline_text is not None:
        return shortened(program.inline_text)
    words = list(_without_settings(program.argv[1:]))
    left_out = ["…"] if len(words) < len(program.argv) - 1 else []
    return shortened(" ".join([program.name, *left_out, *(shlex.quote(unmasked(word)) for word in words)]))


def shortened(text: str) -> str:
    """On one line. A long one keeps both ends, since a wrapper often comes first."""
    text = " ".join(unmasked(text).split())
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST // 3]} … {text[-2 * _LONGEST // 3 :]}"


def brief(text: str) -> str:
    """Shortened and quoted."""
    return f"`{shortened(text)}`"


def some(texts: Iterable[str]) -> str:
    """The first few, and how many more there are."""
    distinct = list(dict.fromkeys(texts))
    more = len(distinct) - _MOST_NAMED
    return ", ".join(map(brief, distinct[:_MOST_NAMED])) + (f" and {more} more" if more > 0 else "")


def _without_settings(words: tuple[str, ...]) -> Iterator[str]:
    for before, word, after in zip(("", *words), words, (*words[1:], ""), strict=False):
        is_option = word == "-c" and _SETTING.fullmatch(after)
        is_value = before == "-c" and _SETTING.fullmatch(word)
        if not is_option and not is_value:
            yield word
