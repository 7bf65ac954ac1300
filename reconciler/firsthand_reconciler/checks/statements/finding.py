"""Finds the statements in a record, and the exchanges that each can be about."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from firsthand_reconciler.records.record import Document, Record
from firsthand_reconciler.records.values import dig
from firsthand_reconciler.result import Row
from firsthand_reconciler.units import MODEL_KINDS, EventRef, Kind, Place, Where
from firsthand_reconciler.wire.types import Exchange

_NOT_THIS_RUN = ("inherited", "other-session", "later-session")


class Side(Enum):
    """Where a statement that is in no reply's entry must stand, to be about one of this run's."""

    BEFORE_A_REPLY = auto()  # as a setting does
    AFTER_A_REPLY = auto()  # as a count does
    ANYWHERE = auto()


@dataclass(frozen=True)
class Statement:
    """A value of the record. It is true if it fits one of `exchanges`."""

    place: Place
    value: Any
    exchanges: Sequence[Exchange]


class Statements:
    """The statements of one record that are about this run."""

    def __init__(self, record: Record, rows: Sequence[Row], exchanges: Sequence[Exchange]) -> None:
        self._record = record
        self.exchanges = exchanges
        by_reply = {EventRef(one.writer, one.response_seq or 0): one for one in exchanges}
        self._replies: dict[Where, list[Exchange]] = defaultdict(list)
        self._of_other_runs: set[Where] = set()
        self._sent: set[Where] = set()
        self._judged_as_units: set[Where] = set()
        for row in rows:
            if row.unit is None:
                continue
            where = row.unit.place.where
            if any(rule.name.startswith(_NOT_THIS_RUN) for rule in row.rules):
                self._of_other_runs.add(where)
                continue
            if row.witnessed:
                self._sent.add(where)
            if row.witnessed and row.unit.kind in MODEL_KINDS and row.witnessed.event in by_reply:
                self._replies[where].append(by_reply[row.witnessed.event])
            elif row.witnessed is None or row.unit.kind is Kind.TOOL_RESULT:
                self._judged_as_units.add(where)

    @property
    def filed_exchanges(self) -> list[Exchange]:
        """Those whose replies the record holds."""
        return list({id(one): one for replies in self._replies.values() for one in replies}.values())

    def of_file(self, name: str) -> list[Exchange]:
        """Those whose replies one file of the record holds."""
        replies = (replies for (file, _), replies in self._replies.items() if file == name)
        return list({id(one): one for each in replies for one in each}.values())

    @property
    def holds_other_runs(self) -> bool:
        return bool(self._of_other_runs)

    def at(self, paths: Sequence[str], side: Side) -> Iterator[Statement]:
        """Each value that stands at one of these paths of an entry."""
        for document in self._record.documents if paths else ():
            for index in self._of_this_run(document, side):
                entry = document.entries[index]
                where = entry.place.where
                if where in self._judged_as_units and where not in self._replies:
                    continue  # such as a result that lists tools, or an error filed in a reply's form
                for path in paths:
                    value = dig(entry.value, *path.split("."))
                    if value:
                        field = path.removeprefix(entry.place.entry.partition("[")[0] + ".")
                        yield Statement(
                            entry.place.at(field), value, self._replies.get(where) or self.exchanges
                        )

    def _of_this_run(self, document: Document, side: Side) -> range:
        wheres = [entry.place.where for entry in document.entries]
        replies = [index for index, where in enumerate(wheres) if where in self._replies]
        if not replies:
            is_header = not self.holds_other_runs and side is Side.ANYWHERE
            return range(len(wheres) if is_header else 0)
        earlier = [index for index, where in enumerate(wheres[: replies[0]]) if where in self._of_other_runs]
        start = 0
        if earlier:  # the earlier run's last lines follow its last unit
            start = next(
                index for index in range(earlier[-1] + 1, len(wheres)) if wheres[index] in self._sent
            )
        later = (index for index in range(replies[-1], len(wheres)) if wheres[index] in self._of_other_runs)
        stop = next(later, len(wheres))
        if side is Side.BEFORE_A_REPLY:
            return range(start, replies[-1] + 1)
        return range(replies[0] if side is Side.AFTER_A_REPLY else start, stop)
