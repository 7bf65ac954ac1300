"""`firsthand export`."""

from pathlib import Path

import click

from firsthand.cli.output import one_line, say, say_json, tell
from firsthand.cli.references import to_run


@click.command()
@click.argument("run", callback=to_run)
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="Default: the run's short id, and .zip."
)
@click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
@click.option("--with-secrets", is_flag=True, help="Export the run even though it holds secrets.")
def command(run: str, output: Path | None, as_json: bool, with_secrets: bool) -> None:
    """Write a run's evidence to one zip that can be checked offline.

    The bundle holds every prompt and output of the run exactly, so a run with secrets in it is refused.
    Its reader also needs your trust file, by a way that the bundle's bearer cannot tamper with.

    \b
    Examples:
      firsthand export last -o run.zip
      firsthand trust export -o trust.json
      firsthand verify run.zip --trust trust.json
    """
    if str(output) == "-":
        raise click.UsageError("a bundle cannot go to standard output; name a file")

    from firsthand.auditing.evidence import export
    from firsthand.auditing.evidence.loading import resolve
    from firsthand.cli.files import check_outputs
    from firsthand.sdk.ledger import connect

    check_outputs({"-o": output})
    with connect() as ledger:
        run_id = resolve(ledger, run).id
        path = output or Path(f"{run_id[:12]}.zip")
        verification = export(ledger, run_id, path, with_secrets=with_secrets)
    size = path.stat().st_size
    if as_json:
        say_json(
            {"format": 1, "run": run_id, "path": str(path), "bytes": size, "outcome": verification.outcome}
        )
    else:
        say(
            one_line(
                f"Wrote run {run_id[:12]} to {path} ({verification.basis.events:,} events, {size:,} bytes)."
            )
        )
    if first := next(iter((*verification.problems, *verification.gaps)), None):
        tell(one_line(f"on this host the bundle verifies as {verification.outcome}. {first.message}"))
