"""Whether a run still has a live writer, which an auditor's closing must not cut off.

A live writer may be silent for hours, and may be connected to another server. So the closer's server calls
the roll in the database and waits. A writer answers by `AttendRuns`, by adding an event, or just by keeping
open a stream on which it has written to the run. No clock is compared, and nothing is stored for a run that
nobody tries to close.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import NoReturn

import psycopg
from grpc import StatusCode

from firsthand_ledger.database import Pool, fetch_all, fetch_one
from firsthand_ledger.server.refusals import Refusal
from firsthand_proto.v1.conventions import ATTEND_SECONDS

_LOOKS = 10
_LOOK_SECONDS = ATTEND_SECONDS / 4  # so that a writer has two turns to answer, and time to spare
_THIN_CLIENT_SECONDS = 30
_REMEMBERED_RUNS = 10_000

_ANSWER = """
    UPDATE firsthand.roll_calls SET answered_by = writer
    FROM firsthand.chains JOIN firsthand.writers ON name = writer
    WHERE roll_calls.run = ANY(%s) AND chains.run = roll_calls.run AND writer = %s AND revoked_at IS NULL"""
_CALL = """
    WITH left_by_dead_servers AS (DELETE FROM firsthand.roll_calls WHERE called_at < now() - interval '1 hour')
    INSERT INTO firsthand.roll_calls (run) VALUES (%s) RETURNING id"""
# A writer that does not sign may be a script that connects anew for each event, and so can never answer.
_RECENT_THIN_CLIENT = """
    SELECT writer FROM firsthand.chains JOIN firsthand.events USING (run, writer, seq)
    WHERE run = %s AND key = '' AND NOT finished
        AND now() - received_at BETWEEN '0' AND make_interval(secs => %s)"""


@dataclass(eq=False)
class Presence:
    """One append stream, and the runs that its client is known to have."""

    writer: str
    peer: str
    runs: set[bytes] = field(default_factory=set)


class Attendance:
    """Calls the roll, and answers it for the writers that are connected to this server."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._present: set[Presence] = set()

    @contextmanager
    def present(self, writer: str, peer: str) -> Iterator[Presence]:
        """For as long as an append stream lasts."""
        presence = Presence(writer, peer)
        self._present.add(presence)
        try:
            yield presence
        finally:
            self._present.remove(presence)

    def note_opening(self, run: bytes, writer: str, peer: str) -> None:
        """A stream stands also for the runs that were opened on its connection, and have no event yet."""
        if peer.startswith("unix:"):
            return  # all such peers have one name
        for presence in self._present:
            if (presence.writer, presence.peer) == (writer, peer):
                presence.runs.add(run)

    async def answer(self, writer: str, runs: list[bytes]) -> list[bytes]:
        """Says that the writer has these runs open. Returns those of them that are closed."""
        await fetch_all(self._pool, _ANSWER, runs, writer)
        closed = (
            "SELECT id FROM firsthand.runs WHERE id = ANY(%s) AND %s = ANY(writers) AND closing IS NOT NULL"
        )
        return [run for (run,) in await fetch_all(self._pool, closed, runs, writer)]

    async def keep_answering(self) -> NoReturn:
        """For this server's streams."""
        while True:
            await asyncio.sleep(ATTEND_SECONDS / 2)
            if any(presence.runs for presence in self._present):
                with suppress(psycopg.Error):
                    await self._answer_for_streams()

    async def refuse_if_active(self, run: bytes) -> None:
        """Takes five seconds if nobody answers."""
        if recent := await fetch_one(self._pool, _RECENT_THIN_CLIENT, run, _THIN_CLIENT_SECONDS):
            raise _refusal(run, f"{recent[0]} wrote to it in the last {_THIN_CLIENT_SECONDS} seconds")
        (call,) = await fetch_one(self._pool, _CALL, run)
        try:
            if writer := await self._first_to_answer(call, run):
                raise _refusal(run, f"its writer {writer} is still active")
        finally:
            await fetch_all(self._pool, "DELETE FROM firsthand.roll_calls WHERE id = %s", call)

    async def _first_to_answer(self, call: int, run: bytes) -> str | None:
        heads = "SELECT writer, seq FROM firsthand.chains WHERE run = %s"
        answer = "SELECT answered_by FROM firsthand.roll_calls WHERE id = %s AND answered_by IS NOT NULL"
        before = set(await fetch_all(self._pool, heads, run))
        for _ in range(_LOOKS):
            await asyncio.sleep(_LOOK_SECONDS)
            moved = set(await fetch_all(self._pool, heads, run)) - before
            if found := min(moved, default=None) or await fetch_one(self._pool, answer, call):
                return str(found[0])
        return None

    async def _answer_for_streams(self) -> None:
        called = {run for (run,) in await fetch_all(self._pool, "SELECT run FROM firsthand.roll_calls")}
        for presence in list(self._present):
            has_too_many = len(presence.runs) > _REMEMBERED_RUNS
            if runs := presence.runs if has_too_many else presence.runs & called:
                presence.runs.difference_update(await self.answer(presence.writer, list(runs)))


def _refusal(run: bytes, why: str) -> Refusal:
    message = f"run {run.hex()[:12]} is not abandoned: {why}. Let it end, or stop its process first"
    return Refusal(StatusCode.ABORTED, message)
