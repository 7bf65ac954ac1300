"""Binds each RPC to its handler, behind authentication and the mapping of failures to statuses.

Requests arrive here as bytes, so that nothing is parsed before its sender is known and a malformed one
gets INVALID_ARGUMENT.
"""

import logging
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from hashlib import sha256
from typing import Any, NoReturn

import grpc
from google.protobuf.message import Message

from firsthand_ledger.database import Pool
from firsthand_ledger.sealer import Sealer
from firsthand_ledger.server.appends import AppendStream, Ingest
from firsthand_ledger.server.attendance import Attendance
from firsthand_ledger.server.callers import Caller, Callers
from firsthand_ledger.server.erasures import Erasures
from firsthand_ledger.server.holds import Holds
from firsthand_ledger.server.index import Index
from firsthand_ledger.server.log import Log
from firsthand_ledger.server.reads import Reads
from firsthand_ledger.server.refusals import refusal_for
from firsthand_ledger.server.runs import Runs
from firsthand_proto.events import ERASURE
from firsthand_proto.v1 import index_pb2, ledger_pb2, log_pb2
from firsthand_proto.v1.conventions import LEDGER_TRAILER

log = logging.getLogger(__name__)

LEDGER_SERVICE = ledger_pb2.DESCRIPTOR.services_by_name["Ledger"].full_name
LOG_SERVICE = log_pb2.DESCRIPTOR.services_by_name["Log"].full_name
INDEX_SERVICE = index_pb2.DESCRIPTOR.services_by_name["Index"].full_name

_Context = grpc.aio.ServicerContext[bytes, bytes]


class Routes:
    def __init__(
        self,
        origin: str,
        pool: Pool,
        callers: Callers,
        sealer: Sealer,
        erasures: Erasures,
        *,
        public_log: bool,
    ) -> None:
        self._origin, self._pool, self._callers, self._public_log = origin, pool, callers, public_log
        self.attendance = Attendance(pool)
        self._runs, self._reads, self._log = (
            Runs(origin, pool, callers, sealer, self.attendance),
            Reads(pool, callers),
            Log(pool, sealer),
        )
        self._sealer, self._erasures = sealer, erasures
        self._index = Index(pool)
        self._holds = Holds(pool)
        self.ingest = Ingest()
        self.refusals: Counter[str] = Counter()

    def handlers(self) -> list[grpc.GenericRpcHandler]:
        ledger = {
            "GetWriter": self._private(ledger_pb2.GetWriterRequest, self._writer),
            "OpenRun": self._private(ledger_pb2.OpenRunRequest, self._runs.open),
            "CloseRun": self._private(ledger_pb2.CloseRunRequest, self._runs.close),
            "AttendRuns": self._private(ledger_pb2.AttendRunsRequest, self._runs.attend),
            "FinishErasure": self._private(ledger_pb2.FinishErasureRequest, self._erasures.finish),
            "HoldRun": self._private(ledger_pb2.HoldRunRequest, self._holds.place),
            "ReleaseRun": self._private(ledger_pb2.ReleaseRunRequest, self._holds.release),
            "ListHolds": self._private(ledger_pb2.ListHoldsRequest, self._holds.list),
            "SearchRuns": self._private(ledger_pb2.SearchRunsRequest, self._runs.search),
            "ReadEvents": self._private(ledger_pb2.ReadEventsRequest, self._reads.page),
            "GetHeads": self._private(ledger_pb2.GetHeadsRequest, self._reads.heads),
            "Append": grpc.stream_stream_rpc_method_handler(self._append),
            "FollowEvents": grpc.unary_stream_rpc_method_handler(self._follow),
        }
        the_log = {
            "Seal": self._private(log_pb2.SealRequest, self._log.seal),
            "NoteAnchor": self._private(log_pb2.NoteAnchorRequest, self._log.note_anchor),
            "Describe": self._public(log_pb2.DescribeRequest, self._log.describe),
            "GetCheckpoint": self._public(log_pb2.GetCheckpointRequest, self._log.checkpoint),
            "ListCheckpoints": self._public(log_pb2.ListCheckpointsRequest, self._log.checkpoints),
            "ListLeaves": self._public(log_pb2.ListLeavesRequest, self._log.leaves),
            "ProveInclusion": self._public(log_pb2.ProveInclusionRequest, self._log.inclusion),
            "ProveConsistency": self._public(log_pb2.ProveConsistencyRequest, self._log.consistency),
        }
        index = {
            "ListUnindexed": self._private(index_pb2.ListUnindexedRequest, self._index.unindexed),
            "StoreEntry": self._private(index_pb2.Entry, self._index.store),
            "FindRuns": self._private(index_pb2.FindRunsRequest, self._index.find),
            "ReadEntries": self._private(index_pb2.ReadEntriesRequest, self._index.read),
        }
        return [
            grpc.method_handlers_generic_handler(LEDGER_SERVICE, ledger),
            grpc.method_handlers_generic_handler(LOG_SERVICE, the_log),
            grpc.method_handlers_generic_handler(INDEX_SERVICE, index),
        ]

    def _private(self, shape: type[Message], answer: Callable[[Any, Caller], Awaitable[Message]]) -> Any:
        async def handle(request: bytes, context: _Context) -> bytes:
            try:
                caller = await self._identify(context)
                return (await answer(shape.FromString(request), caller)).SerializeToString()
            except Exception as error:
                await self._refuse(error, context, shape)

        return grpc.unary_unary_rpc_method_handler(handle)

    def _public(self, shape: type[Message], answer: Callable[[Any], Awaitable[Message]]) -> Any:
        async def handle(request: bytes, context: _Context) -> bytes:
            try:
                if not self._public_log:
                    await self._identify(context)
                return (await answer(shape.FromString(request))).SerializeToString()
            except Exception as error:
                await self._refuse(error, context, shape)

        return grpc.unary_unary_rpc_method_handler(handle)

    async def _writer(self, request: ledger_pb2.GetWriterRequest, caller: Caller) -> ledger_pb2.Writer:
        return ledger_pb2.Writer(
            ledger=self._origin,
            name=caller.name,
            standing=caller.standing.value,
            key=caller.key,
            max_event_bytes=caller.limits.event_bytes,
            team=caller.team,
            may_erase=caller.may_erase,
        )

    async def _append(self, requests: AsyncIterator[bytes], context: _Context) -> None:
        try:
            caller = await self._identify(context)
            if caller.audits:  # other writers' enrolments were sealed when their runs were opened
                await self._sealer.seal_identities()
            stream = AppendStream(caller, self._callers, self._pool, self.ingest)
            with self.attendance.present(caller.name, caller.peer) as presence:
                async with aclosing(stream.prepared(aiter(requests))) as checked:
                    async for prepared in checked:
                        response = await stream.commit(prepared)
                        presence.runs.update(bytes.fromhex(head.run) for head in response.heads)
                        if caller.audits and _erases_one_run(prepared.request):
                            await self._erasures.attempt()
                        await context.write(response.SerializeToString())
        except grpc.aio.BaseError:
            return  # the client hung up
        except Exception as error:
            await self._refuse(error, context, ledger_pb2.AppendRequest)

    async def _follow(self, request: bytes, context: _Context) -> None:
        try:
            caller = await self._identify(context)
            async for page in self._reads.follow(ledger_pb2.FollowEventsRequest.FromString(request), caller):
                await context.write(page.SerializeToString())
        except grpc.aio.BaseError:
            return
        except Exception as error:
            await self._refuse(error, context, ledger_pb2.FollowEventsRequest)

    async def _identify(self, context: _Context) -> Caller:
        metadata: Any = context.invocation_metadata() or ()
        scheme, _, token = next((value for key, value in metadata if key == "authorization"), "").partition(
            " "
        )
        return await self._callers.identify(
            token.strip() if scheme.lower() == "bearer" else "", context.peer()
        )

    async def _refuse(self, error: Exception, context: _Context, shape: type[Message]) -> NoReturn:
        refusal = refusal_for(error)
        self.refusals[refusal.code.name] += 1
        # The message can quote the request, so it goes to the caller and not to the log.
        facts = {
            "call": shape.__name__.removesuffix("Request"),
            "status": refusal.code.name,
            "run": refusal.run,
        }
        log.info("refused", extra={**facts, "peer": context.peer()})
        trailers = refusal.trailers
        if refusal.code is grpc.StatusCode.UNAUTHENTICATED:
            trailers += ((LEDGER_TRAILER, sha256(self._origin.encode()).hexdigest()),)
        await context.abort(refusal.code, str(refusal), trailers)


def _erases_one_run(request: ledger_pb2.AppendRequest) -> bool:
    """More usually follow a request that erases many, and all are then finished with one rewrite of each shelf."""
    return sum(event.kind == ERASURE for batch in request.batches for event in batch.events) == 1
