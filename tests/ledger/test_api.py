"""The gRPC API, called with no SDK in between."""

import json
import os
import subprocess
import sys
from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import grpc
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc

from firsthand.auditing.evidence import load
from firsthand_proto.events import MAX_PAYLOAD_BYTES, Standing
from firsthand_proto.keys import SigningKey
from firsthand_proto.statements import Closing, Head, Manifest, Member, Receipt, Signed
from firsthand_proto.v1 import ledger_pb2 as api
from firsthand_proto.v1 import log_pb2
from firsthand_proto.v1.conventions import MAX_MESSAGE_BYTES, MAX_REQUEST_EVENTS
from firsthand_proto.v1.ledger_pb2_grpc import LedgerStub
from support.chains import MemoryChain
from support.ledgers import append_request, insert_directly
from support.tools import require

METHODS = [
    method
    for module in (api, log_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods_by_name
]


@contextmanager
def refused(ledger, code, saying=""):
    before = ledger.count("events"), ledger.count("runs")
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert (caught.value.code(), saying in caught.value.details()) == (code, True), caught.value.details()
    assert (ledger.count("events"), ledger.count("runs")) == before


def noted(chain, count, kind="note", payload=b"x"):
    for _ in range(count):
        chain.append(kind, payload)
    return chain.events[-count:]


@pytest.fixture
def thin(common):
    return common.enrol(f"thin-{os.urandom(4).hex()}", Standing.HARNESS, signs=False)


@pytest.mark.parametrize("method", METHODS)
def test_every_call_needs_a_token_and_a_well_formed_request(common, method):
    def sent(data):
        return [data] if method == "Append" else data

    real = common.credential("auditor").token
    for token in (
        None,
        "nonsense",
        real[:-1] + ("0" if real[-1] != "0" else "1"),
        real.replace("auditor", "model"),
    ):
        with refused(common, StatusCode.UNAUTHENTICATED):
            common.call(method, sent(b""), token=token)
    with refused(common, StatusCode.INVALID_ARGUMENT):
        common.call(method, sent(b"\xff\xff\xff"), "auditor")


def test_a_resend_is_harmless_however_it_is_cut(common):
    (chain,) = common.open_by_hand("harness")
    events, before = noted(chain, 6), common.count()
    requests = [append_request(part) for part in (events[:3], events[:3], events[1:5], events[:2])]
    requests.append(append_request(events[:4], events[4:]))
    answers = common.call("Append", requests, "harness")
    assert [answer.heads[-1].seq for answer in answers] == [3, 3, 5, 2, 6]
    assert common.count() == before + 6
    common.close_by_hand(chain)
    assert common.call("Append", requests[-1:], "harness")[0].heads[-1].hash == chain.head.hash


def test_simultaneous_resends_store_each_event_once(common):
    (chain,) = common.open_by_hand("harness")
    requests, before = [append_request(noted(chain, 5)) for _ in range(20)], common.count()
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda _: common.call("Append", requests, "harness"), range(6)))
    assert {answer[-1].heads[0].seq for answer in answers} == {100}
    assert common.count() == before + 100


@pytest.mark.parametrize(
    "change", [{"signature": bytes(64)}, {"payload": b"other"}], ids=["server", "database"]
)
def test_a_refusal_comes_after_the_answers_before_it_and_what_follows_is_not_written(common, change):
    (chain,), (other,) = common.open_by_hand("harness"), common.open_by_hand("harness")
    good, (bad,), before = noted(chain, 500), noted(chain, 1), common.count()
    requests = [append_request(part) for part in (good, [bad._replace(**change)], noted(other, 1))]
    token = [("authorization", f"Bearer {common.credential('harness').token}")]
    with grpc.insecure_channel(common.address) as channel:
        answers = LedgerStub(channel).Append(iter(requests), metadata=token)
        assert next(answers).heads[0].seq == 500
        with pytest.raises(grpc.RpcError) as caught:
            next(answers)
    assert caught.value.code() == StatusCode.INVALID_ARGUMENT
    assert common.count() == before + 500


def test_bad_batches_get_their_status_and_write_nothing(common):
    (chain,) = common.open_by_hand("harness")
    common.call("Append", [append_request(noted(chain, 1))], "harness")
    second, third = noted(chain, 2)

    def other(run=chain.run, key=chain.key, **facts):
        return noted(MemoryChain(run, "harness", key), 1, **facts)

    (foreign,) = common.open_by_hand("model")
    cases = [
        ([third], StatusCode.FAILED_PRECONDITION, "gap"),
        (other(), StatusCode.ALREADY_EXISTS, "fork"),
        ([second._replace(payload=b"y")], StatusCode.INVALID_ARGUMENT, "commitment"),
        ([second._replace(signature=b"")], StatusCode.INVALID_ARGUMENT, "signs"),
        ([second._replace(signature=third.signature)], StatusCode.INVALID_ARGUMENT, "signature"),
        (other(key=SigningKey.generate()), StatusCode.INVALID_ARGUMENT, "signature"),
        (other(kind="Not A Kind\0"), StatusCode.INVALID_ARGUMENT, "kind"),
        (other(kind="model.request"), StatusCode.PERMISSION_DENIED, "standing"),
        (other(run=foreign.run), StatusCode.PERMISSION_DENIED, "does not name"),
        (other(run="ab" * 32), StatusCode.NOT_FOUND, "no run"),
        ([second._replace(run="xyz")], StatusCode.INVALID_ARGUMENT, "id"),
        ([second._replace(payload=bytes(MAX_PAYLOAD_BYTES + 1))], StatusCode.RESOURCE_EXHAUSTED, "limit"),
        ([second._replace(payload=bytes(MAX_MESSAGE_BYTES))], StatusCode.RESOURCE_EXHAUSTED, ""),
        ([second] * (MAX_REQUEST_EVENTS + 1), StatusCode.RESOURCE_EXHAUSTED, "at most"),
    ]
    for events, code, saying in cases:
        with refused(common, code, saying):
            common.call("Append", [append_request(events)], "harness")
    for empty in (api.AppendRequest(), api.AppendRequest(batches=[api.Batch(run=chain.run)])):
        with refused(common, StatusCode.INVALID_ARGUMENT):
            common.call("Append", [empty], "harness")


def test_a_request_with_one_bad_batch_writes_none_and_names_its_run(common):
    (good,), (bad,) = common.open_by_hand("harness"), common.open_by_hand("harness")
    before = common.count()
    with pytest.raises(grpc.RpcError) as caught:
        common.call("Append", [append_request(noted(good, 2), noted(bad, 2)[1:])], "harness")
    assert dict(caught.value.trailing_metadata())["firsthand-run"] == bad.run
    assert common.count() == before


def test_only_a_true_manifest_opens_a_run(common):
    harness, model = common.credential("harness"), common.credential("model")
    manifest = Manifest(harness.ledger, os.urandom(16), 0, "harness", (harness.member, model.member))

    def opening(key=harness.key, **changes):
        return api.OpenRunRequest(signed_manifest=Signed.by(key, replace(manifest, **changes)).encode())

    forged = replace(Signed.by(harness.key, manifest), signature=bytes(64)).encode()
    cases = [
        (opening(ledger="another"), StatusCode.INVALID_ARGUMENT),
        (api.OpenRunRequest(signed_manifest=forged), StatusCode.INVALID_ARGUMENT),
        (api.OpenRunRequest(signed_manifest=b"junk"), StatusCode.INVALID_ARGUMENT),
        (api.OpenRunRequest(name="bare"), StatusCode.INVALID_ARGUMENT),
        (opening(opener="model"), StatusCode.PERMISSION_DENIED),
        (opening(key=None), StatusCode.PERMISSION_DENIED),
        (
            opening(writers=(replace(harness.member, standing=Standing.MODEL),)),
            StatusCode.FAILED_PRECONDITION,
        ),
        (
            opening(writers=(harness.member, Member("model", Standing.MODEL, b""))),
            StatusCode.FAILED_PRECONDITION,
        ),
    ]
    for request, code in cases:
        with refused(common, code):
            common.call("OpenRun", request, "harness")
    assert [common.call("OpenRun", opening(), "harness").id for _ in range(2)] == [manifest.run] * 2


def test_a_closing_must_name_the_true_heads_and_earns_a_receipt(common):
    harness, model = common.open_by_hand("harness", "model")
    stale = MemoryChain(model.run, "model")
    common.call("Append", [append_request(noted(model, 1, "model.request"))], "model")
    with refused(common, StatusCode.FAILED_PRECONDITION):
        common.close_by_hand(harness, stale)
    with refused(common, StatusCode.PERMISSION_DENIED):
        common.close_by_hand(model, harness)
    closing, answer = common.close_by_hand(harness, model)
    signed = Signed.decode(answer.signed_receipt)
    signed.verify()
    assert signed.key == common.call("Describe", b"", "auditor").log_key
    request = log_pb2.ListLeavesRequest(start=signed.read(Receipt).leaf, limit=1)
    assert common.call("ListLeaves", request, "auditor").leaves[0].data == closing.encode()
    assert common.call("CloseRun", api.CloseRunRequest(signed_closing=closing.encode()), "harness") == answer
    later = Signed.by(harness.key, replace(closing.read(Closing), closed_us=1))
    with refused(common, StatusCode.ALREADY_EXISTS):
        common.call("CloseRun", api.CloseRunRequest(signed_closing=later.encode()), "harness")


def test_reads_are_paged_by_count_and_size_and_are_private(common):
    harness, _ = common.open_by_hand("harness", "model")
    common.call("Append", [append_request(noted(harness, 5, payload=bytes(1 << 20)))], "harness")

    def read(caller, **wanted):
        request = api.ReadEventsRequest(run=harness.run, writer="harness", **wanted)
        return [event.seq for event in common.call("ReadEvents", request, caller).events]

    assert [read("auditor"), read("harness", after_seq=3), read("auditor", limit=1)] == [
        [1, 2, 3],
        [4, 5],
        [1],
    ]
    with refused(common, StatusCode.PERMISSION_DENIED):
        read("model")
    with refused(common, StatusCode.NOT_FOUND):
        read("environment")
    assert not common.call("SearchRuns", api.SearchRunsRequest(id_prefix=harness.run), "environment").runs


def test_six_processes_on_one_chain_do_not_fork_it(common, thin):
    run = common.call("OpenRun", api.OpenRunRequest(name="crowded"), thin.name).id
    request = api.AppendRequest(batches=[api.Batch(run=run, events=[api.Event(kind="note", payload=b"x")])])
    script = """if True:
        import sys, grpc
        address, token, request = sys.argv[1:]
        append = grpc.insecure_channel(address).stream_stream("/firsthand.v1.Ledger/Append")
        answers = append(iter([bytes.fromhex(request)] * 8), metadata=[("authorization", f"Bearer {token}")])
        assert len(list(answers)) == 8"""
    arguments = [sys.executable, "-c", script, common.address, thin.token, request.SerializeToString().hex()]
    others = [subprocess.Popen(arguments) for _ in range(5)]
    with common.connect_as(thin.name) as connection, connection.transaction():
        connection.execute("SELECT now()")  # the sixth began first, and appends last
        assert [other.wait() for other in others] == [0] * 5
        chain = MemoryChain(run, thin.name)
        head = connection.execute("SELECT writer, seq, head FROM firsthand.chains").fetchone()
        chain.head = Head(*head)
        insert_directly(connection, *noted(chain, 8))
    counts = common.sql(
        "SELECT count(*), count(DISTINCT prev) FROM firsthand.events WHERE run = %s", [bytes.fromhex(run)]
    )
    assert counts == [(48, 48)]
    common.call("CloseRun", api.CloseRunRequest(run=run), thin.name)
    assert not load(run).verification.problems


def test_a_bare_event_with_a_number_can_be_resent(common, thin):
    run = common.call("OpenRun", api.OpenRunRequest(), thin.name).id

    def send(*numbered):
        events = [api.Event(seq=seq, kind="note", payload=payload) for seq, payload in numbered]
        return common.call(
            "Append", [api.AppendRequest(batches=[api.Batch(run=run, events=events)])], thin.name
        )[0]

    assert send((1, b"a")) == send((1, b"a"))
    assert send((1, b"a"), (2, b"")).heads[0].seq == 2
    with refused(common, StatusCode.ALREADY_EXISTS):
        send((2, b"other"))
    with refused(common, StatusCode.FAILED_PRECONDITION):
        send((4, b"early"))


def test_grpcurl_appends_and_reads_by_reflection_alone(common, thin):
    def grpcurl(method, request):
        command = [require("grpcurl"), "-plaintext", "-H", f"authorization: Bearer {thin.token}"]
        return json.loads(
            subprocess.check_output([*command, "-d", json.dumps(request), common.address, method])
        )

    run = grpcurl("firsthand.v1.Ledger/OpenRun", {"name": "by-hand"})["id"]
    event = {"kind": "note", "payload": b64encode(b"hello").decode()}
    assert (
        grpcurl("firsthand.v1.Ledger/Append", {"batches": [{"run": run, "events": [event]}]})["heads"][0][
            "seq"
        ]
        == "1"
    )
    (stored,) = grpcurl("firsthand.v1.Ledger/ReadEvents", {"run": run})["events"]
    assert b64decode(stored["payload"]) == b"hello"
    (receipt,) = grpcurl("firsthand.v1.Ledger/CloseRun", {"run": run}).values()
    assert Signed.decode(b64decode(receipt)).read(Receipt).run == run
    assert grpcurl("grpc.health.v1.Health/Check", {}) == {"status": "SERVING"}


def test_health_needs_no_token(common):
    with grpc.insecure_channel(common.address) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(
            health_pb2.HealthCheckRequest(service="firsthand.v1.Ledger")
        )
    assert answer.status == health_pb2.HealthCheckResponse.SERVING
