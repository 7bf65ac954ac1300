"""Collects all that the record and the model were told about one command's output."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from firsthand_reconciler.checks.environment.claims import Claim
from firsthand_reconciler.checks.outputs.told import readings
from firsthand_reconciler.description.outputs import Output
from firsthand_reconciler.records.values import dig
from firsthand_reconciler.result import Row
from firsthand_reconciler.units import Kind, Place


@dataclass(frozen=True)
class Account:
    """A text that claims to give a command's output."""

    text: str
    row: int
    place: Place | None
    is_unfinished: bool = False  # it says that the command goes on


class Results:
    """The results of one run."""

    def __init__(self, rows: Sequence[Row], way: Output) -> None:
        self._rows, self._way = rows, way
        self._polls: dict[tuple[str, str], list[int]] = defaultdict(list)  # by tool and command's name
        asked: dict[tuple[str, str | None], tuple[str, str]] = {}
        arguments = {poll.tool: poll.argument for poll in way.poll}
        for index, unit in ((index, row.unit) for index, row in enumerate(rows) if row.unit):
            if unit.kind is Kind.TOOL_INPUT and unit.tool in arguments:
                asked[unit.session, unit.call_id] = unit.tool, str(dig(unit.arguments, arguments[unit.tool]))
            elif unit.kind is Kind.TOOL_RESULT and (unit.session, unit.call_id) in asked:
                self._polls[asked.pop((unit.session, unit.call_id))].append(index)

    def of(self, claim: Claim) -> list[Account]:
        """Its result, the record's fuller copies of it, and then the result as each later poll continues it."""
        index = claim.step.result_row
        if index is None or claim.outcome is None:
            return []
        unit, text = self._rows[index].unit, claim.outcome.whole
        result = Account(text, index, claim.step.result_place, self._is_unfinished(text))
        copies = (
            Account(copy.text, index, copy.place, result.is_unfinished)
            for copy in (unit.copies if unit and unit.text == text else ())
            if copy.rule and copy.rule.unwitnessed
        )
        return [result, *copies, *self._continuations(result)]

    def submissions(self) -> Iterator[Account]:
        """What the record's closing note gives as the run's submission."""
        for index, unit in ((index, row.unit) for index, row in enumerate(self._rows) if row.unit):
            copies = {copy.place.field: copy for copy in unit.copies} if unit.kind is Kind.NOTE else {}
            if "submission" in copies:
                yield Account(copies["submission"].text, index, copies["submission"].place)
                if unit.text not in (copy.text for copy in unit.copies):
                    yield Account(unit.text, index, unit.place)

    def _is_unfinished(self, text: str) -> bool:
        return bool(self._way.unfinished and self._way.unfinished.search(text))

    def _continuations(self, result: Account) -> Iterator[Account]:
        for poll in self._way.poll:
            started = poll.started.match(result.text)
            so_far = self._body(result.text)
            for index in self._polls[poll.tool, started[1]] if started else ():
                unit = self._rows[index].unit
                if unit is None or index < result.row or self._body(unit.text) == unit.text:
                    continue  # a result without the usual words says that the poll failed
                so_far += self._body(unit.text)
                yield Account(so_far, index, unit.place, self._is_unfinished(unit.text))
                if not self._is_unfinished(unit.text):
                    break

    def _body(self, text: str) -> str:
        return next(readings(text, self._way.note)).pieces[0]
