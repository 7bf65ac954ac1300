"""The embedded ledger's first start. Each step can be repeated, so one that was killed is finished by the next."""

import json
from pathlib import Path

from psycopg import sql

from firsthand_ledger.admin import Admin
from firsthand_ledger.credentials import Credential
from firsthand_ledger.database import connected, scalar
from firsthand_proto.events import Standing
from firsthand_proto.statements import KeyRole


def set_up_owner(superuser: str, name: str) -> None:
    """Makes the role and the database of that name."""
    owner = sql.Identifier(name)
    with connected(superuser) as connection:
        if not scalar(connection, "SELECT true FROM pg_roles WHERE rolname = %s", name):
            create = sql.SQL("CREATE ROLE {} LOGIN CREATEROLE PASSWORD {}")
            connection.execute(create.format(owner, connection.info.password))
        if not scalar(connection, "SELECT true FROM pg_database WHERE datname = %s", name):
            connection.execute(sql.SQL("CREATE DATABASE {0} OWNER {0}").format(owner))
        # An erasure needs these to see open queries, and to retire the write-ahead log.
        connection.execute(sql.SQL("GRANT pg_checkpoint, pg_monitor TO {}").format(owner))


def set_up_ledger(database: str, state: Path) -> bytes:
    """Makes the keys and a writer of each standing. Returns the document that names the ledger and its keys."""

    def keep(credential: Credential) -> None:
        credential.save_in(state / "credentials")

    with connected(database) as connection:
        admin = Admin(connection, state, embedded=True)
        keys = {f"{role}_key": admin.key(role).public.hex() for role in KeyRole}
        enrolled = {writer.name for writer in admin.writers()}
        for standing in Standing:
            if standing not in enrolled:
                admin.enrol(standing.value, standing, keep, may_erase=standing is Standing.AUDITOR)
    return json.dumps({"version": 1, "origin": admin.origin, **keys}, indent=2).encode() + b"\n"
