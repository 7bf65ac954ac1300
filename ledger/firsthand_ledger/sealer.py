"""Seals chain heads and statements into the log, and has its checkpoints time-stamped.

Any server may seal. An advisory lock elects one for each round, and a round's leaves and checkpoint
commit together, so a sealer that dies leaves nothing half done and nobody signs two trees of one size.
"""

import asyncio
import logging
from typing import NoReturn

import psycopg

from firsthand_ledger.database import AsyncConnection, Pool, fetch_all, fetch_one
from firsthand_ledger.files import KeyFolder
from firsthand_ledger.stamping import Stamping
from firsthand_ledger.tree import DamagedLogError, over_tree
from firsthand_ledger.tsa import Stamper
from firsthand_proto import merkle
from firsthand_proto.errors import FirsthandError, UnreachableError
from firsthand_proto.keys import SigningKey
from firsthand_proto.leaves import SealedHead
from firsthand_proto.note import Checkpoint, sign_checkpoint
from firsthand_proto.statements import Head, Receipt, Signed

log = logging.getLogger(__name__)

_SEALER_LOCK = 0x46480002

# One statement, so one snapshot: no head is logged after its closing, and no key signs before its succession.
WAITING = """
    SELECT id, run, leaf, writer, seq, head FROM firsthand.pending
    UNION ALL
    SELECT NULL, run, NULL, writer, chains.seq, head
    FROM firsthand.runs JOIN firsthand.chains ON run = runs.id LEFT JOIN firsthand.sealed_heads USING (run, writer)
    WHERE closing IS NULL AND chains.seq > coalesce(sealed_heads.seq, 0)"""
_ROUND = f"SELECT log_key, waiting.* FROM firsthand.ledger, ({WAITING}) waiting ORDER BY id, run, writer"


class Sealer:
    def __init__(self, origin: str, pool: Pool, keys: KeyFolder, stamper: Stamper) -> None:
        self._origin, self._pool, self._keys = origin, pool, keys
        self._sealing = asyncio.Lock()
        self.stamping = Stamping(pool, stamper)

    async def keep_sealing(self, interval: float) -> NoReturn:
        while True:
            try:
                self.stamping.want_in_time(await self.seal())
            except (psycopg.Error, FirsthandError) as error:
                log.warning("not sealed", extra={"cause": str(error).partition("\n")[0]})
            await asyncio.sleep(interval)

    async def seal(self) -> int:
        """Returns the log's size, with everything in it that was committed before the call."""
        async with self._sealing, self._pool.connection() as connection, connection.transaction():
            await connection.execute("SELECT pg_advisory_xact_lock(%s)", [_SEALER_LOCK])
            return await self._seal(connection)

    async def seal_identities(self) -> None:
        """Call before a writer first acts. To a verifier, one whose enrolment is not in the log is a forger."""
        if await fetch_one(self._pool, "SELECT true FROM firsthand.pending WHERE run IS NULL LIMIT 1"):
            await self.seal()

    async def seal_and_stamp(self) -> None:
        """Waits a little for the stamp. An authority's outage holds up nothing; it is made up later."""
        await self.stamping.wait_briefly(await self.seal())

    async def receipt(self, run: bytes, closing: Signed) -> Signed:
        await self.seal_and_stamp()
        row = await fetch_one(
            self._pool,
            "SELECT index, log_key FROM firsthand.leaves, firsthand.ledger WHERE run = %s AND data = %s",
            run,
            closing.encode(),
        )
        if row is None:
            raise DamagedLogError("the run is closed, but its closing is not in the log")
        return Signed.by(self._key(row[1]), Receipt(self._origin, run.hex(), closing.digest, row[0]))

    def _key(self, public: bytes) -> SigningKey:
        try:
            return self._keys.find(public)
        except FirsthandError as error:
            raise UnreachableError(str(error)) from error  # another server may have it

    async def _seal(self, connection: AsyncConnection) -> int:
        (size,) = await fetch_one(connection, "SELECT coalesce(max(size), 0) FROM firsthand.checkpoints")
        rows = await fetch_all(connection, _ROUND)
        if not rows:
            return int(size)
        keys, ids, runs, leaves, writers, seqs, heads = map(list, zip(*rows, strict=True))
        for place, leaf in enumerate(leaves):
            leaves[place] = (
                leaf
                or SealedHead(runs[place].hex(), Head(writers[place], seqs[place], heads[place])).encode()
            )
        hashes, grown = [merkle.leaf_hash(leaf) for leaf in leaves], size + len(leaves)
        nodes = await over_tree(connection, lambda read: merkle.new_nodes(size, hashes, read))
        await connection.execute(
            "INSERT INTO firsthand.leaves SELECT unnest(%b::bigint[]), unnest(%b::bytea[]), unnest(%b::bytea[])",
            [list(range(size, grown)), runs, leaves],
        )
        await connection.execute(
            "INSERT INTO firsthand.nodes SELECT unnest(%b::int[]), unnest(%b::bigint[]), unnest(%b::bytea[])",
            list(map(list, zip(*nodes, strict=True))),
        )
        root = await over_tree(connection, lambda read: merkle.root_hash(grown, read))
        note = sign_checkpoint(Checkpoint(self._origin, grown, root), self._key(keys[0]))
        await connection.execute(
            "INSERT INTO firsthand.checkpoints (size, note) VALUES (%s, %s)", [grown, note]
        )
        await connection.execute("INSERT INTO firsthand.unstamped VALUES (%s)", [grown])
        await _mark_sealed(connection, ids, runs, writers, seqs)
        log.info("sealed", extra={"size": grown, "leaves": len(leaves)})
        return int(grown)


async def _mark_sealed(
    connection: AsyncConnection, ids: list[int], runs: list[bytes], writers: list[str], seqs: list[int]
) -> None:
    await connection.execute("DELETE FROM firsthand.pending WHERE id = ANY(%b::bigint[])", [ids])
    await connection.execute(
        """INSERT INTO firsthand.sealed_heads
        SELECT run, writer, seq
        FROM unnest(%b::bigint[], %b::bytea[], %b::text[], %b::bigint[]) sealed (id, run, writer, seq)
        WHERE id IS NULL ON CONFLICT (run, writer) DO UPDATE SET seq = excluded.seq""",
        [ids, runs, writers, seqs],
    )
    await connection.execute(
        """DELETE FROM firsthand.sealed_heads USING firsthand.runs
        WHERE run = ANY(%b::bytea[]) AND id = run AND closing IS NOT NULL""",
        [runs],
    )
