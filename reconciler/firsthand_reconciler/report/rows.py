"""The rows of the page's timeline: the conversation's, and between them what only the environment witness saw."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from firsthand_reconciler.happened import Ran
from firsthand_reconciler.report.report import Report
from firsthand_reconciler.result import Check, Finding, Observation, Row, Status
from firsthand_reconciler.units import MODEL_KINDS, Kind, Place

_NOT_IN_THE_RECORD = "not in the record"
_COMMAND = "command"


@dataclass
class PageRow:
    """`findings` are numbered by their causes."""

    number: str
    row: Row
    findings: list[tuple[int, Finding]] = field(default_factory=list)

    @property
    def kind(self) -> str:
        side = self.row.unit or self.row.witnessed
        return side.kind if side else _COMMAND

    @property
    def status(self) -> str:
        """In words."""
        return self.row.status if self.row.unit else _NOT_IN_THE_RECORD

    @property
    def author(self) -> str:
        """Words that the record gives to the model are the harness's until a witness has heard them."""
        row = self.row
        was_heard = row.witnessed is not None and row.status in (Status.CORROBORATED, Status.EXCUSED)
        return "model" if was_heard and row.unit and row.unit.kind in MODEL_KINDS else "harness"

    @property
    def contrary(self) -> list[Finding]:
        """What the environment witness saw instead."""
        return [finding for _, finding in self.findings if _is_by_environment(finding)]


class Rows:
    """Row N is the timeline's Nth. Rows that follow it and are in no record are N-1, N-2 and so on."""

    def __init__(self, report: Report) -> None:
        self._own = [PageRow(str(number), row) for number, row in enumerate(report.audit.timeline, 1)]
        self._after: dict[int, list[PageRow]] = defaultdict(list)
        self._calls = {
            each.row.unit.place: index
            for index, each in enumerate(self._own)
            if each.row.unit and each.row.unit.kind is Kind.TOOL_INPUT
        }
        self.of_cause: dict[int, PageRow] = {}
        for ran in report.audit.happened.unnamed:
            self._add_unnamed(ran)
        for number, cause in enumerate(report.causes, 1):
            for finding in cause.findings:
                self._add_finding(number, finding)

    def __iter__(self) -> Iterator[PageRow]:
        yield from self._after.get(-1, ())
        for index, own in enumerate(self._own):
            yield own
            yield from self._after.get(index, ())

    def _add_unnamed(self, ran: Ran) -> None:
        seen = Observation(f"ran during a tool call, and {ran.ending}", ran.command, (ran.event,))
        self._insert(-1 if ran.row is None else ran.row, Row(None, None, Status.UNWITNESSED, (), (seen,)))

    def _add_finding(self, number: int, finding: Finding) -> None:
        if finding.row is not None:
            row = self._own[finding.row]
        elif number in self.of_cause:
            row = self.of_cause[number]
        elif _is_by_environment(finding):
            row = self._insert(
                self._calls.get(finding.place or Place(), -1), Row(None, None, Status.CONTRADICTED)
            )
        else:
            return
        row.findings.append((number, finding))
        self.of_cause.setdefault(number, row)

    def _insert(self, index: int, row: Row) -> PageRow:
        following = self._after[index]
        following.append(PageRow(f"{index + 1}-{len(following) + 1}", row))
        return following[-1]


def _is_by_environment(finding: Finding) -> bool:
    return finding.check is Check.ENVIRONMENT or finding.culprit is not None
