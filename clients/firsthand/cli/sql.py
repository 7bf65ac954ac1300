"""`firsthand sql`."""

import os

import click

from firsthand.cli.operating import database_option_for, place_of, refuse_to_mistake_the_ledger
from firsthand.cli.options import secrets_option
from firsthand.cli.output import say, say_json
from firsthand_proto.errors import FirsthandError
from firsthand_proto.events import Standing


@click.command()
@click.argument("query", required=False)
@database_option_for("A shared ledger's host and database. The login is this host's auditor's.")
@click.option(
    "--print-login", is_flag=True, help="Print a connection string for psql or another tool instead."
)
@secrets_option
def command(query: str | None, database: str | None, print_login: bool, with_secrets: bool) -> None:
    """Query the read-only views `runs`, `events` and `findings`.

    It prints a JSON object a row. The views show what is stored and verify nothing.

    \b
    Examples:
      firsthand sql "SELECT kind, count(*) FROM findings GROUP BY kind"
      psql "$(firsthand sql --print-login --database postgresql://db.internal/ledger)"
    """
    from firsthand.auditing.rows import showable
    from firsthand_ledger.credentials import saved_credentials
    from firsthand_ledger.views import auditor_login
    from firsthand_reconciler.secrets import Secrets

    if print_login == bool(query) or (print_login and not database):
        raise click.UsageError("give a QUERY, or --print-login with --database")
    refuse_to_mistake_the_ledger(database)
    with place_of(database) as place:
        saved = saved_credentials(place.credentials).values()
        auditor = next((credential for credential in saved if credential.standing is Standing.AUDITOR), None)
        if auditor is None:
            raise FirsthandError(f"{place.credentials} holds no auditor's credential")
        login = auditor_login(place.database, auditor)
        if query is None:
            say(login)
            return
        secrets = Secrets(os.environ, shown=with_secrets)
        try:
            for row in showable(login, query, secrets):
                say_json(row)
        except FirsthandError as error:  # PostgreSQL quotes a value that it could not use
            raise FirsthandError(secrets.mask(str(error))) from None
