"""An operator who has a test ledger's superuser, its log key and its local authority, and tidies up well."""

from contextlib import contextmanager

import psycopg

from firsthand_ledger.admin import key_folder
from firsthand_ledger.tsa import LocalAuthority
from firsthand_proto import merkle
from firsthand_proto.errors import FormatError
from firsthand_proto.events import Event
from firsthand_proto.leaves import read_leaf
from firsthand_proto.note import Checkpoint, sign_checkpoint
from firsthand_proto.statements import KeyRole, Manifest, Signed

_TABLES = (
    *("ledger", "writers", "runs", "chains", "events", "pending", "erasures", "verdicts"),
    *("leaves", "nodes", "checkpoints", "stamps", "unstamped", "sealed_heads"),
    *("index_states", "index_entries"),
)
_EVENT_COLUMNS = "writer, seq, kind, time_us, prev, salt, payload, commitment, hash, signature"


def _stored_columns(database, table):
    query = """SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
        WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = ''"""
    return database.execute(query, [f"firsthand.{table}"]).fetchone()[0]


class Operator:
    def __init__(self, served):
        self.served, self.sql = served, served.sql
        self.log_key = next(key_folder(served.home, KeyRole.LOG).keys())
        self.authority = LocalAuthority(served.home / "tsa")
        ((self.origin,),) = self.sql("SELECT origin FROM firsthand.ledger")

    def back_up(self, name):
        with self._transaction() as database:
            database.execute(f"CREATE SCHEMA {name}")
            for table in _TABLES:
                columns = _stored_columns(database, table)
                database.execute(f"CREATE TABLE {name}.{table} AS SELECT {columns} FROM firsthand.{table}")

    def restore(self, name):
        with self._transaction() as database:
            for table in _TABLES:
                database.execute(f"DELETE FROM firsthand.{table}")
                into = f"firsthand.{table} ({_stored_columns(database, table)})"
                database.execute(f"INSERT INTO {into} OVERRIDING SYSTEM VALUE TABLE {name}.{table}")

    def events(self, run, writer):
        query = f"SELECT {_EVENT_COLUMNS} FROM firsthand.events WHERE run = %s AND writer = %s ORDER BY seq"
        rows = self.sql(query, [bytes.fromhex(run), writer])
        return [Event(run, *row[:-1], row[-1] or b"") for row in rows]

    def store_chain(self, run, writer, events):
        key, head = bytes.fromhex(run), events[-1].hash if events else bytes.fromhex(run)
        with self._transaction() as database:
            database.execute("DELETE FROM firsthand.events WHERE run = %s AND writer = %s", [key, writer])
            database.cursor().executemany(
                f"INSERT INTO firsthand.events (run, {_EVENT_COLUMNS}) VALUES (%s{', %s' * 10})",
                [(key, *event[1:11]) for event in events],
            )
            # Finished and sealed, so that the sealer adds no leaf of its own.
            database.execute(
                """INSERT INTO firsthand.chains VALUES (%s, %s, '', %s, %s, true)
                ON CONFLICT (run, writer) DO UPDATE SET seq = excluded.seq, head = excluded.head""",
                [key, writer, len(events), head],
            )

    def store_run(self, signed_manifest):
        signed = Signed.decode(signed_manifest)
        manifest = signed.read(Manifest)
        self.sql(
            """INSERT INTO firsthand.runs (id, manifest, name, harness, labels, opened_us)
            VALUES (%s, %s, %s, '', '{}', %s)""",
            [signed.digest, signed_manifest, manifest.name, manifest.opened_us],
        )

    def store_closing(self, run, signed_closing):
        """None opens the run again."""
        key, digest = bytes.fromhex(run), signed_closing and Signed.decode(signed_closing).digest
        with self._transaction() as database:
            database.execute(
                "UPDATE firsthand.runs SET closing = %s, closing_digest = %s WHERE id = %s",
                [signed_closing, digest, key],
            )
            database.execute(
                """INSERT INTO firsthand.sealed_heads SELECT run, writer, 1e9 FROM firsthand.chains
                WHERE run = %s ON CONFLICT DO NOTHING""",
                [key],
            )

    def drop_run(self, run):
        for table, column in (("events", "run"), ("chains", "run"), ("runs", "id")):
            self.sql(f"DELETE FROM firsthand.{table} WHERE {column} = %s", [bytes.fromhex(run)])

    def leaves(self):
        return [data for (data,) in self.sql("SELECT data FROM firsthand.leaves ORDER BY index")]

    def replace_leaves(self, change):
        """`change(entry)` gives new bytes, None to remove the leaf, or the entry to keep it.

        A removed leaf becomes a harmless copy of the first, so that no other leaf moves, and other runs'
        receipts stay good.
        """
        leaves = self.leaves()
        for index, data in enumerate(leaves):
            entry, _ = read_leaf(data)
            if (changed := change(entry)) is not entry:
                leaves[index] = changed or leaves[0]
        self.store_log(leaves)

    def store_log(self, leaves):
        """Builds the tree again, signs a checkpoint of each size that there was, and stamps them."""
        old = [size for (size,) in self.sql("SELECT size FROM firsthand.checkpoints")]
        hashes = [merkle.leaf_hash(leaf) for leaf in leaves]
        tree = merkle.MemoryTree(hashes)
        with self._transaction() as database, database.cursor() as cursor:
            for table in ("leaves", "nodes", "stamps", "checkpoints"):
                cursor.execute(f"DELETE FROM firsthand.{table}")
            rows = [(index, _run_of(leaf), leaf) for index, leaf in enumerate(leaves)]
            cursor.executemany("INSERT INTO firsthand.leaves VALUES (%s, %s, %s)", rows)
            cursor.executemany(
                "INSERT INTO firsthand.nodes VALUES (%s, %s, %s)", merkle.new_nodes(0, hashes, None)
            )
            for size in {min(size, len(leaves)) for size in [*old, len(leaves)]}:
                checkpoint = Checkpoint(self.origin, size, merkle.root_hash(size, tree.read))
                note, token = (
                    sign_checkpoint(checkpoint, self.log_key),
                    self.authority.stamp(checkpoint.digest(), 1),
                )
                cursor.execute("INSERT INTO firsthand.checkpoints VALUES (%s, %s)", [size, note])
                cursor.execute(
                    "INSERT INTO firsthand.stamps VALUES (%s, 'local', %s, %s)", [size, b"\1", token]
                )

    @contextmanager
    def _transaction(self):
        with psycopg.connect(self.served.database) as database:
            database.execute("SET session_replication_role = replica")
            yield database


def _run_of(leaf):
    try:
        return bytes.fromhex(read_leaf(leaf)[0].run)
    except (AttributeError, FormatError):
        return None
