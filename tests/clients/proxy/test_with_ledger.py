"""The proxy on the SDK's real chain, whose flushes go by the spool."""

import asyncio

from firsthand.auditing.evidence import load
from firsthand.run.witness.proxy import Proxy, Route
from firsthand.sdk import spool
from firsthand.sdk.ledger import connect
from firsthand_proto.events import Standing
from firsthand_proto.v1.ledger_pb2 import AppendRequest
from firsthand_reconciler.wire import exchanges
from support.raw_http import call, reply, request, until, upstream
from support.streams import completion, question


def spooled_kinds(path):
    with path.open("rb") as file:
        requests = map(AppendRequest.FromString, spool.records(file))
        return [event.kind for each in requests for batch in each.batches for event in batch.events]


async def test_traffic_is_kept_through_an_outage_and_refused_at_the_bound(served, monkeypatch):
    monkeypatch.setenv("FIRSTHAND_SPOOL_BYTES", "6000")
    with connect() as ledger:
        run = ledger.open([Standing.MODEL])
        chain = run.chain(Standing.MODEL)
        async with (
            upstream(reply(completion("yes"))) as model,
            Proxy(chain, [Route("", model.url)], environ={}) as proxy,
        ):
            await call(proxy, request(question("first")))
            (path,) = served.home.glob("spool/*/*.spool")
            # Once the ledger has it, no copy stays behind.
            await until(lambda: path.read_bytes().rstrip(b"\0") == b"firsthand/spool/v1")

            served.kill()
            await call(proxy, request(question("second")))
            assert spooled_kinds(path) == ["model.request", "model.response"]
            head, _ = await call(proxy, request(question(str([*range(0, 10**8, 9973)]))))
            assert (head[9:12], len(model.requests)) == (b"503", 2)
            await asyncio.to_thread(served.start)
        chain.end()
        assert run.close(60)
        loaded = load(run.id, ledger=ledger)
    assert not path.exists() and not loaded.verification.problems
    outcomes = [exchange.outcome for exchange in exchanges(loaded.evidence.events(Standing.MODEL))]
    assert outcomes == ["complete", "complete", "error"]
