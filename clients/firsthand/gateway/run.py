"""One open run at the gateway. It has its own chains and its own witness, and shares no traffic with another."""

import time
from contextlib import suppress
from enum import StrEnum

from firsthand.gateway.calls import ModelCalls
from firsthand.gateway.run_secrets import scrubbed
from firsthand.gateway.screen import Terms
from firsthand.run.witness.inbox.inbox import Inbox
from firsthand.run.witness.proxy.outward import Outward
from firsthand.sdk.chain import ChainWriter
from firsthand.sdk.opened import OpenRun
from firsthand_proto.errors import FirsthandError
from firsthand_proto.events import GAP, Standing
from firsthand_proto.payloads import to_json


class Ending(StrEnum):
    """Why a run was closed."""

    BY_AGENT = "by_agent"
    FAILED = "failed"  # by the agent, whose task ended with an error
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
        self.calls = ModelCalls(opened.chain(Standing.MODEL), outward, terms)
        self._opened = opened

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
            harness.end(to_json({"v": 1, "failed": ending is Ending.FAILED}))
        return self._opened.close()
