"""Holds, which keep a run from being erased. The database refuses the erasure; this places and releases them."""

from grpc import StatusCode

from firsthand_ledger.database import AsyncConnection, Pool, confirm_durable, fetch_all, fetch_one
from firsthand_ledger.server.callers import Caller
from firsthand_ledger.server.refusals import Refusal
from firsthand_ledger.server.runs import run_key
from firsthand_proto.errors import FormatError
from firsthand_proto.statements import MAX_TEXT_CHARACTERS
from firsthand_proto.text import to_us
from firsthand_proto.v1 import ledger_pb2 as messages

_MOST_HOLDS = 100
_IN_FORCE = """
    SELECT reason, placed_by, placed_at FROM firsthand.holds
    WHERE run = %s AND released_at IS NULL ORDER BY placed_at"""
_RELEASE = """
    UPDATE firsthand.holds SET released_by = %s, released_at = clock_timestamp()
    WHERE run = %s AND released_at IS NULL AND (placed_by = %s OR %s)"""


class Holds:
    """Each call answers with the holds that are in force on the run afterwards."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    async def place(self, request: messages.HoldRunRequest, caller: Caller) -> messages.Holds:
        """Answers `HoldRun`."""
        run = await _audited(request.run, caller)
        if len(request.reason) > MAX_TEXT_CHARACTERS or "\0" in request.reason:
            raise FormatError(
                f"a hold's reason is text of at most {MAX_TEXT_CHARACTERS} characters, without NUL"
            )
        async with self._pool.connection() as connection, connection.transaction():
            await connection.execute("SELECT FROM firsthand.runs WHERE id = %s FOR NO KEY UPDATE", [run])
            if await fetch_one(connection, "SELECT 1 FROM firsthand.erasures WHERE run = %s", run):
                raise Refusal(
                    StatusCode.FAILED_PRECONDITION, "the run is erased already, so it cannot be held"
                )
            earlier = [(hold.reason, hold.placed_by) for hold in (await _in_force(connection, run)).holds]
            if (request.reason, caller.name) in earlier:
                await confirm_durable(connection)
            elif len(earlier) >= _MOST_HOLDS:
                raise Refusal(StatusCode.RESOURCE_EXHAUSTED, f"a run has at most {_MOST_HOLDS} holds")
            else:
                await connection.execute(
                    "INSERT INTO firsthand.holds (run, reason, placed_by) VALUES (%s, %s, %s)",
                    [run, request.reason, caller.name],
                )
            return await _in_force(connection, run)

    async def release(self, request: messages.ReleaseRunRequest, caller: Caller) -> messages.Holds:
        """Answers `ReleaseRun`."""
        run = await _audited(request.run, caller)
        if request.all and not caller.may_erase:
            message = "only an auditor enrolled with --may-erase can release another auditor's hold"
            raise Refusal(StatusCode.PERMISSION_DENIED, message)
        await fetch_all(self._pool, _RELEASE, caller.name, run, caller.name, request.all)
        return await _in_force(self._pool, run)

    async def list(self, request: messages.ListHoldsRequest, caller: Caller) -> messages.Holds:
        """Answers `ListHolds`."""
        return await _in_force(caller.login.pool, await _audited(request.run, caller))


async def _audited(reference: str, caller: Caller) -> bytes:
    """The run's key, if the row policies show the run to this auditor."""
    if not caller.audits:
        raise Refusal(StatusCode.PERMISSION_DENIED, "only an auditor can see, place or release a hold")
    run = run_key(reference)
    if not await fetch_one(caller.login.pool, "SELECT 1 FROM firsthand.runs WHERE id = %s", run):
        raise Refusal(StatusCode.NOT_FOUND, f"there is no run {run.hex()} that {caller.name} may read")
    return run


async def _in_force(source: Pool | AsyncConnection, run: bytes) -> messages.Holds:
    rows = await fetch_all(source, _IN_FORCE, run)
    holds = (messages.Hold(reason=reason, placed_by=by, placed_us=to_us(at)) for reason, by, at in rows)
    return messages.Holds(holds=holds)
