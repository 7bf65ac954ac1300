"""`firsthand sql`."""

import os
import re

import click

from firsthand.cli.operating import database_option_for, place_of, refuse_to_mistake_the_ledger
from firsthand.cli.options import secrets_option
from firsthand.cli.output import progress, say, say_json, tell
from firsthand_proto.errors import FirsthandError
from firsthand_proto.events import Standing

_OF_THE_INDEX = re.compile(r"\b(commands|files|model_calls)\b", re.IGNORECASE)


@click.command(short_help="Query the ledger's read-only views with SQL.")
@click.argument("query", required=False)
@database_option_for("A shared ledger's host and database. The login is this host's auditor's.")
@click.option(
    "--print-login", is_flag=True, help="Print a connection string for psql or another tool instead."
)
@secrets_option
def command(query: str | None, database: str | None, print_login: bool, with_secrets: bool) -> None:
    """Query the read-only views `runs`, `events`, `findings`, `commands`, `files` and `model_calls`.

    It prints a JSON object a row. The views show what is stored and verify nothing. The last three
    show the index, which is first brought up to date if the ledger is the embedded one.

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
        saved = sorted(saved_credentials(place.credentials).values(), key=lambda each: bool(each.team))
        auditor = next((credential for credential in saved if credential.standing is Standing.AUDITOR), None)
        if auditor is None:
            raise FirsthandError(f"{place.credentials} holds no auditor's credential")
        login = auditor_login(place.database, auditor)
        if query is None:
            say(login)
            return
        if _OF_THE_INDEX.search(query):
            _prepare_the_index(login, is_embedded=not database)
        secrets = Secrets(os.environ, shown=with_secrets)
        try:
            for row in showable(login, query, secrets):
                say_json(row)
        except FirsthandError as error:  # PostgreSQL quotes a value that it could not use
            raise FirsthandError(secrets.mask(str(error))) from None


def _prepare_the_index(login: str, *, is_embedded: bool) -> None:
    """A shared ledger's database is reached here without its server, which indexing needs."""
    from firsthand.auditing.index import Index
    from firsthand.sdk.choosing import EMBEDDED
    from firsthand.sdk.ledger import connect
    from firsthand_ledger.views import count_unindexed
    from firsthand_reconciler.facts import counted

    if is_embedded:
        with connect(EMBEDDED) as ledger, progress("Reading runs") as report:
            Index(ledger, progress=report).update()
    if lacking := count_unindexed(login):
        tell(f"the index does not cover {counted(lacking, 'run')}; `firsthand index` adds those that it can.")
