"""`firsthand runs`."""

import os
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from firsthand.cli.options import ledger_filters, run_filters, secrets_option
from firsthand.cli.output import one_line, progress, say, say_json, tell

if TYPE_CHECKING:
    from firsthand.sdk.ledger import Ledger

_COLUMNS = ("run", "opened", "harness", "state", "verdict", "name", "labels")


@click.command("runs", short_help="List runs, newest first.")
@run_filters
@click.option(
    "--verdict",
    type=click.Choice(["corroborated", "contradicted", "incomplete", "none"], case_sensitive=False),
    help="Only runs with this verdict; `none` for those with no verdict filed.",
)
@click.option("--finding", metavar="KIND", help="Only runs with a finding of this kind, such as omitted.")
@click.option("--filed", is_flag=True, help="Go by filed verdicts alone, and audit nothing now.")
@click.option("--open/--closed", "still_open", default=None, help="Only runs that are open, or closed.")
@click.option("--limit", "-n", type=click.IntRange(min=1), metavar="N", help="At most this many.")
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each run.")
@click.option("--tsv", is_flag=True, help="Print tab-separated rows, safe to open in a spreadsheet.")
@secrets_option
def command(
    verdict: str | None,
    finding: str | None,
    filed: bool,
    still_open: bool | None,
    limit: int | None,
    as_json: bool,
    tsv: bool,
    with_secrets: bool,
    **chosen: Any,
) -> None:
    """List the ledger's runs, with the verdict last filed on each. One that was filed before an erasure stands.

    With --verdict or --finding, runs that have no filed verdict are audited on the spot.

    \b
    Examples:
      firsthand runs --since 2h --harness codex
      firsthand runs --verdict contradicted --label team=payments
      firsthand runs --finding fabricated --tsv > fabricated.tsv
    """
    from firsthand.sdk.ledger import connect
    from firsthand_reconciler.secrets import Secrets

    if as_json and tsv:
        raise click.UsageError("Choose one of --json and --tsv.")
    filters = ledger_filters(**chosen) | ({} if still_open is None else {"closed": not still_open})
    kind = "_".join(finding.lower().replace("-", " ").split()) if finding else None
    with connect() as ledger:
        found = list(islice(_matching(ledger, filters, verdict, kind, filed), limit))
    found = Secrets(os.environ, shown=with_secrets).mask_all(found)
    if as_json:
        for run in found:
            say_json(run)
    elif tsv:
        from firsthand_reconciler.report.tsv import tsv_row

        for row in [_COLUMNS, *map(_cells, found)]:
            say(tsv_row(row))
    elif found:
        _print_table(found)
    else:
        narrowed = filters or verdict or kind
        tell("no run matches." if narrowed else "no runs yet. Start one with `firsthand run -- COMMAND`.")


def _matching(
    ledger: "Ledger", filters: dict[str, Any], verdict: str | None, kind: str | None, filed: bool
) -> Iterator[dict[str, Any]]:
    from firsthand.auditing import fleet
    from firsthand.auditing.auditor import Auditor

    matches = ledger.runs(**filters, verdict=verdict, finding_kind=kind)
    if not (verdict or kind) or filed or verdict == "none":
        yield from map(fleet.describe, matches)
        return
    runs = sorted([*matches, *ledger.runs(**filters, verdict="none")], key=lambda run: -run.number)
    with progress("Auditing") as advance:
        for done, run in enumerate(runs):
            advance(done, len(runs))
            if run.verdict:
                yield fleet.describe(run)
                continue
            outcome = fleet.audit_run(Auditor(ledger), run)
            if outcome.verdict == fleet.UNCHECKED:
                tell(one_line(f"left out {run.id[:12]}, which could not be audited: {outcome.sentence}"))
            elif verdict in (None, outcome.verdict) and (kind is None or kind in outcome.findings):
                yield fleet.describe(run) | {"verdict": outcome.verdict}


def _cells(run: dict[str, Any]) -> list[str]:
    labels = ", ".join(f"{name}={value}" for name, value in run["labels"].items())
    derived = {"state": "closed" if run["closed"] else "open", "labels": labels}
    return [(run | derived)[column] or "" for column in _COLUMNS]


def _print_table(runs: list[dict[str, Any]]) -> None:
    from firsthand_reconciler.report.terminal import COLOURS

    rows = [[column.upper() for column in _COLUMNS]]
    for run in runs:
        cells = _cells(run | {"run": run["run"][:12]})
        if run["closed_by_auditor"]:
            cells[_COLUMNS.index("state")] += f" by {run['closed_by']}"
        rows.append([one_line(cell) or "-" for cell in cells])
    widths = [min(40, max(len(row[column]) for row in rows)) for column in range(len(_COLUMNS))]
    for row in rows:
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        say(line.rstrip(), bold=row is rows[0], colour=COLOURS.get(row[_COLUMNS.index("verdict")]))
