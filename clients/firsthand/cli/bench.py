"""`firsthand bench`."""

from collections.abc import Callable

import click

from firsthand.cli.operating import database_option_for
from firsthand.cli.output import progress, say, say_json

_Command = Callable[..., None]


def _measurement(function: _Command) -> click.Command:
    options = (
        click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON."),
        click.option(
            "--rounds", type=click.IntRange(1), default=5, help="Take the median of this many rounds."
        ),
        database_option_for(
            "Make the scratch database beside this one; needs CREATEDB. Without it, in a private cluster."
        ),
    )
    for option in options:
        function = option(function)
    return command.command(context_settings={"show_default": True})(function)


def _events(default: int) -> Callable[[_Command], _Command]:
    return click.option("--events", type=click.IntRange(1), default=default, help="In each round.")


@click.group()
def command() -> None:
    """Measure the ledger against plain PostgreSQL.

    It works in a scratch database with a server of its own, and removes both. Events are 1 KB, and
    durability, row policies, signatures and the database's checks are all on.

    \b
    Examples:
      firsthand bench ingest
      firsthand bench latency --database postgresql://owner@db.internal/ledger --json
    """


@_measurement
@_events(50_000)
def ingest(database: str | None, events: int, rounds: int, as_json: bool) -> None:
    """Events a second, against COPY and a table with a hash trigger."""
    from firsthand.bench import measures, scratch

    with scratch.scratch_ledger(database) as ledger, progress("ingest") as report:
        figures = measures.ingest(ledger, events, rounds, report)
    _print(figures, as_json)


@_measurement
@_events(1000)
def latency(database: str | None, events: int, rounds: int, as_json: bool) -> None:
    """One event's acknowledgement, against a bare INSERT and commit."""
    from firsthand.bench import measures, scratch

    with scratch.scratch_ledger(database) as ledger, progress("latency") as report:
        figures = measures.latency(ledger, events, rounds, report)
    _print(figures, as_json)


@_measurement
@_events(100_000)
@click.option("--runs", type=click.IntRange(1), default=200, help="Keep this many runs open at once.")
def fleet(database: str | None, events: int, runs: int, rounds: int, as_json: bool) -> None:
    """Many runs at once, against one."""
    from firsthand.bench import measures, scratch

    with scratch.scratch_ledger(database) as ledger, progress("fleet") as report:
        figures = measures.fleet(ledger, events, rounds, report, runs)
    _print(figures, as_json)


@_measurement
@click.option("--rows", type=click.IntRange(1), default=200_000, help="In the smaller ledger.")
def growth(database: str | None, rows: int, rounds: int, as_json: bool) -> None:
    """Ingest, reading and memory at ten times the rows. The default needs 5 GB of disk."""
    from firsthand.bench import measures, scratch

    with (
        scratch.scratch_ledger(database) as small,
        scratch.scratch_ledger(database) as large,
        progress("growth") as report,
    ):
        figures = measures.growth(small, large, rows, rounds, report)
    _print(figures, as_json)


def _print(figures: dict[str, float], as_json: bool) -> None:
    if as_json:
        say_json({"version": 1, **figures})
        return
    for name, value in figures.items():
        shown = f"{value:,.0f}" if value >= 100 or isinstance(value, int) else f"{value:.2f}"
        say(f"{name.replace('_', ' '):28}{shown:>10}")
