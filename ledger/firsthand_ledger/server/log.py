"""Serving the log: checkpoints, leaves and proofs."""

from functools import partial

from grpc import StatusCode

from firsthand_ledger.database import Pool, confirm_durable, fetch_all, fetch_one
from firsthand_ledger.sealer import Sealer
from firsthand_ledger.server.callers import Caller
from firsthand_ledger.server.refusals import Refusal
from firsthand_ledger.server.runs import page_size, run_key
from firsthand_ledger.tree import over_tree
from firsthand_proto import merkle
from firsthand_proto.statements import MAX_TEXT_CHARACTERS
from firsthand_proto.text import to_us
from firsthand_proto.v1 import log_pb2 as messages

_PAGE_LEAVES = 2000
_PAGE_CHECKPOINTS = 200
_IS_TEAM_ENROLMENT = "position('firsthand/enrolment/v2' IN data) > 0"


class Log:
    def __init__(self, pool: Pool, sealer: Sealer) -> None:
        self._pool, self._sealer = pool, sealer
        self._confirmed_size = 0

    async def describe(self, request: messages.DescribeRequest) -> messages.Description:
        origin, log_key, enrolment_key, embedded, roots = await fetch_one(
            self._pool,
            """SELECT origin, first_log_key, first_enrolment_key, embedded,
                ARRAY(SELECT root FROM firsthand.local_authorities ORDER BY root)
            FROM firsthand.ledger""",
        )
        return messages.Description(
            origin=origin,
            log_key=log_key,
            enrolment_key=enrolment_key,
            local_authority_roots=roots,
            embedded=embedded,
        )

    async def seal(self, request: messages.SealRequest, caller: Caller) -> messages.Checkpoint:
        await self._sealer.seal_and_stamp()
        return await self.checkpoint(messages.GetCheckpointRequest())

    async def checkpoint(self, request: messages.GetCheckpointRequest) -> messages.Checkpoint:
        find = partial(
            self._checkpoints, request.min_size, 1, newest=not request.min_size, stamped=request.stamped
        )
        found = await find()
        if not found and request.stamped and not request.at_once and request.min_size > 0:
            for unstamped in await self._checkpoints(request.min_size, 1):
                await self._sealer.stamping.wait_for_turn(unstamped.size)
                found = await find()
        if not found:
            raise Refusal(StatusCode.NOT_FOUND, "there is no such checkpoint yet")
        return found[0]

    async def checkpoints(self, request: messages.ListCheckpointsRequest) -> messages.ListCheckpointsResponse:
        found = await self._checkpoints(request.after_size + 1, page_size(request.limit, _PAGE_CHECKPOINTS))
        return messages.ListCheckpointsResponse(checkpoints=found)

    async def leaves(self, request: messages.ListLeavesRequest) -> messages.ListLeavesResponse:
        runs = [run_key(request.run)] if request.run else []
        which = "run = %s" if runs else "run IS NULL" if request.identities else "true"
        if request.identities and not request.team_enrolments:
            which += f" AND NOT {_IS_TEAM_ENROLMENT}"
        elif not request.team_enrolments:
            await self._refuse_if_teams_matter(runs)
        rows = await fetch_all(
            self._pool,
            f"SELECT index, data FROM firsthand.leaves WHERE {which} AND index >= %s ORDER BY index LIMIT %s",
            *(*runs, request.start, page_size(request.limit, _PAGE_LEAVES)),
        )
        return messages.ListLeavesResponse(
            leaves=(messages.Leaf(index=index, data=data) for index, data in rows)
        )

    async def inclusion(self, request: messages.ProveInclusionRequest) -> messages.Proof:
        await self._check_size(request.size)
        hashes = await over_tree(
            self._pool, lambda read: merkle.inclusion_proof(request.index, request.size, read)
        )
        return messages.Proof(hashes=hashes)

    async def consistency(self, request: messages.ProveConsistencyRequest) -> messages.Proof:
        old, new = request.old_size, request.new_size
        await self._check_size(new)
        return messages.Proof(
            hashes=await over_tree(self._pool, lambda read: merkle.consistency_proof(old, new, read))
        )

    async def note_anchor(
        self, request: messages.NoteAnchorRequest, caller: Caller
    ) -> messages.NoteAnchorResponse:
        if not caller.audits:
            raise Refusal(StatusCode.PERMISSION_DENIED, "only an auditor can report an anchor")
        await self._check_size(request.size)
        await fetch_all(
            self._pool,
            """INSERT INTO firsthand.anchors VALUES (%s, %s)
            ON CONFLICT (target) DO UPDATE SET size = excluded.size, noted_at = now()""",
            request.target[:MAX_TEXT_CHARACTERS],
            request.size,
        )
        return messages.NoteAnchorResponse()

    async def _refuse_if_teams_matter(self, runs: list[bytes]) -> None:
        """To this run, or else to the whole log. A verifier that cannot check must say so, and accuse nobody."""
        of_run = "SELECT 1 FROM firsthand.runs WHERE id = %s AND team IS NOT NULL"
        of_log = f"SELECT 1 FROM firsthand.leaves WHERE run IS NULL AND {_IS_TEAM_ENROLMENT} LIMIT 1"
        if await fetch_one(self._pool, of_run if runs else of_log, *runs):
            message = (
                "this ledger has teams; upgrade Firsthand to check it, or set team_enrolments in the request"
            )
            raise Refusal(StatusCode.FAILED_PRECONDITION, message)

    async def _check_size(self, size: int) -> None:
        (newest,) = await fetch_one(self._pool, "SELECT coalesce(max(size), 0) FROM firsthand.checkpoints")
        if size > newest:
            raise Refusal(StatusCode.OUT_OF_RANGE, f"the log has only {newest} leaves")

    async def _checkpoints(
        self, min_size: int, limit: int, *, newest: bool = False, stamped: bool = False
    ) -> list[messages.Checkpoint]:
        has_stamp = "AND EXISTS (SELECT FROM firsthand.stamps WHERE size = c.size)" if stamped else ""
        async with self._pool.connection() as connection:
            rows = await fetch_all(
                connection,
                f"""SELECT size, note, sealed_at, ARRAY(
                    SELECT ARRAY[textsend(authority), nonce, response] FROM firsthand.stamps WHERE size = c.size
                ) FROM firsthand.checkpoints c WHERE size >= %s::bigint {has_stamp}
                ORDER BY size {"DESC" if newest else "ASC"} LIMIT %s""",
                min_size,
                limit,
            )
            # A checkpoint that was shown and then lost in a fail-over would be a fork.
            if (largest := max((row[0] for row in rows), default=0)) > self._confirmed_size:
                await confirm_durable(connection)
                self._confirmed_size = largest
        return [
            messages.Checkpoint(
                size=size,
                note=note,
                sealed_us=to_us(sealed_at),
                stamps=[
                    messages.Stamp(authority=by, nonce=nonce, response=token) for by, nonce, token in stamps
                ],
            )
            for size, note, sealed_at, stamps in rows
        ]
