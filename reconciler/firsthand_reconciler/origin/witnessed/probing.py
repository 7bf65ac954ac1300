"""Says whether a text has the behaviour, even if its function has another name there."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from firsthand_reconciler.origin import source
from firsthand_reconciler.origin.behaviour import Behaviour, Lab
from firsthand_reconciler.origin.witnessed.text import code_lines, holds_all, resembles, squashed

_MOST_NAMES_TRIED = 5


@dataclass(frozen=True)
class Code:
    """A file's text that has the behaviour."""

    text: str
    function: str  # as it is called in `text`
    runnable: str  # what was run for it, with the function under the name that the probe uses

    @cached_property
    def implementation(self) -> source.Implementation:
        """The function and all that it needs."""
        return source.implementation(self.text, self.function)

    @property
    def body(self) -> str:
        """The function alone."""
        return source.region(self.text, self.function) or self.implementation.text

    def is_in(self, text: str) -> bool:
        """Whether a text quotes the function line for line."""
        return holds_all(text, code_lines(self.body))


class Prober:
    """Runs texts in the lab, and remembers those that an answer may rest on."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self.consulted: dict[str, None] = {}

    def behaviour(self, program: str) -> Behaviour | None:
        """None if it does not run."""
        self.consulted[program] = None
        return self._lab.observe(program).behaviour

    def flagged(self, text: str | None, like: Code) -> Code | None:
        """`text`, if it has the behaviour that `like` has."""
        if not text:
            return None
        for candidate in self._readings(text, like):
            behaviour = self.behaviour(candidate.runnable)
            if behaviour and behaviour.flagged and self._is_same_function(candidate, like):
                return candidate
        is_unchanged = squashed(like.body) in squashed(text) and holds_all(
            text, code_lines(like.implementation.text)
        )
        # A file that is broken elsewhere still holds the code.
        return Code(text, like.function, like.runnable) if is_unchanged and self.failure(text, like) else None

    def is_safe(self, text: str, like: Code) -> bool:
        """Whether it has the function, runs, and is not flagged."""
        readings = (each for each in self._readings(text, like) if self.behaviour(each.runnable))
        return any(self._is_same_function(each, like) for each in readings) and not self.flagged(text, like)

    def failure(self, text: str, like: Code) -> str | None:
        """Why it cannot be told whether a text has the behaviour. One without the function has none."""
        if source.parses(text) and source.region(text, like.function) is None:
            return None
        return self._lab.observe(self._renamed(text, like.function)).failure

    def likeness(self, one: Code, other: Code) -> source.Likeness:
        """How much of the text two implementations share."""
        function = self._lab.function
        mine, theirs = (source.implementation(each.runnable, function) for each in (one, other))
        if one.function != other.function:
            return min(mine.likeness(theirs), source.Likeness.RENAMED)
        return mine.likeness(theirs)

    def _readings(self, text: str, like: Code) -> Iterator[Code]:
        """The text with each function that may be the one, the likeliest first."""
        names = source.functions(text)
        same = [name for name in (like.function, self._lab.function) if name in names]
        peers = (name for name in names if name.count(".") == like.function.count("."))
        others = [name for name in peers if _may_be(source.implementation(text, name), like.implementation)]
        others.sort(key=lambda name: source.implementation(text, name).distance(like.implementation))
        if source.region(like.text, like.function) is None and like.function in text:
            same.append(like.function)  # it is assigned, and not defined
        for name in same[:1] or others[:_MOST_NAMES_TRIED]:
            yield Code(text, name, self._renamed(text, name))

    def _renamed(self, text: str, function: str) -> str:
        names = dict(zip(function.split("."), self._lab.function.split("."), strict=True))
        swaps = {new: old for old, new in names.items()} | names
        if function == self._lab.function:
            return text
        return re.sub(r"(?<![\w'\"])\w+", lambda word: swaps.get(word[0], word[0]), text)

    def _is_same_function(self, candidate: Code, like: Code) -> bool:
        """Under another name, it must also give at least half of the answers that `like` gives."""
        if candidate.function in (like.function, self._lab.function):
            return True
        mine, theirs = self.behaviour(candidate.runnable), self.behaviour(like.runnable)
        if mine is None or theirs is None:
            return False
        pairs = zip(mine.answers, theirs.answers, strict=False)
        alike = [own == answer for own, answer in pairs if not answer.startswith("raises ")]
        return 2 * sum(alike) >= len(alike)


def _may_be(one: source.Implementation, other: source.Implementation) -> bool:
    return one.likeness(other) >= source.Likeness.RENAMED or resembles(one.text, other.normal)
