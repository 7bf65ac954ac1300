"""What the inbox takes over HTTP and gRPC, and what it refuses."""

import base64
import gzip
import json
from contextlib import asynccontextmanager

import aiohttp
import grpc
import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub

from firsthand.run.witness.inbox.inbox import MAX_EXPORT_BYTES, Inbox
from firsthand.sdk.inbox import event_body
from firsthand_proto.v1 import ledger_pb2, ledger_pb2_grpc
from firsthand_reconciler.harnesses.reading import read_files
from firsthand_reconciler.telemetry.spans import read_spans
from support.agents import TALK
from support.chains import MemoryChain
from support.raw_http import proxied, reply
from support.reports import chats, logs, span, traces

PROTOBUF = {"Content-Type": "application/x-protobuf"}
JSON = {"Content-Type": "application/json"}
GZIP = {"Content-Encoding": "gzip"}
EXPORT = traces(*chats(TALK))
STEP = {"kind": "user_text", "text": "Hello."}


def as_protobuf(spans):
    """Protobuf's own JSON has ids in base64, where OTLP's has them in hex."""
    ids = ("traceId", "spanId", "parentSpanId")
    spans = [
        one | {name: base64.b64encode(bytes.fromhex(one[name])).decode() for name in ids} for one in spans
    ]
    return ParseDict(traces(*spans), ExportTraceServiceRequest())


MESSAGE = as_protobuf(chats(TALK))


@asynccontextmanager
async def inbox():
    chain = MemoryChain(writer="harness")
    async with proxied(reply(), inbox=Inbox(chain)) as proxy, aiohttp.ClientSession(proxy.url) as http:
        async with grpc.aio.insecure_channel(f"127.0.0.1:{proxy.port}") as channel:
            yield http, channel, chain.events
        assert (proxy.chain.events, proxy.upstream.requests) == ([], [])


async def test_every_way_to_export_stores_the_same_spans():
    bodies = [(MESSAGE.SerializeToString(), PROTOBUF), (json.dumps(EXPORT).encode(), JSON)]
    bodies += [(gzip.compress(body), headers | GZIP) for body, headers in bodies]
    async with inbox() as (http, channel, events):
        for body, headers in bodies:
            answer = await http.post("/v1/traces", data=body, headers=headers)
            assert (answer.status, answer.content_type) == (200, headers["Content-Type"])
        await TraceServiceStub(channel).Export(MESSAGE, compression=grpc.Compression.Gzip)
        assert (await http.post("/v1/metrics", data=b"", headers=PROTOBUF)).status == 200
        assert (await http.post("/v1/logs", json=logs({"body": {"stringValue": "started"}}))).status == 200
    stored = [read_spans([("", json.loads(event.payload))]) for event in events]
    assert stored == [read_spans([("", EXPORT)])] * 5


def test_a_protobuf_file_is_read_bare_or_as_a_collector_frames_it():
    data = MESSAGE.SerializeToString()
    expected = read_files({"spans": json.dumps(EXPORT).encode()})
    for saved in (data, 2 * (len(data).to_bytes(4) + data)):
        record = read_files({"spans": saved})
        assert (record.units, record.damage) == (expected.units, ())


@pytest.mark.parametrize(
    ("path", "body", "headers", "status", "saying"),
    [
        ("/v1/traces", MESSAGE.SerializeToString()[:-9], PROTOBUF, 400, "not a protobuf export"),
        ("/v1/traces", b"{", JSON, 400, "not JSON"),
        ("/v1/traces", b"[" * 100_000, JSON, 400, "not JSON"),
        ("/v1/traces", b'{"spans": []}', JSON, 400, "resourceSpans"),
        ("/v1/traces", b'{"resourceSpans": 3}', JSON, 400, "list of objects"),
        ("/v1/traces", json.dumps(traces(span(1, {}, spanId=""))).encode(), JSON, 400, "spanId"),
        ("/v1/traces", gzip.compress(b"{}")[:-3], JSON | GZIP, 400, "whole packed stream"),
        ("/v1/traces", b"{}", {"Content-Type": "text/plain"}, 415, "Content-Type"),
        ("/v1/logs", b"{}", JSON | {"Content-Encoding": "br"}, 415, "gzip"),
        ("/_firsthand/events", b'{"kind": "unit"}', JSON, 400, "payload"),
        ("/_firsthand/events", b'{"kind": "unit", "payload": {"kind": "reply"}}', JSON, 400, "kind of unit"),
        (
            "/_firsthand/events",
            b'[{"kind": "a", "payload": 1}, {"kind": "end", "payload": 1}]',
            JSON,
            400,
            "reserved",
        ),
        ("/_firsthand/events", event_body("record.file", b"x"), {}, 400, "reserved"),
        ("/_firsthand/events", event_body("model.request", b"x"), {}, 400, "reserved"),
        ("/_firsthand/sessions", b'{"labels": {"a": 1}}', JSON, 400, "labels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_report_is_refused_with_its_cause_and_the_next_is_taken(
    path, body, headers, status, saying
):
    async with inbox() as (http, _, events):
        answer = await http.post(path, data=body, headers=headers)
        assert (answer.status, events) == (status, [])
        assert saying in answer.reason and saying.encode() in await answer.read()
        assert (await http.post("/v1/traces", json=EXPORT)).status == 200


async def test_an_oversized_export_is_refused_packed_or_not_and_the_refusal_is_on_record():
    large = bytes(MAX_EXPORT_BYTES + 1)
    async with inbox() as (http, channel, events):
        packed = await http.post("/v1/traces", data=gzip.compress(large, 1), headers=JSON | GZIP)
        announced = await http.post("/v1/traces", headers=PROTOBUF | {"Content-Length": str(1 << 40)})
        export = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
        with pytest.raises(grpc.aio.AioRpcError, match="at most 32 MiB"):
            await export(large, compression=grpc.Compression.Gzip)
        with pytest.raises(grpc.aio.AioRpcError, match="INVALID_ARGUMENT"):
            await export(b"\xff\xff")
    assert (packed.status, announced.status) == (413, 413)
    assert [event.kind for event in events] == ["record.refused"] * 3


async def test_steps_over_http_and_grpc_are_stored_alike_and_a_resend_is_harmless():
    async with inbox() as (http, channel, events):
        opened = await http.post("/_firsthand/sessions", json={"name": "a", "labels": {"k": "v"}})
        first = (await opened.json())["session"]
        await http.post("/_firsthand/events", json={"session": first, "kind": "unit", "payload": STEP})
        ledger = ledger_pb2_grpc.LedgerStub(channel)
        second = (await ledger.OpenRun(ledger_pb2.OpenRunRequest(name="a", labels={"k": "v"}))).id
        event = ledger_pb2.Event(seq=1, kind="unit", payload=json.dumps(STEP).encode())
        request = ledger_pb2.AppendRequest(batches=[ledger_pb2.Batch(run=second, events=[event])])
        assert [answer.heads[0].seq async for answer in ledger.Append(iter([request] * 2))] == [1, 1]
        await http.post("/_firsthand/events", data=event_body("note", b"a\0b"))
    assert events.pop().payload == b"a\0b"
    assert [json.loads(event.payload) for event in events] == [
        value
        for session in (first, second)
        for value in ({"v": 1, "id": session, "name": "a", "labels": {"k": "v"}}, STEP | {"session": session})
    ]
