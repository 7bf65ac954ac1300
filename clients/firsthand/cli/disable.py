"""`firsthand disable`."""

import os

import click

from firsthand.cli.approve import require_user
from firsthand.cli.output import one_line, say


@click.command("disable")
def command() -> None:
    """Undo `firsthand enable`.

    Your shell's start-up files are again as they were. Runs and approvals stay.

    \b
    Examples:
      firsthand disable
    """
    from firsthand.home import Home
    from firsthand.project import shells, shims

    require_user()
    home = Home.find()
    for path in shells.unhook(home, os.environ):
        say(one_line(f"Took Firsthand's line out of {path}."))
    shims.remove(home)
    say("A harness is now witnessed only under `firsthand run`.")
