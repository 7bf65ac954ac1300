"""Has checkpoints time-stamped in the background, and lets callers wait for that.

A checkpoint's stamp covers every checkpoint before it. So however much is sealed while an authority's turn
is awaited, one request does for all of it.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

import psycopg

from firsthand_ledger.database import Pool, fetch_all, fetch_one
from firsthand_ledger.tsa import NotYetError, Stamp, Stamper
from firsthand_proto.errors import FirsthandError
from firsthand_proto.note import parse_checkpoint

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 5
_LONGEST_WAIT_SECONDS = 45  # within a client's deadline for a call
_LOOK_AGAIN_SECONDS = 1  # another server may get the stamp first
_INTERVALS_FOR_ROUTINE = 2

_NEWEST = """
    SELECT size, note FROM firsthand.unstamped JOIN firsthand.checkpoints USING (size)
    WHERE EXISTS (SELECT FROM firsthand.unstamped WHERE size <= %s) ORDER BY size DESC LIMIT 1"""
_STORE = """
    WITH covered AS (DELETE FROM firsthand.unstamped WHERE size BETWEEN %s AND %s RETURNING size)
    INSERT INTO firsthand.stamps SELECT size, %s, %s, %s FROM covered WHERE size = %s ON CONFLICT DO NOTHING"""


class Stamping:
    """Sizes are those of the log."""

    def __init__(self, pool: Pool, stamper: Stamper) -> None:
        self._pool, self._stamper = pool, stamper
        self._task: asyncio.Task[None] | None = None
        self._news = asyncio.Condition()
        self._stamped = self._wanted = 0
        self._wanted_at = time.monotonic()
        self._turn_at = 0.0
        self._authority_is_away = False

    def want(self, size: int) -> None:
        """Has the log stamped this far, at the first turn."""
        if size > self._wanted:
            self._wanted, self._wanted_at = size, time.monotonic()
        self._start()

    def want_in_time(self, size: int) -> None:
        """For what nobody waits for. It leaves turns free, so that a short run's only request is for its closing."""
        if size <= self._wanted:
            self._wanted_at = time.monotonic()
        elif time.monotonic() - self._wanted_at >= _INTERVALS_FOR_ROUTINE * self._stamper.interval:
            self.want(size)
        self._start()

    async def wait_briefly(self, size: int) -> None:
        """Waits for an authority's answer, but not for its turn. An outage holds up nothing."""
        await self._wait(size, _PATIENCE_SECONDS, lambda: self._turn_at > time.monotonic())

    async def wait_for_turn(self, size: int) -> None:
        """Also waits for the authority's turn, for a reader who would otherwise find a run unstamped."""
        seconds = min(self._stamper.interval + 2 * _PATIENCE_SECONDS, _LONGEST_WAIT_SECONDS)
        deadline = time.monotonic() + seconds
        await self._wait(size, seconds, lambda: self._turn_at > deadline)

    async def stop(self) -> None:
        """What is unstamped stays on record for the next server."""
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _wait(self, size: int, seconds: float, is_too_far_off: Callable[[], bool]) -> None:
        self.want(size)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds), self._news:
                await self._news.wait_for(
                    lambda: self._stamped >= size or self._authority_is_away or is_too_far_off()
                )

    def _start(self) -> None:
        if self._wanted and (self._task is None or self._task.done()):
            self._task = asyncio.create_task(self._stamp_all())

    async def _stamp_all(self) -> None:
        while True:
            try:
                if not await self._stamp_newest() and self._stamped >= self._wanted:
                    return
            except NotYetError as not_yet:
                self._turn_at = time.monotonic() + not_yet.seconds
                await self._announce(self._stamped, away=False)
                await asyncio.sleep(min(not_yet.seconds, _LOOK_AGAIN_SECONDS))
            except (psycopg.Error, FirsthandError) as error:
                log.warning("not stamped", extra={"cause": str(error).partition("\n")[0]})
                await self._announce(self._stamped, away=True)
                return

    async def _stamp_newest(self) -> bool:
        """Earlier checkpoints get stamps of their own only from an authority whose turns cost nothing."""
        wanted = self._wanted
        if row := await fetch_one(self._pool, _NEWEST, wanted):
            size, digest = row[0], parse_checkpoint(row[1]).digest()
            stamp = await _in_daemon_thread(lambda: self._stamper.stamp(digest))
            token = stamp.authority, stamp.nonce.to_bytes(8), stamp.response
            await fetch_all(self._pool, _STORE, 0 if stamp.is_paced else size, size, *token, size)
        await self._announce(wanted, away=False)
        return row is not None

    async def _announce(self, stamped: int, *, away: bool) -> None:
        async with self._news:
            self._stamped, self._authority_is_away = stamped, away
            self._news.notify_all()


async def _in_daemon_thread(work: Callable[[], Stamp]) -> Stamp:
    """Unlike an executor's thread, this one does not keep the process alive while an authority stalls."""
    result: Future[Stamp] = Future()

    def run() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(work())
            except Exception as error:
                result.set_exception(error)

    threading.Thread(target=run, name="stamp", daemon=True).start()
    return await asyncio.wrap_future(result)
