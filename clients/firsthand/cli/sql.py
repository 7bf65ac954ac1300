"""`firsthand sql`."""

import click

from firsthand.cli.operating import database_option_for, place_of, refuse_to_mistake_the_ledger
from firsthand.cli.output import say, say_json
from firsthand_proto.errors import FirsthandError
from firsthand_proto.events import Standing


@click.command()
@click.argument("query", required=False)
@database_option_for("A shared ledger's host and database. The login is this host's auditor's.")
@click.option(
    "--print-login", is_flag=True, help="Print a connection string for psql or another tool instead."
)
def command(query: str | None, database: str | None, print_login: bool) -> None:
    """Query the read-only views `runs`, `events` and `findings`.

    It prints a JSON object a row. The views show what is stored and verify nothing.

    \b
    Examples:
      firsthand sql "SELECT kind, count(*) FROM findings GROUP BY kind"
      psql "$(firsthand sql --print-login --database postgresql://db.internal/ledger)"
    """
    from firsthand.sdk.keyring import saved_credentials
    from firsthand_ledger.views import auditor_login, query_views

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
        for row in query_views(login, query):
            say_json(row)
