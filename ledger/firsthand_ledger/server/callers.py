"""Who is calling, and the database login and limits that are theirs."""

import asyncio
import hmac
import math
import time
from dataclasses import dataclass

from grpc import StatusCode

from firsthand_ledger.credentials import login_password, token_digest, writer_of
from firsthand_ledger.database import Pool, conninfo, fetch_one, open_pool
from firsthand_ledger.server.commits import Committer
from firsthand_ledger.server.refusals import Refusal
from firsthand_proto.events import MAX_PAYLOAD_BYTES, Standing

CONNECTIONS_PER_WRITER = 4


@dataclass(frozen=True)
class Limits:
    """For each writer, on each server. A rate of 0 is no limit."""

    event_bytes: int = MAX_PAYLOAD_BYTES
    events_per_second: int = 0
    bytes_per_second: int = 0


class Allowance:
    """A token bucket that may go into debt, so that a batch larger than a second's worth still passes."""

    def __init__(self) -> None:
        self._clear_at = 0.0

    def wait(self) -> float:
        return max(0.0, self._clear_at - time.monotonic())

    def spend(self, amount: int, per_second: int) -> None:
        self._clear_at = (
            max(self._clear_at, time.monotonic() - 1) + amount / per_second if per_second else 0.0
        )


class Login:
    """What all calls with one token share."""

    def __init__(self, digest: bytes, pool: Pool) -> None:
        self.digest, self.pool = digest, pool
        self.committer = Committer(pool)
        self.events, self.bytes = Allowance(), Allowance()


@dataclass(frozen=True)
class Caller:
    name: str
    standing: Standing
    team: str | None
    may_erase: bool
    key: bytes
    limits: Limits
    login: Login
    token: str
    peer: str  # its end of the connection

    @property
    def audits(self) -> bool:
        return self.standing is Standing.AUDITOR

    def may_know_of(self, team: str | None) -> bool:
        """Whether a refusal may tell the caller that a run of this team exists."""
        return team == self.team or (self.audits and self.team is None)

    def spend(self, events: int, size: int) -> None:
        if wait := max(self.login.events.wait(), self.login.bytes.wait()):
            message = f"{self.name} is past its rate limit"
            raise Refusal(StatusCode.RESOURCE_EXHAUSTED, message, retry_ms=math.ceil(wait * 1000))
        self.login.events.spend(events, self.limits.events_per_second)
        self.login.bytes.spend(size, self.limits.bytes_per_second)


class Callers:
    def __init__(self, database: str, pool: Pool, limits: Limits) -> None:
        self._database, self._pool, self._limits = database, pool, limits
        self._logins: dict[str, Login] = {}
        self._opening = asyncio.Lock()

    async def identify(self, token: str, peer: str = "") -> Caller:
        # Checked here as well as by the login, which a `trust` line in pg_hba.conf would wave through.
        name = writer_of(token)
        row = name and await fetch_one(
            self._pool,
            """SELECT token_digest, login, standing, team, may_erase, key,
                max_event_bytes, max_events_per_second, max_bytes_per_second
            FROM firsthand.writers WHERE name = %s AND revoked_at IS NULL""",
            name,
        )
        if not row or not hmac.compare_digest(row[0], token_digest(token)):
            problem = (
                "the token is unknown, replaced or revoked" if token else "send `authorization: Bearer TOKEN`"
            )
            raise Refusal(StatusCode.UNAUTHENTICATED, problem)
        digest, role, standing, team, may_erase, key, event_bytes, event_rate, byte_rate = row
        limits = Limits(
            min(event_bytes or self._limits.event_bytes, MAX_PAYLOAD_BYTES),
            self._limits.events_per_second if event_rate is None else event_rate,
            self._limits.bytes_per_second if byte_rate is None else byte_rate,
        )
        login = await self._login(role, digest, token)
        return Caller(name, Standing(standing), team, may_erase, key, limits, login, token, peer)

    async def close(self) -> None:
        await asyncio.gather(*(login.pool.close() for login in self._logins.values()))

    async def _login(self, role: str, digest: bytes, token: str) -> Login:
        async with self._opening:
            known = self._logins.get(role)
            if known is None or known.digest != digest:
                info = conninfo(self._database, user=role, password=login_password(token))
                self._logins[role] = Login(digest, await open_pool(info, CONNECTIONS_PER_WRITER))
                if known:
                    await known.pool.close()
            return self._logins[role]
