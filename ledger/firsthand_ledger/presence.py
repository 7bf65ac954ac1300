"""Whether a database holds a ledger, asked without making one."""

from firsthand_ledger.database import Connection, scalar


def origin_in(connection: Connection) -> str | None:
    """The name of the database's ledger, if it has one."""
    if scalar(connection, "SELECT to_regnamespace('firsthand')") is None:
        return None
    return str(scalar(connection, "SELECT origin FROM firsthand.ledger"))
