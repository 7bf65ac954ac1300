"""Enrolling writers and rotating keys. This talks to PostgreSQL itself, so no server sees the enrolment key."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from psycopg import sql
from psycopg.rows import class_row

from firsthand_ledger.credentials import Credential, login_name, login_password, new_token, token_digest
from firsthand_ledger.database import Connection, scalar
from firsthand_ledger.files import KeyFolder
from firsthand_ledger.schema import migrate
from firsthand_proto.errors import FirsthandError, RefusedError
from firsthand_proto.events import Standing, check_team_name, check_writer_name
from firsthand_proto.keys import SigningKey
from firsthand_proto.layout import Record
from firsthand_proto.statements import Enrolment, KeyRole, Revocation, Signed, Succession, TeamEnrolment
from firsthand_proto.text import now_us

Keep = Callable[[Credential], None]


@dataclass(frozen=True)
class WriterRow:
    name: str
    standing: str
    team: str | None
    key: bytes
    may_erase: bool
    generation: int
    enrolled_at: datetime
    revoked_at: datetime | None
    max_event_bytes: int | None
    max_events_per_second: int | None
    max_bytes_per_second: int | None


class Admin:
    """`state` is the folder with `keys/`. Each `keep` stores a credential before its enrolment commits."""

    def __init__(self, connection: Connection, state: Path, *, embedded: bool = False) -> None:
        self._connection = connection
        self._state = state
        self.origin = migrate(connection, embedded=embedded)

    def key(self, role: KeyRole) -> SigningKey:
        """The key in use. The first one is made here, on the machine that first needs it."""
        folder = key_folder(self._state, role)
        with self._connection.transaction():
            if public := scalar(self._connection, f"SELECT {role}_key FROM firsthand.ledger FOR UPDATE"):
                return folder.find(public)
            key = folder.create()
            scalar(
                self._connection,
                f"UPDATE firsthand.ledger SET first_{role}_key = %s, {role}_key = %s RETURNING 1",
                key.public,
                key.public,
            )
            return key

    def rotate_key(self, role: KeyRole) -> SigningKey:
        with self._connection.transaction():
            retiring, successor = self.key(role), key_folder(self._state, role).create()
            self._log(retiring, Succession(self.origin, role, successor.public, now_us()))
            scalar(
                self._connection, f"UPDATE firsthand.ledger SET {role}_key = %s RETURNING 1", successor.public
            )
        return successor

    def writers(self) -> list[WriterRow]:
        columns = ", ".join(WriterRow.__dataclass_fields__)
        cursor = self._connection.cursor(row_factory=class_row(WriterRow))
        return cursor.execute(f"SELECT {columns} FROM firsthand.writers ORDER BY name".encode()).fetchall()

    def enrol(
        self,
        name: str,
        standing: Standing,
        keep: Keep,
        *,
        signs: bool = True,
        may_erase: bool = False,
        team: str | None = None,
    ) -> Credential:
        """Makes a writer and its login. Its standing, its team and its right to erase never change."""
        check_writer_name(name)
        if team is not None:
            check_team_name(team)
        if may_erase and standing is not Standing.AUDITOR:
            raise FirsthandError("only an auditor can be allowed to erase")
        if may_erase and not signs:
            raise FirsthandError("an erasure has to be signed, so a non-signing auditor cannot erase")
        key = SigningKey.generate() if signs else None
        credential = Credential(self.origin, name, standing, new_token(name), key, team)
        login, public = login_name(self.origin, name), credential.member.key
        with self._connection.transaction():
            signer = self.key(KeyRole.ENROLMENT)
            if not self._connection.execute(
                """INSERT INTO firsthand.writers (name, login, standing, team, key, may_erase, generation, token_digest)
                VALUES (%s, %s, %s, %s, %s, %s, 1, '') ON CONFLICT DO NOTHING""",
                [name, login, standing.value, team, public, may_erase],
            ).rowcount:
                raise RefusedError(f"the name {name} is taken, and names are never reused; choose another")
            # The role outlives a database that is restored from an earlier backup.
            if not scalar(self._connection, "SELECT true FROM pg_roles WHERE rolname = %s", login):
                self._on_login("CREATE ROLE {login}", name)
            self._on_login("GRANT USAGE ON SCHEMA firsthand TO {login}", name)
            database = sql.Identifier(self._connection.info.dbname)
            self._on_login("GRANT CONNECT ON DATABASE {database} TO {login}", name, database=database)
            self._log(signer, _enrolment(credential, may_erase, 1))
            self._issue(credential, keep)
        return credential

    def rotate(self, name: str, keep: Keep, *, keeping: Credential | None = None) -> Credential:
        """A new token, and a new key unless `keeping` holds the present one. Runs keep the key they named."""
        with self._connection.transaction():
            signer = self.key(KeyRole.ENROLMENT)
            writer = self._active(name)
            standing = Standing(writer.standing)
            if keeping and keeping.member.key != writer.key:
                raise RefusedError(f"that credential does not hold {name}'s present key")
            credential = Credential(
                self.origin, name, standing, new_token(name), keeping.key if keeping else None, writer.team
            )
            if writer.key and not keeping:
                credential = replace(credential, key=SigningKey.generate())
                public, generation = credential.member.key, writer.generation + 1
                self._connection.execute(
                    "UPDATE firsthand.writers SET key = %s, generation = %s WHERE name = %s",
                    [public, generation, name],
                )
                self._log(signer, _enrolment(credential, writer.may_erase, generation))
            self._issue(credential, keep)
        return credential

    def revoke(self, name: str) -> None:
        with self._connection.transaction():
            signer = self.key(KeyRole.ENROLMENT)
            self._active(name)
            self._connection.execute(
                "UPDATE firsthand.writers SET revoked_at = now() WHERE name = %s", [name]
            )
            self._on_login("ALTER ROLE {login} NOLOGIN PASSWORD NULL", name)
            self._log(signer, Revocation(self.origin, name, now_us()))

    def limit(self, name: str, limits: dict[str, int | None]) -> None:
        self._active(name)
        for column, value in limits.items():
            query = sql.SQL("UPDATE firsthand.writers SET {} = %s WHERE name = %s").format(
                sql.Identifier(column)
            )
            self._connection.execute(query, [value, name])

    def _active(self, name: str) -> WriterRow:
        writer = next((writer for writer in self.writers() if writer.name == name), None)
        if writer is None:
            raise RefusedError(f"no writer is named {name!r}; `firsthand writers list` shows them")
        if writer.revoked_at:
            raise RefusedError(f"{name} is revoked already")
        return writer

    def _issue(self, credential: Credential, keep: Keep) -> None:
        # Hashed here, so that the password cannot reach PostgreSQL's log.
        verifier = self._connection.pgconn.encrypt_password(
            login_password(credential.token).encode(), b"", b"scram-sha-256"
        )
        password = sql.Literal(verifier.decode())
        self._on_login("ALTER ROLE {login} LOGIN PASSWORD {password}", credential.name, password=password)
        self._connection.execute(
            "UPDATE firsthand.writers SET token_digest = %s WHERE name = %s",
            [token_digest(credential.token), credential.name],
        )
        keep(credential)

    def _on_login(self, statement: str, name: str, **parts: sql.Composable) -> None:
        login = sql.Identifier(login_name(self.origin, name))
        self._connection.execute(sql.SQL(statement).format(login=login, **parts))

    def _log(self, signer: SigningKey, statement: Record) -> None:
        leaf = Signed.by(signer, statement).encode()
        self._connection.execute("INSERT INTO firsthand.pending (leaf) VALUES (%s)", [leaf])


def _enrolment(writer: Credential, may_erase: bool, generation: int) -> Enrolment:
    facts = (writer.ledger, writer.name, writer.standing, writer.member.key, may_erase, generation, now_us())
    return TeamEnrolment(*facts, writer.team) if writer.team else Enrolment(*facts)


def key_folder(state: Path, role: KeyRole) -> KeyFolder:
    return KeyFolder(state / "keys" / role)
