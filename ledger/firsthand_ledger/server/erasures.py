"""Finishes erasures: at the server's start, when one is recorded or asked about, and from time to time."""

import asyncio
import logging
from contextlib import suppress
from typing import NoReturn

import psycopg
from grpc import StatusCode

from firsthand_ledger.database import Pool, connected, describe, fetch_one, scalar
from firsthand_ledger.server.callers import Caller
from firsthand_ledger.server.refusals import Refusal
from firsthand_ledger.server.runs import run_key
from firsthand_ledger.storage.scrubbing import scrub
from firsthand_proto.errors import FirsthandError
from firsthand_proto.v1.ledger_pb2 import FinishErasureRequest, FinishErasureResponse

log = logging.getLogger(__name__)

_ANSWER_SECONDS = 20
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 10, 600


class Erasures:
    """Makes one attempt at a time, in a thread and on a connection of its own."""

    def __init__(self, database: str, pool: Pool) -> None:
        self._database, self._pool = database, pool
        self._attempt: asyncio.Task[dict[bytes, str]] | None = None
        self._backend: int | None = None

    async def attempt(self) -> dict[bytes, str]:
        """Returns what is in the way of each run. A long attempt is not waited for, and goes on."""
        if self._attempt is None or self._attempt.done():
            self._attempt = asyncio.create_task(self._scrub_if_needed())
        attempt = self._attempt
        await asyncio.wait([attempt], timeout=_ANSWER_SECONDS)
        return attempt.result() if attempt.done() else {}

    async def finish(self, request: FinishErasureRequest, caller: Caller) -> FinishErasureResponse:
        """Answers `FinishErasure`."""
        if not caller.audits:
            raise Refusal(StatusCode.PERMISSION_DENIED, "only an auditor can have an erasure finished")
        run = run_key(request.run)
        obstacles = await self.attempt()
        row = await fetch_one(caller.login.pool, "SELECT stage FROM firsthand.erasures WHERE run = %s", run)
        if row is None:
            raise Refusal(StatusCode.NOT_FOUND, f"no erasure of run {run.hex()} is on record")
        return FinishErasureResponse(finished=row[0] == "finished", obstacle=obstacles.get(run))

    async def keep_finishing(self) -> NoReturn:
        """Tries ever more rarely while something is in the way, since an attempt may force a checkpoint."""
        pause = _SHORTEST_PAUSE_SECONDS
        while True:
            await asyncio.sleep(pause)
            is_held_up = bool(await self.attempt())
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS) if is_held_up else _SHORTEST_PAUSE_SECONDS

    async def stop(self) -> None:
        """Ends an attempt that is under way. A thread cannot be cancelled, but its connection can be ended."""
        if self._backend is not None:
            with suppress(psycopg.Error):
                await fetch_one(self._pool, "SELECT pg_terminate_backend(%s)", self._backend)
        if self._attempt:
            self._attempt.cancel()

    async def _scrub_if_needed(self) -> dict[bytes, str]:
        try:
            if not await fetch_one(
                self._pool, "SELECT 1 FROM firsthand.erasures WHERE stage <> 'finished' LIMIT 1"
            ):
                return {}
            obstacles = await asyncio.to_thread(self._scrub)
        except (psycopg.Error, FirsthandError) as error:
            log.warning("erasures not finished", extra={"cause": describe(error)})
            return {}
        for run, obstacle in obstacles.items():
            log.warning("erasure not finished", extra={"run": run.hex(), "cause": obstacle})
        return obstacles

    def _scrub(self) -> dict[bytes, str]:
        with connected(self._database) as connection:
            self._backend = scalar(connection, "SELECT pg_backend_pid()")  # a pooler would announce another
            try:
                return scrub(connection)
            finally:
                self._backend = None
