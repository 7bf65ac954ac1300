"""`firsthand upgrade`."""

from pathlib import Path

import click

from firsthand.cli.output import say
from firsthand.home import Home


@click.command()
@click.option(
    "--old-bin",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    metavar="DIR",
    help="The programs of the PostgreSQL that made the ledger, if they are not found.",
)
def command(old_bin: Path | None) -> None:
    """Move the embedded ledger to the newest PostgreSQL here.

    The ledger is copied and compared before it is replaced, so an interruption loses nothing. This needs
    room for the copy, and the old version's programs.

    \b
    Examples:
      firsthand upgrade
      firsthand upgrade --old-bin /opt/postgresql-15/bin
    """
    from firsthand.sdk.choosing import require_embedded
    from firsthand_ledger.embedded.upgrade import upgrade

    home = Home.find()
    require_embedded(home)
    moved = upgrade(home.embedded, old_bin)
    if moved.old == moved.new:
        say(f"The embedded ledger is on PostgreSQL {moved.new}, and no newer one was found.")
    else:
        say(f"Moved the embedded ledger from PostgreSQL {moved.old} to {moved.new}.")
