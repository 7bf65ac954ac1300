"""What the record, and the model, were told: each tool call with its result and the time in which it fell."""

import re
from bisect import bisect_right, insort
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from firsthand_reconciler.checks.environment.outcomes import Outcome, outcomes_of
from firsthand_reconciler.checks.environment.programs import FOREVER
from firsthand_reconciler.checks.environment.tools import Call, read_call
from firsthand_reconciler.checks.environment.trace import ModelClock
from firsthand_reconciler.description.environment import Role
from firsthand_reconciler.description.harness import Description
from firsthand_reconciler.records.rules import TYPED_COMMAND
from firsthand_reconciler.records.values import commands_of, parsed
from firsthand_reconciler.result import Row, Status
from firsthand_reconciler.units import MODEL_KINDS, Kind, Place, Unit, Witnessed

FENCED = re.compile(r"```\w*[ \t]*\n(.*?)\n```", re.DOTALL)

_NOT_OF_THIS_RUN = re.compile(r"inherited|(later|other|earlier)-session|provider-tool|other-choice")

_Numbered = tuple[int, Row]


@dataclass(eq=False)
class Step:
    """A call, from the request that it answers to the request that carried its result."""

    row: int
    call: Call
    place: Place | None  # None if only the model witness saw it
    call_id: str | None
    asked: tuple[str, ...]  # the commands as the model spelled them
    start_us: int
    end_us: int = FOREVER
    result_row: int | None = None
    result_place: Place | None = None
    outcomes: list[Outcome] = field(default_factory=list)  # one for each command, or one in all

    def covers(self, at_us: int) -> bool:
        """Whether it was under way then."""
        return self.start_us <= at_us <= self.end_us

    def outcome(self, index: int = 0) -> Outcome | None:
        """None if it has no result."""
        return self.outcomes[min(index, len(self.outcomes) - 1)] if self.outcomes else None


def rows_of_this_run(timeline: Sequence[Row], clock: ModelClock) -> list[_Numbered]:
    """Without what an earlier or another session did, each with its place in the timeline."""
    return [(index, row) for index, row in enumerate(timeline) if _is_of_this_run(row, clock)]


def steps_of(rows: list[_Numbered], clock: ModelClock, described: Description) -> list[Step]:
    """In the order of the timeline."""
    if not any(row.unit and row.unit.kind is Kind.TOOL_INPUT for _, row in rows):
        rows = list(_with_fenced_calls(rows))
    reader = _StepReader(rows, clock, described)
    for index, row in rows:
        reader.read(index, row)
    _drop_filed_apart(reader.steps, dict(rows))
    return reader.steps


def commands_in(units: Iterable[Unit], described: Description) -> Iterator[str]:
    """The commands that a record's calls ask for."""
    for unit in units:
        if unit.kind is Kind.TOOL_INPUT:
            yield from read_call(
                unit.tool or "", unit.text, unit.arguments, unit.commands, described
            ).commands


def _is_of_this_run(row: Row, clock: ModelClock) -> bool:
    if any(_NOT_OF_THIS_RUN.search(rule.name) for rule in row.rules):
        return False
    seen = row.witnessed
    was_only_resent = seen is not None and seen.kind in MODEL_KINDS and seen.event.seq in clock.sent
    return not was_only_resent or TYPED_COMMAND in row.rules


class _StepReader:
    def __init__(self, rows: list[_Numbered], clock: ModelClock, described: Description) -> None:
        self._clock, self._described = clock, described
        self._sent: dict[str | None, list[int]] = defaultdict(lambda: [0])  # by session
        for _, row in rows:
            if row.unit and row.witnessed and row.witnessed.kind not in MODEL_KINDS:
                insort(self._sent[row.unit.session], self._time(row.witnessed))
        self._waiting: dict[tuple[str | None, str | None], Step] = {}
        self._reply_us = 0
        self.steps: list[Step] = []

    def read(self, index: int, row: Row) -> None:
        side = row.unit or row.witnessed
        if row.witnessed and row.witnessed.kind in MODEL_KINDS and TYPED_COMMAND not in row.rules:
            self._reply_us = self._time(row.witnessed)
        if side and side.kind is Kind.TOOL_INPUT:
            self.steps.append(self._begin(index, row))
            self._waiting |= dict.fromkeys(_ids(row), self.steps[-1])
        elif side and side.kind is Kind.TOOL_RESULT:
            step = next((self._waiting[key] for key in _ids(row) if key in self._waiting), None)
            if step and step.result_row is None:
                self._finish(step, index, row)

    def _time(self, witnessed: Witnessed) -> int:
        return self._clock.times.get(witnessed.event.seq, 0)

    def _begin(self, index: int, row: Row) -> Step:
        unit, said = row.unit, row.witnessed
        side = unit or said
        assert side is not None
        arguments = parsed(side.text) if side.arguments is None else side.arguments
        asked = commands_of(said.tool, parsed(said.text)) if said and said.kind is Kind.TOOL_INPUT else ()
        call = read_call(
            side.tool or "", side.text, arguments, unit.commands if unit else asked, self._described
        )
        sent = self._sent[unit.session if unit else None]
        answers_a_request = TYPED_COMMAND not in row.rules
        start_us = sent[bisect_right(sent, self._reply_us) - 1] if answers_a_request else 0
        return Step(index, call, unit.place if unit else None, side.call_id, asked, start_us)

    def _finish(self, step: Step, index: int, row: Row) -> None:
        step.result_row, step.result_place = index, row.unit.place if row.unit else None
        # Where record and wire disagree, the two may not be the same result, so its time bounds nothing.
        is_disputed = row.unit is not None and row.status is Status.CONTRADICTED
        if row.witnessed and not is_disputed:
            step.end_us = self._time(row.witnessed) or FOREVER
        elif row.unit and row.unit.in_text and step.call.role is Role.EDIT:  # it is told only to the user
            step.end_us = next(
                (at_us for at_us in self._sent[row.unit.session] if at_us > self._reply_us), FOREVER
            )
        is_script = step.call.role is Role.SCRIPT
        step.outcomes = outcomes_of(
            row, self._described.results, len(step.call.commands), is_script=is_script
        )


def _ids(row: Row) -> Iterator[tuple[str | None, str | None]]:
    if row.unit:
        yield row.unit.session, row.unit.call_id
    if row.witnessed and row.witnessed.call_id:
        yield None, row.witnessed.call_id


def _drop_filed_apart(steps: list[Step], rows: dict[int, Row]) -> None:
    """A script's commands may also be filed as calls of their own, with their status. They ran once."""
    scripts: dict[str, Step] = {}
    for step in steps:
        row = rows[step.row]
        session = row.unit.session if row.unit else ""
        if step.call.role is Role.SCRIPT:
            scripts[session] = step
        elif row.witnessed is None and (script := scripts.get(session)):
            rest = Counter(script.call.commands) - Counter(step.call.commands)
            script.call = replace(script.call, commands=tuple(rest.elements()))


def _with_fenced_calls(rows: list[_Numbered]) -> Iterator[_Numbered]:
    """For an agent that files no calls: a reply's one code block, answered by an exit code, is a command."""
    for (index, row), (_, following) in zip(rows, rows[1:] + rows[-1:], strict=True):
        yield index, row
        reply, answer = row.unit, following.unit
        if reply and answer and reply.kind is Kind.MODEL_TEXT and answer.exit_code is not None:
            blocks = FENCED.findall(reply.text)
            if len(blocks) == 1:
                call = replace(reply, kind=Kind.TOOL_INPUT, commands=(blocks[0],), call_id=answer.call_id)
                yield index, replace(row, unit=call)
