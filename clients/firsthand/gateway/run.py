"""One open run at the gateway. It has its own chains and its own witness, and shares no traffic with another."""

import asyncio
import time
from contextlib import suppress
from enum import StrEnum

from aiohttp import web

from firsthand.gateway.calls import ModelCalls, Terms
from firsthand.gateway.run_secrets import scrubbed
from firsthand.run.witness.inbox.inbox import Inbox
from firsthand.run.witness.proxy.journal import Journal
from firsthand.run.witness.proxy.messages import Refusal
from firsthand.run.witness.proxy.outward import Outward
from firsthand.run.witness.proxy.witnessing import Witness
from firsthand.sdk.chain import ChainWriter
from firsthand.sdk.opened import OpenRun
from firsthand_proto.errors import FirsthandError
from firsthand_proto.events import GAP, Standing
from firsthand_proto.payloads import to_json

_MAX_CALLS_AT_ONCE = 256


class Ending(StrEnum):
    """Why a run was closed."""

    BY_AGENT = "by_agent"
    IDLE = "idle"
    TOO_LONG = "too_long"
    REVOKED = "revoked"
    STOPPED = "stopped"
    LEFT_OPEN = "left_open"  # by a gateway that died


_REASONS = {
    Ending.IDLE: "the agent abandoned the run, so the gateway closed it",
    Ending.TOO_LONG: "the gateway closed the run, which had been open for longer than it allows",
    Ending.REVOKED: "the gateway closed the run, because the agent's credential was revoked or replaced",
    Ending.STOPPED: "the gateway was stopped before the agent had closed the run",
}


class _Scrubbing:
    """The harness's chain, into which no run's secret gets."""

    def __init__(self, chain: ChainWriter) -> None:
        self._chain = chain

    def append(self, kind: str, payload: bytes) -> int:
        return self._chain.append(kind, scrubbed(payload))

    async def aflush(self) -> None:
        await self._chain.aflush()


class ServedRun:
    """The agent's reports reach only `inbox`, which has only the harness's chain."""

    def __init__(self, opened: OpenRun, agent: str, token: str, outward: Outward, terms: Terms) -> None:
        self.id, self.agent, self.token = opened.id, agent, token
        self.inbox = Inbox(_Scrubbing(opened.chain(Standing.HARNESS)))
        self.opened_at = self.heard_at = time.monotonic()
        self.calls: set[asyncio.Task[object]] = set()  # to a model, and under way
        self._opened = opened
        self._witness = Witness(Journal(opened.chain(Standing.MODEL)), outward, (), None, None)
        self._model = ModelCalls(self._witness, terms)

    async def call_model(self, request: web.Request, path: str) -> web.StreamResponse:
        """Serves a request for a path under the run's base URL."""
        if len(self.calls) >= _MAX_CALLS_AT_ONCE:
            raise Refusal(429, f"a run may have at most {_MAX_CALLS_AT_ONCE} model calls under way")
        task = asyncio.current_task()
        assert task is not None
        self.calls.add(task)
        try:
            return await self._model.serve(request, path)
        finally:
            self.calls.discard(task)
            self.heard_at = time.monotonic()

    async def cut_calls(self) -> None:
        """Breaks off the model calls that are under way. Each records how far it got."""
        self._witness.stopping = True
        for call in self.calls:
            call.cancel()
        await asyncio.gather(*self.calls, return_exceptions=True)

    def close(self, ending: Ending) -> bool:
        """Blocks. Returns False if the ledger is away, and the run waits in the spool.

        Only the agent can say that it has reported every step. Otherwise its chain gets a gap, so that an
        audit does not take the missing steps for left out.
        """
        harness = self._opened.chain(Standing.HARNESS)
        with suppress(FirsthandError):  # a chain that lacks its end is incomplete as well
            self._opened.chain(Standing.MODEL).end()
            if ending in _REASONS:
                harness.append(GAP, to_json({"reason": _REASONS[ending]}))
            harness.end()
        return self._opened.close()
