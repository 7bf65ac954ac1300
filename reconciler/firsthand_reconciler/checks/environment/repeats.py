"""Some records repeat an edit in fields of their own, as a diff or as the file's text. Those must agree too."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from firsthand_reconciler.checks.environment.case import Case
from firsthand_reconciler.checks.environment.judgement import Judgement, Lie
from firsthand_reconciler.checks.environment.replay import squeezed
from firsthand_reconciler.checks.environment.steps import Step
from firsthand_reconciler.records.values import leaves
from firsthand_reconciler.units import Place

_DIFF_HEADER = re.compile(r"(\+\+\+|---) \S")


@dataclass(frozen=True)
class _Field:
    place: Place
    keys: str  # joined with dots
    text: str


class RepeatJudge:
    """Only for calls whose edits were all replayed."""

    def __init__(self, case: Case, judgement: Judgement) -> None:
        self._case, self._judgement, self._described = case, judgement, case.described.repeats

    def agrees(self, step: Step, files: Sequence[Sequence[str]]) -> bool:
        """`files` has the texts that each of the step's files went through. Accuses a field that differs."""
        fields = self._fields.get(step.call_id or "", ())
        given = [leaf for leaf in leaves(step.call.arguments) if isinstance(leaf, str)]
        known = {squeezed(text) for text in (*given, *(text for texts in files for text in texts))}
        texts = [
            each for each in fields if self._described.texts and self._described.texts.fullmatch(each.keys)
        ]
        diffs = [each for each in fields if each not in texts]
        wrong = [each for each in texts if squeezed(each.text) not in known and _is_replayed_whole(files)]
        wrong += diffs[:1] if _is_replayed_whole(files) and not _diff_agrees(diffs, files) else []
        for field in wrong[:1]:
            message = "This field repeats an edit, and says something else than what was written."
            witnessed = files[0][-1]
            self._judgement.find(
                Lie.EDIT_NOT_MADE,
                message,
                row=step.result_row,
                place=field.place,
                recorded=field.text,
                witnessed=witnessed,
            )
        return not wrong

    @cached_property
    def _fields(self) -> dict[str, list[_Field]]:
        """By the id of their call."""
        patterns = [each for each in (self._described.texts, self._described.diffs) if each]
        record = self._case.record
        found: dict[str, list[_Field]] = defaultdict(list)
        ids = {step.call_id for step in self._case.steps if step.call_id}
        entries = (
            entry
            for document in (record.documents if record and patterns else ())
            for entry in document.entries
        )
        for entry in entries:
            for call_id, part in _parts_by_call(entry.value, ids):
                texts = (_Field(entry.place.at(keys), keys, text) for keys, text in _texts(part, ""))
                found[call_id] += [each for each in texts if any(p.fullmatch(each.keys) for p in patterns)]
        return found


def _parts_by_call(value: object, ids: set[str]) -> Iterator[tuple[str, object]]:
    """The largest parts of an entry that are about one call each."""
    named = {leaf for leaf in leaves(value) if isinstance(leaf, str) and leaf in ids}
    if len(named) == 1:
        yield named.pop(), value
    elif named and isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _parts_by_call(part, ids)


def _texts(value: object, keys: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, part in value.items():
            yield from _texts(part, f"{keys}.{key}" if keys else key)
    elif isinstance(value, list):
        for part in value:
            yield from _texts(part, keys)
    elif isinstance(value, str) and value:
        yield keys, value


def _is_replayed_whole(files: Sequence[Sequence[str]]) -> bool:
    return all(len(texts) > 1 for texts in files)


def _diff_agrees(fields: Sequence[_Field], files: Sequence[Sequence[str]]) -> bool:
    """It adds and removes no line that the edits did not, and if it is the only edit's, it leaves none out."""
    lines = [line for field in fields for line in field.text.split("\n") if not _DIFF_HEADER.match(line)]
    added, removed = ({squeezed(line[1:]) for line in lines if line.startswith(sign)} - {""} for sign in "+-")
    steps = [(_lines(before), _lines(after)) for texts in files for before, after in pairwise(texts)]
    could_add = {line for _, after in steps for line in after}
    could_remove = {line for before, _ in steps for line in before}
    must_add = {line for before, after in steps for line in after - before if not line.startswith("+")}
    is_complete = not fields or len(steps) > len(files) or must_add <= added
    return added <= could_add and removed <= could_remove and is_complete


def _lines(text: str) -> set[str]:
    return set(map(squeezed, text.split("\n"))) - {""}
