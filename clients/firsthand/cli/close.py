"""`firsthand close`."""

import click

from firsthand.cli.output import tell


@click.command()
@click.argument("run")
def command(run: str) -> None:
    """Close a run whose opener died.

    Nothing more can be added to it, and it can then be erased or given a verdict. Its witnesses never
    ended their chains, so its audit stays incomplete.

    \b
    Example:
      firsthand close 3fa94c
    """
    from firsthand.sdk.ledger import connect

    with connect() as ledger:
        found = ledger.resolve(run)
        ledger.close_abandoned(found.id)
    tell(f"closed run {found.id[:12]}")
