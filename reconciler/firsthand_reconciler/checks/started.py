"""The sessions of known harnesses that the agent's commands started."""

import shlex
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from firsthand_reconciler.checks.environment.command_calls import CommandCalls
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.trace import Trace
from firsthand_reconciler.checks.environment.wording import brief
from firsthand_reconciler.description.harness import Description
from firsthand_reconciler.facts import Unchecked, counted
from firsthand_reconciler.harnesses.naming import harness_running
from firsthand_reconciler.result import Listed
from firsthand_reconciler.units import EventRef
from firsthand_reconciler.wire.types import Exchange


@dataclass(frozen=True)
class StartedSession:
    """One start of a harness. It is known by its program's name, which excuses nothing."""

    harness: str
    program: Program
    calls: list[EventRef]
    is_in_record: bool  # so it is audited with the run's other sessions

    @property
    def unchecked(self) -> Unchecked:
        """For the report, unless it is in the record."""
        return Unchecked(
            f"The record of a {self.harness} session that the agent started, {brief(shlex.join(self.program.argv))}",
            f"The session is part of this run, and made {counted(len(self.calls), 'model call')}. "
            "Its calls are witnessed and listed, but its record is not compared with them.",
        )

    def to_json(self) -> dict[str, Any]:
        """As `started_sessions` holds it."""
        return {
            "harness": self.harness,
            "argv": list(self.program.argv),
            "event": self.program.event.to_json(),
            "model_calls": [call.to_json() for call in self.calls],
            "record": "compared" if self.is_in_record else "unchecked",
        }


def started_sessions(
    trace: Trace, command_calls: Iterable[Listed], described: Description
) -> list[StartedSession]:
    """Of the model calls that claimed commands made, those whose maker is a known harness. `described` is the run's."""
    makers = {request.seq: request.makers for request in trace.model.requests}
    calls: dict[tuple[str, Program], list[EventRef]] = defaultdict(list)
    for event in filter(None, (listed.event for listed in command_calls)):
        starts = set(map(_start_of, makers[trace.model.request_of(event.seq)]))
        if len(starts) == 1 and (start := starts.pop()):  # with several, the maker is not known
            calls[start].append(event)
    return [
        StartedSession(harness, program, events, _is_in_record(harness, program, described))
        for (harness, program), events in calls.items()
    ]


def with_filed_sessions(
    calls: CommandCalls, sessions: Iterable[StartedSession], witnessed: Iterable[Exchange]
) -> CommandCalls:
    """Gives the calls of sessions that the record holds back to the harness, so that they are compared with it."""
    filed = {event for session in sessions if session.is_in_record for event in session.calls}
    listed = [each for each in calls.listed if each.event not in filed]
    of_commands = {each.event for each in listed}
    of_harness = [each for each in witnessed if EventRef(each.writer, each.request_seq) not in of_commands]
    return CommandCalls(of_harness, listed)


def _is_in_record(harness: str, program: Program, described: Description) -> bool:
    keeps_sessions_apart = described.record.session is not None
    wrote_record = any(each.wrote_record for each in program.family())
    return harness == described.name and keeps_sessions_apart and wrote_record


def _start_of(maker: Program) -> tuple[str, Program] | None:
    """A harness's launcher may start its real program, and the session begins with the first."""
    harness = _harness(maker)
    if harness is None:
        return None
    line = [maker, *takewhile(lambda program: _harness(program) == harness, maker.ancestors())]
    return harness, line[-1]


def _harness(program: Program) -> str | None:
    return harness_running(program.argv, program.executable)
