"""Keeps each change of a file's content with the step that owns it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from firsthand_reconciler.checks.environment.case import Case
from firsthand_reconciler.checks.environment.histories import Histories
from firsthand_reconciler.checks.environment.steps import Step
from firsthand_reconciler.checks.environment.trace import Effect, Version


@dataclass(frozen=True)
class StepChange:
    """The diff between two versions of a file. With several steps, all of them wrote it in between."""

    path: str  # relative to the workspace
    version: Version
    steps: tuple[Step, ...]
    is_traced: bool

    def to_json(self) -> dict[str, Any]:
        """For a report."""
        steps = [
            {"row": step.row, "where": step.place.to_json() if step.place else None} for step in self.steps
        ]
        by = "step" if steps else "other" if self.is_traced else "outside"
        fields = {"path": self.path, "diff": self.version.of.diff, "after": self.version.of.sha256}
        return {**fields, "by": by, "steps": steps, **self.version.event.to_json()}


def step_changes(
    case: Case, histories: Histories, edited: Mapping[tuple[Effect, str], Step]
) -> Iterator[StepChange]:
    """For each file, in order of time."""
    for path, versions in case.trace.versions.items():
        earlier_us = 0
        for version in versions:
            effects = histories.between(path, earlier_us + 1, version.of.until_us)
            owners = (edited.get((effect, path)) or _commands_step(case, effect) for effect in effects)
            earlier_us = version.of.until_us
            if version.of.diff:
                yield StepChange(
                    version.of.path, version, tuple(dict.fromkeys(filter(None, owners))), bool(effects)
                )


def _commands_step(case: Case, effect: Effect) -> Step | None:
    if claim := case.claimed.get(effect.program):
        return claim.step
    # A persistent shell opens a command's files itself.
    typed = (claim.step for claim in case.claims if not claim.carrier and claim.step.covers(effect.at_us))
    return next(typed, None) if effect.program.is_shell else None
