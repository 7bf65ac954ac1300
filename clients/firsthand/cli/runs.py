"""`firsthand runs`."""

import os
from pathlib import Path
from typing import Any

import click

from firsthand.cli.options import ledger_filters, run_filters, secrets_option
from firsthand.cli.output import one_line, progress, say_json, tell
from firsthand.cli.tables import print_table, print_tsv

_COLUMNS = ("run", "opened", "harness", "state", "verdict", "name", "labels", "repository", "prompt")
_LONGEST_PROMPT = 60


@click.command("runs", short_help="List runs, or find them by what they did.")
@click.option(
    "--command",
    "ran",
    metavar="TEXT",
    help="Only runs with a command that holds this text. Case, quotes and spacing do not count.",
)
@click.option(
    "--path",
    metavar="GLOB",
    help="Only runs that read or changed such a file, or named it in a command. Globs are as in .gitignore.",
)
@click.option(
    "--host", metavar="HOST", help="Only runs that tried to reach this host, such as *.example.org."
)
@click.option("--model", metavar="NAME", help="Only runs that called this model, such as *sonnet*.")
@click.option("--repo", metavar="NAME|PATH", help="Only runs in this repository or one of its worktrees.")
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
    ran: str | None,
    path: str | None,
    host: str | None,
    model: str | None,
    repo: str | None,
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
    """List the ledger's runs, newest first, each with its latest verdict, repository and first prompt.

    A search by --command, --path, --host, --model or --repo goes by what the witnesses saw, and says on
    standard error how many runs it could not cover. With --verdict or --finding, runs that have no filed
    verdict are audited on the spot.

    \b
    Examples:
      firsthand runs --since 2h --harness codex
      firsthand runs --path .env --repo .
      firsthand runs --command "git push --force"
      firsthand runs --verdict contradicted --label team=payments
      firsthand runs --finding fabricated --tsv > fabricated.tsv
    """
    from firsthand.auditing.listing import Listing
    from firsthand.sdk.ledger import connect
    from firsthand_reconciler.index.query import Query
    from firsthand_reconciler.secrets import Secrets

    if as_json and tsv:
        raise click.UsageError("Choose one of --json and --tsv.")
    filters = ledger_filters(**chosen) | ({} if still_open is None else {"closed": not still_open})
    kind = "_".join(finding.lower().replace("-", " ").split()) if finding else None
    query = Query(ran, path, host, model, repo and _repository(repo))
    secrets = Secrets(os.environ, shown=with_secrets)
    with connect() as ledger, progress("Reading runs") as report:
        listing = Listing(ledger, filters, report)
        found = listing.rows(query, verdict, kind, filed, limit)
    if ran and Secrets(os.environ).find(ran):
        listing.remarks.append("secrets are masked in the index, so a search for one finds nothing.")
    found = secrets.mask_all(found)
    if as_json:
        for run in found:
            say_json(run)
    elif tsv:
        print_tsv(_COLUMNS, map(_cells, found))
    elif found:
        _print_table(found)
    else:
        narrowed = filters or verdict or kind or query != Query()
        tell("no run matches." if narrowed else "no runs yet. Start one with `firsthand run -- COMMAND`.")
    for remark in listing.remarks:
        tell(one_line(secrets.mask(remark)))


def _repository(given: str) -> str:
    """A path on this machine stands for the repository that it is in."""
    if given.split("/")[0] not in ("", ".", "..", "~"):
        return given
    folder = Path(os.path.realpath(os.path.expanduser(given)))
    above = (folder, *folder.parents) if folder.is_dir() else ()
    return str(next((each for each in above if (each / ".git").exists()), folder))


def _cells(run: dict[str, Any]) -> list[str]:
    labels = ", ".join(f"{name}={value}" for name, value in run["labels"].items())
    derived = {"state": "closed" if run["closed"] else "open", "labels": labels}
    return [(run | derived)[column] or "" for column in _COLUMNS]


def _print_table(runs: list[dict[str, Any]]) -> None:
    from firsthand_reconciler.report.terminal import COLOURS

    rows = []
    for run in runs:
        prompt = " ".join((run["prompt"] or "").split())
        shortened = {
            "run": run["run"][:12],
            "verdict": run["latest_verdict"],
            "repository": os.path.basename(run["repository"] or ""),
            "prompt": prompt if len(prompt) <= _LONGEST_PROMPT else f"{prompt[: _LONGEST_PROMPT - 1]}…",
        }
        rows.append(_cells(run | shortened))
        if run["closed_by_auditor"]:
            rows[-1][_COLUMNS.index("state")] += f" by {run['closed_by']}"
    print_table(_COLUMNS, rows, [COLOURS.get(run["latest_verdict"]) for run in runs])
