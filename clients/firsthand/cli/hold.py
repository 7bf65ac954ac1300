"""`firsthand hold`."""

import os
import sys
from typing import TYPE_CHECKING

import click

from firsthand.cli.output import Exit, one_line, say, say_json, tell
from firsthand.cli.references import to_run
from firsthand_proto.events import Standing
from firsthand_proto.text import format_time

if TYPE_CHECKING:
    from firsthand.sdk.ledger import Ledger
    from firsthand.sdk.reading import RunInfo


def _to_runs(
    context: click.Context, parameter: click.Parameter, references: tuple[str, ...]
) -> tuple[str, ...]:
    return tuple(to_run(context, parameter, each) or each for each in references)


@click.command(short_help="Keep a run from being erased.")
@click.argument("references", metavar="[RUN]...", nargs=-1, callback=_to_runs)
@click.option(
    "--reason", default="", help="Say why the run is held. Only auditors see this, and it is kept for ever."
)
@click.option("--release", is_flag=True, help="Release the holds that this auditor placed on the run.")
@click.option(
    "--all", "every", is_flag=True, help="Release other auditors' holds too, which needs the right to erase."
)
@click.option(
    "--list", "listing", is_flag=True, help="List the holds that are in force, on these runs or on all."
)
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object for each hold that is in force.")
def command(
    references: tuple[str, ...], reason: str, release: bool, every: bool, listing: bool, as_json: bool
) -> None:
    """Keep a run from being erased, by `expire` or by `erase`, until the hold is released.

    Any auditor of the run can place a hold, also while the run is open. The run's own writers cannot see it.
    --release exits 3 if another auditor's hold remains.

    \b
    Examples:
      firsthand hold 3f9a61c2 --reason "incident 4711"
      firsthand hold --list
      firsthand hold 3f9a61c2 --release
    """
    if sum(map(bool, (reason, release, listing))) > 1 or (every and not release):
        raise click.UsageError("give only one of --reason, --release and --list; --all goes with --release")
    if not (references or listing):
        raise click.UsageError("name a RUN, or give --list")

    from firsthand.auditing.evidence.loading import resolve
    from firsthand.sdk.ledger import connect

    with connect() as ledger:
        ledger.credential(Standing.AUDITOR)  # any other writer would be told that nothing is held
        runs = [resolve(ledger, each) for each in references] or list(ledger.runs(held=True))
        still_held = False
        for run in runs:
            if release:
                still_held |= _release(ledger, run, every)
            elif not listing:
                ledger.hold(run.id, reason)
                tell(f"run {run.id[:12]} is held, and cannot be erased until the hold is released")
            _show(ledger, run, as_json)
    if not runs:
        tell("no run is held")
    if still_held:
        sys.exit(Exit.INCOMPLETE)


def _release(ledger: "Ledger", run: "RunInfo", every: bool) -> bool:
    remaining = ledger.release(run.id, every=every)
    if remaining:
        tell(f"run {run.id[:12]} is still under another auditor's hold; --release --all lifts that too")
    else:
        tell(f"run {run.id[:12]} {'is no longer' if run.held else 'was not'} held")
    return bool(remaining)


def _show(ledger: "Ledger", run: "RunInfo", as_json: bool) -> None:
    from firsthand_reconciler.secrets import Secrets

    secrets = Secrets(os.environ)
    for hold in ledger.holds(run.id):
        name, reason, since = secrets.mask(run.name), secrets.mask(hold.reason), format_time(hold.placed_us)
        if as_json:
            facts = {"reason": reason, "placed_by": hold.placed_by, "placed_at": since}
            say_json({"format": 1, "run": run.id, "name": name, **facts})
        else:
            say(one_line(f"{run.id[:12]}  {name}  held by {hold.placed_by} since {since}  {reason}".rstrip()))
