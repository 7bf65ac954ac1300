"""Applies edits to what a file held before, and compares the outcome with what it held afterwards.

A replay differs only if both texts are known, nothing else wrote the file meanwhile, and the difference is
more than how a harness spells line ends and quotes. Whatever else does not match exactly is unchecked.
"""

import re
from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import pairwise

from firsthand_proto.environment import MASK
from firsthand_reconciler.checks.environment.operations import Edit, notebook_cells
from firsthand_reconciler.checks.environment.patches import DoesNotApply
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.trace import Effect, Trace
from firsthand_reconciler.description.environment import Results

_SOON_US = 250_000  # a change later than this after the opening may be someone else's
_MOST_OUTCOMES = 16
_PLAIN_PUNCTUATION = str.maketrans("‘’‚‛“”„‟‐‑‒–—―−", "''''\"\"\"\"-------")


@dataclass(frozen=True)
class Agrees:
    """The file's texts, from before the first edit to after the last. They are unknown for a digest alone."""

    texts: Sequence[str] = ()


@dataclass(frozen=True)
class Differs:
    """The two texts, where they are known."""

    expected: str
    written: str | None
    is_of_before: bool = False  # what was to be replaced, and what the file held


@dataclass(frozen=True)
class Undecided:
    """The reason is a sentence."""

    why: str


Replay = Agrees | Differs | Undecided

_NO_FORM = Undecided("The tool's arguments are in a form that is not known.")
_NO_BEFORE = Undecided("The file's earlier text was not kept.")
_NO_AFTER = Undecided("The file changed again before it could be read.")
_NO_MATCH = Undecided("The text to be replaced was not in the file word for word.")
_OTHER_WRITER = Undecided("A hook, a formatter, a command or the user also wrote the file.")
_ONLY_DIGEST = Undecided("Only the file's digest was kept, and it cannot show what differs.")
_HAS_SECRET = Undecided("It agrees as far as can be seen, but the file holds a secret that was masked.")
_RESPELLED = Undecided("What was written differs only in spacing or quoting.")


class Replayer:
    """`tolerated` are the programs whose writes are not the editing harness's doing."""

    def __init__(self, trace: Trace, tolerated: Container[Program], results: Results) -> None:
        self._trace, self._tolerated, self._reworks = trace, tolerated, results.reworks_edits
        self._guesses_from = results.guesses_from_lines

    def replay(
        self, edits: Sequence[Edit], path: str, writes: Sequence[Effect], history: Sequence[Effect]
    ) -> Replay:
        """For edits of one file that were under way together. `writes` are those in their time."""
        if edits[-1].removes:
            return Agrees() if any(write.removes(path) for write in writes) else Differs("", None)
        known_before = self._text_before(edits[0], path, writes[0], history)
        before = (known_before or "") if edits[0].is_whole else known_before
        try:
            outcomes = _outcomes(edits, before)
        except DoesNotApply as error:
            is_absent = len(edits) == 1 and self._is_absent(error.missing, before or "")
            return Differs(error.missing, before, is_of_before=True) if is_absent else _NO_MATCH
        if isinstance(outcomes, Undecided):
            return outcomes
        editor = writes[0].program
        others = [write for write in writes if write.program is not editor]
        last_own = [write for write in writes if write.program is editor][-1]
        is_shared = any(write.program in self._tolerated or self._reworks for write in others)
        digest = self._digest_after(
            path, last_own if is_shared else writes[-1], history, edits[-1].step.end_us
        )
        texts = next((texts for texts in outcomes if digest in digests(texts[-1])), None)
        if texts:
            return Agrees(texts[1:] if known_before is None else texts)
        if is_shared or self._was_changed_unseen(path, writes):
            return _OTHER_WRITER
        if digest is None:
            return _NO_AFTER
        return self._compare(path, outcomes, self._trace.texts.get(digest), is_formatted=bool(others))

    def _is_absent(self, missing: str, before: str) -> bool:
        """Whether the text is not there in any spelling, and the harness does not guess what was meant."""
        may_guess = self._guesses_from is not None and missing.strip().count("\n") + 1 >= self._guesses_from
        return not may_guess and MASK not in before and squeezed(missing) not in squeezed(before)

    def _was_changed_unseen(self, path: str, writes: Sequence[Effect]) -> bool:
        """Whether the user changed the file between two of the writes."""
        ends = [each.of.until_us for each in self._trace.versions.get(path, ())]
        between = (
            (one, other)
            for one, other in pairwise(ends)
            if writes[0].at_us < one and other < writes[-1].at_us
        )
        return any(not any(one < write.at_us < other for write in writes) for one, other in between)

    def _text_before(self, edit: Edit, path: str, first: Effect, history: Sequence[Effect]) -> str | None:
        start = self._trace.resolved(edit.source) if edit.source else path
        earlier = [each.of for each in self._trace.versions.get(start, ()) if each.of.until_us <= first.at_us]
        if not earlier or any(earlier[-1].until_us < each.at_us < first.at_us for each in history):
            return None
        return self._trace.texts.get(earlier[-1].sha256) if earlier[-1].exists else ""

    def _digest_after(self, path: str, write: Effect, history: Sequence[Effect], end_us: int) -> str | None:
        next_us = min((each.at_us for each in history if each.at_us > write.at_us), default=float("inf"))
        versions = (each.of for each in self._trace.versions.get(path, ()))
        held_next = (each for each in versions if write.at_us < each.until_us < next_us)
        soon = [version for version in held_next if version.since_us < write.at_us + _SOON_US]
        if soon:  # one that did not last until the harness asked the model again may be half written
            return next((each for each in soon if each.until_us >= end_us), soon[-1]).sha256
        return write.sha256 if write.settled_us < _SOON_US else None

    def _compare(
        self, path: str, outcomes: list[list[str]], written: str | None, *, is_formatted: bool
    ) -> Replay:
        expected = [texts[-1] for texts in outcomes]
        if written is None:
            is_decisive = not self._reworks and not is_formatted and MASK not in expected[0]
            return Differs(expected[0], None) if is_decisive and not path.endswith(".ipynb") else _ONLY_DIGEST
        if path.endswith(".ipynb") and notebook_cells(written) in map(notebook_cells, expected):
            return _HAS_SECRET if MASK in written else Agrees()
        if any(_agrees_but_for_secrets(text, written) for text in expected):
            return _HAS_SECRET if MASK in written + expected[0] else _RESPELLED
        is_reworked = (self._reworks or is_formatted) and squeezed(written) in map(squeezed, expected)
        return _RESPELLED if is_reworked else Differs(expected[0], written)


def squeezed(text: str) -> str:
    """Without what a formatter changes."""
    return re.sub(r"[\s'\"\\,;()\ufeff]+", "", text.translate(_PLAIN_PUNCTUATION))


def _outcomes(edits: Sequence[Edit], before: str | None) -> list[list[str]] | Undecided:
    """Each way in which the file may have gone through the edits. Raises DoesNotApply."""
    if before is None:
        return _NO_BEFORE if edits[0].operation else _NO_FORM
    ways = [[before.removeprefix("\ufeff").replace("\r\n", "\n")]]
    for edit in edits:
        if edit.operation is None:
            return _NO_FORM
        ways = [[*way, after] for way in ways for after in dict.fromkeys(edit.operation(way[-1]))]
        del ways[_MOST_OUTCOMES:]
    return ways


def digests(text: str) -> Collection[str | None]:
    """With each of the line endings and encodings that a harness may give it. A text with a masked secret has none."""
    ends = (
        () if MASK in text else (text, text + "\n", text.rstrip(), text.rstrip() + "\n", text.strip() + "\n")
    )
    forms = {form for end in ends for form in (end, end.replace("\r\n", "\n"), re.sub("\r?\n", "\r\n", end))}
    spellings = [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le")]
    encoded = ((mark + form).encode(encoding, "replace") for form in forms for mark, encoding in spellings)
    return {sha256(data).hexdigest() for data in encoded}


def _agrees_but_for_secrets(expected: str, written: str) -> bool:
    ours, theirs = _plain_lines(expected), _plain_lines(written)
    return len(ours) == len(theirs) and all(map(_may_be_the_same, ours, theirs))


def _may_be_the_same(one: str, other: str) -> bool:
    if MASK not in one + other:
        return one == other
    patterns = (
        (".*".join(map(re.escape, masked.split(MASK))), text) for masked, text in ((one, other), (other, one))
    )
    return any(re.fullmatch(pattern, text) for pattern, text in patterns)


def _plain_lines(text: str) -> list[str]:
    lines = text.removeprefix("\ufeff").translate(_PLAIN_PUNCTUATION).expandtabs().strip("\r\n").split("\n")
    return [line.rstrip() for line in lines]
