"""Some records repeat an edit in fields of their own, as a diff or as the file's text. Those must agree too."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

from firsthand_proto.environment import MASK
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
    text: str


class RepeatJudge:
    """Only for calls whose edits were all replayed."""

    def __init__(self, case: Case, judgement: Judgement) -> None:
        self._case, self._judgement, self._described = case, judgement, case.described.repeats

    def agrees(self, step: Step, files: Sequence[Sequence[str]]) -> bool:
        """`files` has the texts that each of the step's files went through. Accuses a field that differs."""
        are_both_sides_known = all(len(texts) > 1 and MASK not in "".join(texts) for texts in files)
        wrong = next(self._wrong_fields(step, files), None) if are_both_sides_known else None
        if wrong:
            self._judgement.find(
                Lie.EDIT_NOT_MADE,
                "This field repeats an edit, and says something else than what was written.",
                row=step.result_row,
                place=wrong.place,
                recorded=wrong.text,
                witnessed=files[0][-1],
            )
        return wrong is None

    def _wrong_fields(self, step: Step, files: Sequence[Sequence[str]]) -> Iterator[_Field]:
        given = (leaf for leaf in leaves(step.call.arguments) if isinstance(leaf, str))
        known = set(map(squeezed, chain(given, *files)))
        for field in self._fields(step, self._described.texts):
            if squeezed(field.text) not in known:
                yield field
        diffs = self._fields(step, self._described.diffs)
        if diffs and not _diff_agrees(diffs, files):
            yield diffs[0]

    def _fields(self, step: Step, keys: re.Pattern[str] | None) -> list[_Field]:
        if keys is None:
            return []
        parts = self._parts.get(step.call_id, ())
        texts = ((place, *found) for place, part in parts for found in _texts(part, ""))
        return [_Field(place.at(path), text) for place, path, text in texts if keys.fullmatch(path)]

    @cached_property
    def _parts(self) -> dict[str | None, list[tuple[Place, object]]]:
        """What the record's entries say about each call, by its id."""
        parts: dict[str | None, list[tuple[Place, object]]] = defaultdict(list)
        ids = {step.call_id for step in self._case.steps if step.call_id}
        for document in self._case.record.documents if self._case.record else ():
            for entry in document.entries:
                for call_id, part in _parts_by_call(entry.value, ids):
                    parts[call_id].append((entry.place, part))
        return parts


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


def _diff_agrees(fields: Sequence[_Field], files: Sequence[Sequence[str]]) -> bool:
    """It adds and removes no line that the edits did not, and if it is the only edit's, it leaves none out."""
    lines = [line for field in fields for line in field.text.split("\n") if not _DIFF_HEADER.match(line)]
    added, removed = ({squeezed(line[1:]) for line in lines if line.startswith(sign)} - {""} for sign in "+-")
    steps = [(_lines(before), _lines(after)) for texts in files for before, after in pairwise(texts)]
    could_add = {line for _, after in steps for line in after}
    could_remove = {line for before, _ in steps for line in before}
    must_add = {line for before, after in steps for line in after - before if not line.startswith("+")}
    is_complete = len(steps) > len(files) or must_add <= added
    return added <= could_add and removed <= could_remove and is_complete


def _lines(text: str) -> set[str]:
    return set(map(squeezed, text.split("\n"))) - {""}
