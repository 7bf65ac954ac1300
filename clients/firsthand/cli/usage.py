"""`firsthand usage`."""

import os
from typing import Any

import click

from firsthand.cli.options import ledger_filters, run_filters
from firsthand.cli.output import one_line, progress, say_json, tell
from firsthand.cli.tables import print_table, print_tsv

_KEYS = ("model", "team", "day", "harness", "repo", "run")


@click.command("usage", short_help="Sum the tokens that runs used.")
@click.option(
    "--by",
    multiple=True,
    default=["model"],
    metavar="KEY,KEY",
    help=f"Give a row for each combination of these: {', '.join(_KEYS)}. The default is model.",
)
@run_filters
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each row.")
@click.option("--tsv", is_flag=True, help="Print tab-separated rows, safe to open in a spreadsheet.")
def command(by: tuple[str, ...], as_json: bool, tsv: bool, **chosen: Any) -> None:
    """Sum the tokens that providers reported in the witnessed replies of closed runs.

    Input includes cached tokens, and output includes reasoning. A call counts for the day, by UTC, on which
    it was sent. Standard error says how many runs the sums could not cover.

    \b
    Examples:
      firsthand usage --by model,team,day
      firsthand usage --by repo --since 30d --tsv > usage.tsv
    """
    from firsthand.auditing.index import Index
    from firsthand.auditing.index.usage import COUNTS, sum_usage
    from firsthand.sdk.ledger import connect
    from firsthand_reconciler.index.query import Query
    from firsthand_reconciler.secrets import Secrets

    if as_json and tsv:
        raise click.UsageError("Choose one of --json and --tsv.")
    keys, filters = _keys(by), ledger_filters(**chosen)
    with connect() as ledger, progress("Reading runs") as report:
        found = Index(ledger, progress=report).search(Query(), **filters)
    secrets = Secrets(os.environ)
    rows, columns = secrets.mask_all(sum_usage(found.matches, keys)), [*keys, "runs", *COUNTS]
    if as_json:
        for row in rows:
            say_json(row)
    elif tsv:
        print_tsv(columns, [[_cell(row[column], "d") for column in columns] for row in rows])
    elif rows:
        print_table(columns, [[_cell(row[column], ",d") for column in columns] for row in rows])
    else:
        tell("no model call was found.")
    if found.uncovered.count:
        tell(one_line(secrets.mask(found.uncovered.sentence)))


def _keys(by: tuple[str, ...]) -> list[str]:
    keys = list(dict.fromkeys(",".join(by).lower().replace(",", " ").split()))
    if not keys or not set(keys) <= set(_KEYS):
        raise click.BadParameter(f"choose one or more of {', '.join(_KEYS)}", param_hint="--by")
    return keys


def _cell(value: str | int | None, number_format: str) -> str:
    return format(value, number_format) if isinstance(value, int) else value or ""
