"""`firsthand keys`."""

import click

from firsthand.cli.operating import administering, database_option
from firsthand.cli.output import tell
from firsthand_proto.statements import KeyRole


@click.group()
def command() -> None:
    """Replace the log's key or the enrolment key.

    \b
    Example:
      firsthand keys rotate log --database postgresql:///ledger
    """


@command.command()
@click.argument("role", type=click.Choice([role.value for role in KeyRole]))
@database_option
def rotate(role: str, database: str | None) -> None:
    """Have the present key sign a successor. Old evidence and old trust files stay valid.

    Run it where the present key is: a server for the log's key, the administrator's machine for the other.
    """
    with administering(database) as (admin, place):
        successor = admin.rotate_key(KeyRole(role))
    tell(f"the {role} key is now {successor.public.hex()[:16]}, in {place.state / 'keys' / role}")
    if role == KeyRole.LOG and database:
        tell("copy that folder to every other server; one without the new key cannot seal")
