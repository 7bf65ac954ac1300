"""Everything that the judges compare: the trace, the record's steps, and how the two were matched."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from firsthand_reconciler.checks.environment.claims import Claim, claims_of
from firsthand_reconciler.checks.environment.hooks import Hook, configured_programs
from firsthand_reconciler.checks.environment.matching import match
from firsthand_reconciler.checks.environment.programs import Program, with_ancestors
from firsthand_reconciler.checks.environment.steps import Step, rows_of_this_run, steps_of
from firsthand_reconciler.checks.environment.trace import Trace
from firsthand_reconciler.description.environment import Role
from firsthand_reconciler.description.harness import Description, Knowledge
from firsthand_reconciler.records.record import Record
from firsthand_reconciler.result import Row
from firsthand_reconciler.units import Kind, Place


@dataclass(frozen=True)
class Case:
    """One run."""

    trace: Trace
    knowledge: Knowledge
    record: Record | None
    rows: Sequence[Row]  # of this run
    steps: Sequence[Step]
    claims: Sequence[Claim]
    claimed: Mapping[Program, Claim]  # the programs of claimed commands, and all that they started
    configured: Mapping[Program, Hook]

    @property
    def described(self) -> Description:
        """What is known about the harness."""
        return self.knowledge.described

    @cached_property
    def open_steps(self) -> list[Step]:
        """The calls that may do anything."""
        is_open = (Role.OPEN, Role.SCRIPT)
        return [step for step in self.steps if step.call.role in is_open and step.result_row is not None]

    @cached_property
    def callers(self) -> set[Program]:
        """The programs that no command started and that called the model, with all that led to them."""
        return with_ancestors(
            each for each in self.trace.programs if each.called_model and each not in self.claimed
        )

    def texts(self, *kinds: Kind) -> Iterator[str]:
        """What this run's record, or else the wire, holds of these kinds."""
        sides = (row.unit or row.witnessed for row in self.rows)
        return (side.text for side in sides if side and side.kind in kinds)

    def place_near(self, at_us: int) -> Place | None:
        """The entry of the last call that had begun by then."""
        begun = (step for step in self.steps if step.start_us <= at_us)
        last = max(begun, key=lambda step: step.start_us, default=None)
        return last.place if last else None


def open_case(trace: Trace, timeline: Sequence[Row], knowledge: Knowledge, record: Record | None) -> Case:
    """Reads the steps, and finds the programs of each claimed command."""
    described = knowledge.described
    rows = rows_of_this_run(timeline, trace.model)
    steps = steps_of(rows, trace.model, described)
    claims = claims_of(steps)
    configured = configured_programs(trace, described)
    hooks = [program for program, hook in configured.items() if not hook.is_server]
    claimed = match(trace, claims, described.shell, hooks)
    return Case(trace, knowledge, record, [row for _, row in rows], steps, claims, claimed, configured)
