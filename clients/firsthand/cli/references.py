"""The argument RUN, for which FILE:LINE or a commit may stand."""

import os
import re
from typing import TYPE_CHECKING

import click

from firsthand.cli.output import one_line, say, tell

if TYPE_CHECKING:
    from firsthand.git.blaming import BlamedLine
    from firsthand.git.runs import WitnessedRun

_WIDTH = 200
_LIKE_A_NAME = re.compile(r"(?!HEAD$|[0-9a-f]{7,}$)[\w./-]+")


def to_run(context: click.Context, parameter: click.Parameter, reference: str | None) -> str | None:
    """A callback that gives the run's id for a line or a commit, and says on standard error how it got there."""
    if reference is None or context.resilient_parsing:
        return reference
    from firsthand.git.naming import named_run

    named = named_run(reference, context.params.get("trust"))
    if named is None:
        return reference
    _explain(reference, named.run, named.line)
    return named.run.id


def to_run_for_good(context: click.Context, parameter: click.Parameter, reference: str | None) -> str | None:
    """For what cannot be undone. A run's mistyped name must not be taken for a branch or a tag."""
    return reference if _LIKE_A_NAME.fullmatch(reference or "") else to_run(context, parameter, reference)


def _explain(reference: str, run: "WitnessedRun", line: "BlamedLine | None") -> None:
    from firsthand.cli.printing import clipped
    from firsthand.git.explaining import reasons
    from firsthand.git.masking import secrets_in

    mask = secrets_in([run], os.environ).mask
    step = line.step if line else None
    where = f"step {step.number} of " if step else ""
    tell(one_line(f"{reference} was written by {where}run {mask(run.report.title)}."))
    for heading, text in reasons(line) if line else ():
        say(f"  {heading:<15} {clipped(mask(text), _WIDTH)}", err=True)
    if step and step.event:
        event = f"{step.event.writer}:{step.event.seq}"
        say(one_line(f"  {'In full':<15} firsthand show {run.id[:12]} --event {event}"), err=True)
