"""What a line's own text says about where it came from."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import takewhile

from firsthand_reconciler.checks.environment.shell import names

MASKED = "[secret]"  # as the witness's diffs have it

_WORD = re.compile(r"\w+")
_ESCAPE = re.compile(r"\\+[nrt]")
_TOKEN = re.compile(r"\w+|[^\w\s\\'\"]")  # without quotes and backslashes, which a shell adds and removes
_SUBSTITUTION = re.compile(r"(?<![a-z_])s([/|#])(.{1,200}?)\1(.{0,200}?)\1")  # as for sed
_COMMON = names(
    "return none null nil true false pass break continue else end done fi esac do then begin try finally except "
    "catch raise throw default yield if err error e self this ok exception as div 0 1"
)


@lru_cache(maxsize=1 << 16)
def is_telling(line: str) -> bool:
    """False for what anybody writes anywhere, such as a blank line, a bracket or `return None`."""
    return not _COMMON.issuperset(_WORD.findall(line.lower()))


class Spelling:
    """The text of a call, in which lines are looked for whatever their quoting and spacing."""

    def __init__(self, text: str) -> None:
        self._tokens = _joined(_tokens(text))
        self._substitutions = _SUBSTITUTION.findall(text)

    def gives(self, line: str, replaced: Iterable[str]) -> bool:
        """Whether it holds the line, or else what makes it out of one of those that it may have replaced."""
        new = _tokens(line)
        return self._holds(new) or any(
            self._substitutes(old, line) or self._alters(_tokens(old), new) for old in replaced
        )

    def _substitutes(self, old: str, new: str) -> bool:
        results = (
            old.replace(taken, given, times) for _, taken, given in self._substitutions for times in (1, -1)
        )
        return old != new and new in results

    def _alters(self, old: list[str], new: list[str]) -> bool:
        head = _shared(old, new)
        tail = _shared(old[head:][::-1], new[head:][::-1])
        taken, given = old[head : len(old) - tail], new[head : len(new) - tail]
        is_replacement = self._holds(taken) and self._holds(given)
        return is_replacement or (bool(given and head) and self._holds([new[head - 1], *given]))

    def _holds(self, tokens: list[str]) -> bool:
        return bool(tokens) and _joined(tokens) in self._tokens


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(_ESCAPE.sub(" ", text))


def _joined(tokens: list[str]) -> str:
    return f" {' '.join(tokens)} "


def _shared(one: list[str], other: list[str]) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))))
