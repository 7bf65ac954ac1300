"""The gateway's open runs: opening, finding and closing them, whichever protocol the agent speaks."""

import asyncio
import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NoReturn, TypeVar

import grpc
from aiohttp import web

from firsthand.gateway.ledger import GatewayLedger
from firsthand.gateway.run import Ending, ServedRun
from firsthand.gateway.run_secrets import digest, new_secret, scrubbed_text
from firsthand.gateway.screen import Terms
from firsthand.gateway.upstreams import Upstream
from firsthand.run.witness.proxy.credentials import public_url
from firsthand.run.witness.proxy.messages import Refusal
from firsthand.run.witness.proxy.outward import Outward
from firsthand.sdk.channel import StatusError
from firsthand_ledger.server.callers import Allowance
from firsthand_proto.errors import FirsthandError, FormatError
from firsthand_proto.events import Standing
from firsthand_proto.statements import MAX_TEXT_CHARACTERS
from firsthand_proto.v1.conventions import ATTEND_SECONDS

log = logging.getLogger(__name__)

_THREADS = 64  # a closing waits for its time stamp, so these mostly sleep
_LOOK_SECONDS = 0.5
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Limits:
    """`open_runs` and the rate are for each agent's credential. A rate of 0 is no limit."""

    request_bytes: int
    requests_per_second: int
    open_runs: int
    idle_seconds: float
    run_seconds: float


class Busy(Refusal):
    """The agent is past a limit, and may try again."""

    def __init__(self, message: str, seconds: float = 1) -> None:
        super().__init__(429, message)
        self._seconds = seconds

    def response(self) -> web.Response:
        """With the header that model clients wait by."""
        response = super().response()
        response.headers["Retry-After"] = str(math.ceil(self._seconds))
        return response


class Runs:
    """Only the digest of a run's secret is kept, in memory, and only while the run is open."""

    def __init__(
        self, ledger: GatewayLedger, outward: Outward, upstreams: Mapping[str, Upstream], limits: Limits
    ) -> None:
        self._ledger, self._outward, self._upstreams, self.limits = ledger, outward, upstreams, limits
        self._upstream = ", ".join(public_url(each.url) for each in upstreams.values())[:MAX_TEXT_CHARACTERS]
        self._threads = ThreadPoolExecutor(_THREADS, "firsthand-gateway")
        self._tasks: set[asyncio.Task[object]] = set()
        self._held: Counter[str] = Counter()  # each agent's runs, with those that are being opened
        self._allowances: defaultdict[str, Allowance] = defaultdict(Allowance)
        self.open_runs: dict[bytes, ServedRun] = {}
        self.closed: Counter[Ending] = Counter()
        self.refusals: Counter[int] = Counter()
        self.model_calls = 0
        self.is_stopping = False
        self._trouble: type[FirsthandError] | None = None  # with the ledger

    @property
    def ledger_is_up(self) -> bool:
        """Whether it answered at the last check, and accepted the gateway's credentials."""
        return self._trouble is None

    @property
    def is_serving(self) -> bool:
        """Whether a run can be opened."""
        return self.ledger_is_up and not self.is_stopping

    async def open(self, token: str, name: str, labels: Mapping[str, str]) -> tuple[ServedRun, str]:
        """The new run and its secret. If the agent hangs up meanwhile, the run is abandoned like any other."""
        if self.is_stopping:
            raise Refusal(503, "the gateway is stopping")
        labels = {scrubbed_text(key): scrubbed_text(value) for key, value in labels.items()}
        try:
            return await asyncio.shield(
                self._keep(asyncio.create_task(self._open(token, scrubbed_text(name), labels)))
            )
        except FormatError as error:
            raise Refusal(400, str(error)) from error
        except FirsthandError as error:
            if isinstance(error, StatusError) and error.code is grpc.StatusCode.PERMISSION_DENIED:
                raise Refusal(403, str(error)) from error
            raise Refusal(503, "no run can be opened while the gateway cannot write to its ledger") from error

    def find(self, secret: str) -> ServedRun:
        """The open run that has this secret. Asking for it keeps it from being abandoned."""
        run = self.open_runs.get(digest(secret))
        if run is None:
            raise Refusal(
                404, "no open run has this URL or secret. Both end when their run closes or the gateway stops"
            )
        run.heard_at = time.monotonic()
        return run

    async def close(self, secret: str, *, failed: bool) -> bool:
        """For the agent. Returns whether the ledger has the whole run yet."""
        self.find(secret)
        return await asyncio.shield(self._end(digest(secret), Ending.FAILED if failed else Ending.BY_AGENT))

    def note_refusal(self, status: int, peer: str) -> None:
        """A refusal's path and message can hold a secret or a prompt, so neither is logged."""
        self.refusals[status] += 1
        log.info("refused", extra={"status": status, "peer": peer})

    async def keep_closing_abandoned(self) -> NoReturn:
        """This needs no ledger, so it goes on during an outage."""
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            now = time.monotonic()
            for key, run in list(self.open_runs.items()):
                if now - run.opened_at > self.limits.run_seconds:
                    self._end(key, Ending.TOO_LONG)
                elif run.calls.under_way:
                    run.heard_at = now
                elif now - run.heard_at > self.limits.idle_seconds:
                    self._end(key, Ending.IDLE)

    async def keep_checking_in(self) -> NoReturn:
        """Notices when the ledger goes or comes back, and when it has revoked an agent."""
        while True:
            await asyncio.sleep(ATTEND_SECONDS)
            await self.check_in()

    async def check_in(self) -> None:
        """Asks the ledger about the gateway's own credentials, and about those of the agents with open runs."""
        try:
            await asyncio.to_thread(self._ledger.check_own_credentials)
            for token in {run.token for run in self.open_runs.values()}:
                if await asyncio.to_thread(self._ledger.identify, token) is None:
                    for key in [key for key, run in self.open_runs.items() if run.token == token]:
                        self._end(key, Ending.REVOKED)
        except FirsthandError as error:
            if self._trouble is not type(error):
                log.warning("no run can be opened", extra={"cause": str(error)})
            self._trouble = type(error)
        else:
            if self._trouble:
                log.info("the ledger is back")
            self._trouble = None

    async def keep_tidying(self) -> NoReturn:
        """Delivers what an outage or a dead gateway left behind."""
        while True:
            try:
                if self.ledger_is_up:
                    for run in await self._in_thread(lambda: list(self._ledger.tidy_up())):
                        self._note_closed(run, Ending.LEFT_OPEN)
            except (FirsthandError, OSError) as error:
                log.warning("runs that were left open must wait", extra={"cause": str(error)})
            await asyncio.sleep(ATTEND_SECONDS)

    async def stop(self, grace: float) -> None:
        """Gives the agents `grace` seconds to close their runs, and then closes the rest."""
        self.is_stopping = True
        deadline = time.monotonic() + grace
        while self.open_runs and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        while self.open_runs or self._tasks:
            for key in list(self.open_runs):
                self._end(key, Ending.STOPPED)
            await asyncio.wait(self._tasks)
        await asyncio.to_thread(self._threads.shutdown)

    async def _open(self, token: str, name: str, labels: Mapping[str, str]) -> tuple[ServedRun, str]:
        agent = await self._agent_of(token)
        if self._held[agent] >= self.limits.open_runs:
            raise Busy(f"{agent} has {self.limits.open_runs} runs open, which is the gateway's limit")
        self._spend(agent)
        self._held[agent] += 1
        try:
            opened = await self._in_thread(
                lambda: self._ledger.open_for(agent, token, name, labels, self._upstream)
            )
        except BaseException:
            self._held[agent] -= 1
            raise
        terms = Terms(
            self._upstreams, self.limits.request_bytes, lambda: self._admit_call(agent), self.note_refusal
        )
        run = ServedRun(opened, agent, token, self._outward, terms)
        secret = new_secret()
        self.open_runs[digest(secret)] = run
        log.info("opened", extra={"run": run.id, "agent": agent})
        return run, secret

    async def _agent_of(self, token: str) -> str:
        if not token:
            raise Refusal(401, "send the agent's enrolled token as `Authorization: Bearer TOKEN`")
        writer = await self._in_thread(lambda: self._ledger.identify(token))
        if writer is None:
            raise Refusal(401, "the token is unknown, replaced or revoked")
        if writer.standing != Standing.HARNESS:
            raise Refusal(
                403, f"an agent's credential is of harness standing, and {writer.name}'s is {writer.standing}"
            )
        return writer.name

    def _admit_call(self, agent: str) -> None:
        """Reports have no such limit, since a refused one is a lost step."""
        self._spend(agent)
        self.model_calls += 1

    def _spend(self, agent: str) -> None:
        allowance = self._allowances[agent]
        if wait := allowance.wait():
            raise Busy(
                f"{agent} is past the gateway's limit of {self.limits.requests_per_second} requests a second",
                wait,
            )
        allowance.spend(1, self.limits.requests_per_second)

    def _end(self, key: bytes, ending: Ending) -> asyncio.Task[bool]:
        """The run's URL stops working at once."""
        run = self.open_runs.pop(key)
        self._held[run.agent] -= 1
        return self._keep(asyncio.create_task(self._close(run, ending)))

    async def _close(self, run: ServedRun, ending: Ending) -> bool:
        await run.calls.cut()
        try:
            is_delivered = await self._in_thread(lambda: run.close(ending))
        except (FirsthandError, OSError) as error:
            log.warning("could not close a run", extra={"run": run.id, "cause": str(error)})
            return False
        self._note_closed(run.id, ending)
        return is_delivered

    def _note_closed(self, run: str, ending: Ending) -> None:
        self.closed[ending] += 1
        log.info("closed", extra={"run": run, "ending": ending.value})

    def _keep(self, task: asyncio.Task[_Result]) -> asyncio.Task[_Result]:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _in_thread(self, work: Callable[[], _Result]) -> _Result:
        """Not in the loop's own threads, which model traffic needs."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)
