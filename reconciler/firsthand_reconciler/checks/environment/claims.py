"""The claim that one command ran, and the programs that were found for it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from firsthand_reconciler.checks.environment.outcomes import Outcome
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.shell import Piece, Script, parse
from firsthand_reconciler.checks.environment.spelling import Spelling
from firsthand_reconciler.checks.environment.steps import Step
from firsthand_reconciler.checks.environment.tools import APPLYING_A_PATCH


@dataclass(eq=False)
class Claim:
    """Most harnesses hand a command whole to a new shell, or split it and run it: one program *carries* it.

    A persistent shell, or a shell that is given the command inside more text, shows only its *pieces*.
    """

    step: Step
    command: str
    texts: tuple[str, ...]  # as filed, and as the model spelled it
    outcome: Outcome | None
    carrier: Program | None = None
    pieces: dict[Piece, Program] = field(default_factory=dict)
    host: Program | None = None  # a shell whose -c text holds the command among other things
    programs: list[Program] = field(default_factory=list)  # all that it accounts for directly
    on_time: bool = True
    rewritten_as: str | None = None  # what its carrier was given instead, after a hook had run

    @cached_property
    def script(self) -> Script:
        """The command, read."""
        return parse(self.command)

    @cached_property
    def spelling(self) -> Spelling:
        """For comparing the command with programs."""
        return Spelling(self.command, self.script)

    @property
    def is_denied(self) -> bool:
        """Whether its result says that it was not carried out."""
        return self.outcome is not None and self.outcome.denies_execution

    @property
    def may_outlast_result(self) -> bool:
        """Whether the result leaves open that the command went on."""
        unfinished = not self.outcome or not self.outcome.codes or min(self.outcome.codes) < 0
        return self.step.call.in_background or unfinished


def claims_of(steps: Iterable[Step]) -> list[Claim]:
    """A harness applies a patch itself, also where the model spells that as a command."""
    return [
        Claim(step, command, (command, *step.asked[index : index + 1]), step.outcome(index))
        for step in steps
        for index, command in enumerate(step.call.commands)
        if command.strip() and not APPLYING_A_PATCH.match(command)
    ]
