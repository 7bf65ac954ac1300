"""`firsthand close`."""

import click

from firsthand.cli.output import tell
from firsthand.cli.references import to_run
from firsthand_proto.events import Standing


@click.command()
@click.argument("run", callback=to_run)
def command(run: str) -> None:
    """Close a run whose opener died.

    Nothing more can be added to it, and it can then be erased or given a verdict. Its witnesses never
    ended their chains, so its audit stays incomplete, and every report names the auditor who closed it.

    It listens for five seconds, and refuses if one of the run's writers is still alive.

    \b
    Example:
      firsthand close 3fa94c
    """
    from firsthand.sdk.ledger import connect

    with connect() as ledger:
        found = ledger.resolve(run)
        ledger.close_abandoned(found.id)
        closer = ledger.credential(Standing.AUDITOR).name
    tell(f"closed run {found.id[:12]}, on record as closed by {closer}")
