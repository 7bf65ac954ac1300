"""`firsthand expire`."""

import os
import re
import sys
from typing import TYPE_CHECKING

import click

from firsthand.cli.output import Exit, complain, one_line, progress, say, say_json, tell
from firsthand_proto.text import format_time, now_us

if TYPE_CHECKING:
    from firsthand.auditing.evidence.expiring import Expiry

# No `m`: whoever means months by it must not lose every run that is a few minutes old.
_AGE = re.compile(r"(\d{1,9}(?:\.\d+)?)\s*(s|sec|second|min|minute|h|hr|hour|d|day|w|week)s?")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


@click.command(short_help="Erase every run that has reached an age.")
@click.option(
    "--older-than",
    "age",
    required=True,
    metavar="AGE",
    help="Erase the runs whose last event reached the ledger longer ago than this, such as 90d, 12w or 36h.",
)
@click.option("--team", metavar="NAME", help="Erase only this team's runs.")
@click.option("--dry-run", is_flag=True, help="List the runs that would be erased, and erase nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
def command(age: str, team: str | None, dry_run: bool, as_json: bool) -> None:
    """Erase every run that has reached an age, but for those that are open or under a hold.

    Hashes, signatures, proofs and filed verdicts stay, as after `firsthand erase`. It needs an auditor that
    was enrolled with --may-erase, and a team's auditor erases only that team's runs.

    Exits 0 once the text is gone from the ledger's disk. If something is in the way, it says what and exits 3.

    \b
    Examples:
      firsthand expire --older-than 90d --dry-run
      firsthand expire --older-than 30d --team payments
    """
    before_us = _moment(age)

    from firsthand.auditing.evidence import expiring
    from firsthand.sdk.ledger import connect

    with connect() as ledger:
        if not dry_run:
            ledger.check_may_erase()
        expiry = expiring.find_expired(ledger, before_us, team)
        if expiry.due and not dry_run:
            with progress("Erasing runs") as report:
                expiring.record_erasures(ledger, expiry, f"expired: older than {age.strip()}", report)
            with progress("Clearing the disk") as report:
                expiring.finish_erasures(ledger, expiry, report)
        team = team or ledger.scope.team
    if as_json:
        before = format_time(before_us)
        say_json({"format": 1, "dry_run": dry_run, "before": before, "team": team, **_to_json(expiry)})
    else:
        _show(expiry, before_us, team, dry_run)
    _warn(expiry)
    if expiry.refused or expiry.unfinished:
        sys.exit(Exit.INCOMPLETE)


def _moment(age: str) -> int:
    parts = _AGE.fullmatch(age.strip().lower())
    if parts is None:
        advice = "write a number and one of w, d, h, min and s, as in 90d. Give months and years in days"
        raise click.BadParameter(advice, param_hint="--older-than")
    return max(1, now_us() - int(float(parts[1]) * _SECONDS[parts[2][0]] * 1e6))


def _to_json(expiry: "Expiry") -> dict[str, object]:
    lists = {"expired": expiry.due, "held": expiry.held, "open": expiry.open, "unfinished": expiry.unfinished}
    ids = {name: [run.id for run in runs] for name, runs in lists.items()}
    return {**ids, "refused": expiry.refused, "obstacle": expiry.obstacle if expiry.unfinished else None}


def _show(expiry: "Expiry", before_us: int, team: str | None, dry_run: bool) -> None:
    from firsthand_reconciler.secrets import Secrets

    secrets = Secrets(os.environ)
    for run in expiry.due:
        say(one_line(f"{run.id[:12]}  {format_time(run.received_us)}  {secrets.mask(run.name)}".rstrip()))
    verb = "Would erase" if dry_run else "Recorded the erasure of" if expiry.unfinished else "Erased"
    whose = f" of team {team}" if team else ""
    say(f"{verb} {_runs(len(expiry.due))}{whose} from before {format_time(before_us)}.")
    if unjudged := sum(not run.verdict for run in expiry.due):
        say(f"Of those, {unjudged:,} had no verdict filed. `firsthand audit --all --file` files verdicts.")
    if expiry.held:
        say(f"Passed over {_runs(len(expiry.held))} under a hold, which `firsthand hold --list` shows.")
    if expiry.open:
        say(f"Passed over {_runs(len(expiry.open))} still open.")


def _warn(expiry: "Expiry") -> None:
    for run in expiry.open:
        tell(f"run {run.id[:12]} is still open. If it was abandoned: firsthand close {run.id[:12]}")
    for refused, why in expiry.refused.items():
        complain(f"run {refused[:12]} was not erased: {why}")
    if expiry.unfinished:
        complain(
            f"the text of {_runs(len(expiry.unfinished))} may still be on the disk: {expiry.obstacle}. "
            "Once that is put right, run this again; the ledger also keeps trying."
        )


def _runs(count: int) -> str:
    return "1 run" if count == 1 else f"{count:,} runs"
