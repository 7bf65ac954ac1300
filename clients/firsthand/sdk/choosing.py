"""Which ledger the settings mean. Settings that are half given are an error, never the embedded ledger."""

import os

from firsthand.home import Home
from firsthand_proto.errors import FirsthandError

EMBEDDED = "embedded"  # as a server's address: this host's own ledger, whatever else is set

_TLS_VARIABLES = ("FIRSTHAND_TLS_CA", "FIRSTHAND_TLS_CERT", "FIRSTHAND_TLS_KEY")
_OR_EMBEDDED = f"To use this host's own ledger all the same, set FIRSTHAND_SERVER={EMBEDDED}."


class NoLedgerError(FirsthandError):
    """No server is named, and this host never had a ledger of its own."""


def named_server(server: str | None = None) -> str:
    """The address that was given, else FIRSTHAND_SERVER, else nothing."""
    return (server or os.environ.get("FIRSTHAND_SERVER", "")).strip()


def choose_server(server: str | None, home: Home, *, create: bool) -> str:
    """The shared ledger's address, or nothing for the embedded one, which must exist unless `create`."""
    named = named_server(server)
    if named and named != EMBEDDED:
        if home.chosen_credentials and not home.chosen_credentials.exists():
            raise FirsthandError(f"FIRSTHAND_CREDENTIALS names {home.credentials}, which does not exist")
        return named
    if not named and (sign := _sign_of_a_server(home)):
        raise FirsthandError(
            f"{sign}, but FIRSTHAND_SERVER is not set. This command reaches a shared ledger through its server: "
            f"set FIRSTHAND_SERVER to HOST:PORT, and FIRSTHAND_CREDENTIALS to a credential for it. {_OR_EMBEDDED}"
        )
    if not create:
        require_embedded(home)
    return ""


def refuse_to_mistake_the_database(home: Home) -> None:
    """For a command that works on a ledger's database, was given none, and would use the embedded one."""
    if named_server() == EMBEDDED:
        return
    sign = _shared_credentials(home)
    if not home.has_embedded and (home.root / "keys").exists():
        sign = f"{home.root / 'keys'} holds the keys of a shared ledger"
    if sign:
        raise FirsthandError(
            f"{sign}, but no database is named. Give --database URL, or set FIRSTHAND_DATABASE. {_OR_EMBEDDED}"
        )


def require_embedded(home: Home) -> None:
    """Raises if this host has no ledger of its own, and says what is left of any that it had."""
    if home.has_embedded:
        return
    from firsthand.sdk.receipts import strays

    missing = f"there is no ledger in {home.embedded}, and FIRSTHAND_SERVER names none"
    if left := strays(home):
        raise FirsthandError(" ".join([f"{missing}.", *(stray.sentence for stray in left)]))
    raise NoLedgerError(f"{missing}. `firsthand run` or `firsthand demo` makes one.")


def _sign_of_a_server(home: Home) -> str | None:
    for variable in ("FIRSTHAND_DATABASE", *_TLS_VARIABLES):
        if os.environ.get(variable):
            return f"{variable} is set"
    return _shared_credentials(home)


def _shared_credentials(home: Home) -> str | None:
    if not home.chosen_credentials and not os.path.exists(home.credentials):
        return None
    from firsthand_ledger.credentials import saved_credentials  # slow to load, and seldom needed

    ledgers = {credential.ledger for credential in saved_credentials(home.credentials).values()}
    if ledgers == {home.embedded_origin()}:
        return None
    if home.chosen_credentials:
        return "FIRSTHAND_CREDENTIALS is set"
    return f"{home.credentials} holds credentials for a shared ledger" if ledgers else None
