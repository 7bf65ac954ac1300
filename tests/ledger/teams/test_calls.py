"""Every RPC, with each kind of credential, about another team's runs."""

import importlib
import pkgutil

import grpc
import pytest

from firsthand_proto import v1
from firsthand_proto.events import ERASURE, VERDICT, Standing
from firsthand_proto.statements import Closing, Head, Signed
from firsthand_proto.v1 import index_pb2, log_pb2
from firsthand_proto.v1 import ledger_pb2 as pb
from support.chains import MemoryChain
from support.ledgers import append_request
from support.teams import HOST, KINDS, entry, private

ABSENT = "ab" * 32
OUTSIDERS = [
    *(f"red-{kind}" for kind in (*HOST, "agent", "thin", "auditor")),
    *("plain-harness", "plain-thin"),
]
QUICK_OR_EXTENDED = [
    pytest.param(name, marks=() if name in ("red-harness", "red-auditor") else pytest.mark.extended)
    for name in OUTSIDERS
]


def _appends(teams, writer, run):
    credential = teams.credential(writer)
    stored = teams.sql("SELECT closing_digest FROM firsthand.runs WHERE id = %s", [bytes.fromhex(run)])
    for kind in [KINDS[credential.standing]] if credential.standing in KINDS else [VERDICT, ERASURE]:
        chain = MemoryChain(run, writer, credential.key, stored[0][0] if stored else None)
        chain.append(kind, b"{}")
        yield [append_request(chain.events)]


def _closings(teams, writer, run):
    rows = teams.sql("SELECT writer, seq, head FROM firsthand.chains WHERE run = %s", [bytes.fromhex(run)])
    heads = {row[0]: Head(*row) for row in rows}
    ordered = tuple(heads[name] for name in (f"blue-{standing}" for standing in HOST) if name in heads)
    signed = Signed.by(teams.credential(writer).key, Closing(run, writer, 1, ordered))
    return [pb.CloseRunRequest(signed_closing=signed.encode()), pb.CloseRunRequest(run=run)]


def _plain(*makers):
    return lambda teams, writer, run: [make(run) for make in makers]


# Another team's run must get the very answer that a run gets which does not exist.
ABOUT_A_RUN = {
    "Append": _appends,
    "CloseRun": _closings,
    "AttendRuns": _plain(lambda run: pb.AttendRunsRequest(runs=[run])),
    "FinishErasure": _plain(lambda run: pb.FinishErasureRequest(run=run)),
    "HoldRun": _plain(lambda run: pb.HoldRunRequest(run=run, reason="mine")),
    "ReleaseRun": _plain(lambda run: pb.ReleaseRunRequest(run=run, all=True)),
    "ListHolds": _plain(lambda run: pb.ListHoldsRequest(run=run)),
    "StoreEntry": _plain(lambda run: entry(run, "mine"), lambda run: index_pb2.Entry(run=run)),
    "ReadEntries": _plain(lambda run: index_pb2.ReadEntriesRequest(runs=[run], tokens=[7], commands=True)),
    "GetHeads": _plain(lambda run: pb.GetHeadsRequest(run=run)),
    "FollowEvents": _plain(lambda run: pb.FollowEventsRequest(run=run)),
    "ReadEvents": _plain(
        lambda run: pb.ReadEventsRequest(run=run, writer="blue-model"),
        lambda run: pb.ReadEventsRequest(run=run, writer="blue-auditor"),
    ),
    "SearchRuns": _plain(
        lambda run: pb.SearchRunsRequest(id_prefix=run[:8]),
        lambda run: pb.SearchRunsRequest(ids=[run], with_events=True),
    ),
}
SEARCHES = {
    "FindRuns": [index_pb2.FindRunsRequest(tokens=[7]), index_pb2.FindRunsRequest(tokens=[7, 8], any=True)],
    "ListUnindexed": [index_pb2.ListUnindexedRequest(format=2)],
    "SearchRuns": [
        pb.SearchRunsRequest(**wanted)
        for wanted in (
            *({}, {"with_events": True}, {"team": "blue"}, {"held": True}, {"closed": False}),
            *({"name": f"{private('blue')}-judged"}, {"labels": {"about": private("blue")}}),
            *({"verdict": "contradicted"}, {"finding_kind": "altered"}, {"event_kind": "note"}),
            {"last_written_before_us": 1 << 60},
        )
    ],
}
# The log is everybody's. It has hashes and writers' names, and no text of a run.
ABOUT_NO_RUN = {
    "GetWriter": pb.GetWriterRequest(),
    "Describe": log_pb2.DescribeRequest(),
    "Seal": log_pb2.SealRequest(),
    "GetCheckpoint": log_pb2.GetCheckpointRequest(),
    "ListCheckpoints": log_pb2.ListCheckpointsRequest(),
    "ListLeaves": log_pb2.ListLeavesRequest(team_enrolments=True),
    "ProveInclusion": log_pb2.ProveInclusionRequest(index=0, size=2),
    "ProveConsistency": log_pb2.ProveConsistencyRequest(old_size=1, new_size=2),
    "NoteAnchor": log_pb2.NoteAnchorRequest(target="somewhere", size=1),
}


def answer(teams, method, request, writer):
    try:
        return str(teams.call(method, request, writer))
    except grpc.RpcError as error:
        assert error.code() is not grpc.StatusCode.INTERNAL, error.details()
        return f"{error.code().name} {error.details()} {error.trailing_metadata()}"


def stored(teams):
    tables = ("runs", "chains", "erasures", "verdicts", "holds", "roll_calls", "index_entries")
    return [teams.sql(f"SELECT t::text FROM firsthand.{table} t ORDER BY 1") for table in tables]


def test_no_rpc_is_left_out():
    modules = [each.name for each in pkgutil.iter_modules(v1.__path__) if each.name.endswith("_pb2")]
    files = [importlib.import_module(f"{v1.__name__}.{name}").DESCRIPTOR for name in modules]
    services = [service for file in files for service in file.services_by_name.values()]
    at_the_gateway = [m.name for each in services for m in each.methods if each.name == "Gateway"]
    at_the_ledger = [m.name for each in services for m in each.methods if each.name != "Gateway"]
    assert sorted(at_the_ledger) == sorted({*ABOUT_A_RUN, *SEARCHES, *ABOUT_NO_RUN, "OpenRun"})
    assert at_the_gateway == ["OpenRun", "KeepRun", "CloseRun"]  # tried in test_at_the_gateway.py


@pytest.mark.parametrize("writer", QUICK_OR_EXTENDED)
def test_another_teams_run_is_one_that_does_not_exist(teams, writer):
    before = stored(teams)
    for method, requests in ABOUT_A_RUN.items():
        expected = [answer(teams, method, each, writer) for each in requests(teams, writer, ABSENT)]
        for run in teams.runs["blue"].values():
            answers = [answer(teams, method, each, writer) for each in requests(teams, writer, run)]
            assert [each.replace(run, ABSENT) for each in answers] == expected, method
    assert stored(teams) == before


@pytest.mark.parametrize("writer", QUICK_OR_EXTENDED)
def test_no_search_and_no_call_of_the_log_shows_another_teams_text(teams, writer):
    found = [answer(teams, method, each, writer) for method in SEARCHES for each in SEARCHES[method]]
    logged = [answer(teams, method, request, writer) for method, request in ABOUT_NO_RUN.items()]
    assert not [run for run in teams.runs["blue"].values() if run in str(found)]
    assert private("blue") not in str([found, logged])


@pytest.mark.parametrize("writer", ["blue-auditor", "plain-auditor"])
def test_the_same_calls_do_show_it_to_its_own_auditors(teams, writer):
    for method in ("ListHolds", "FollowEvents", "ReadEvents", "SearchRuns", "ReadEntries"):
        for request in ABOUT_A_RUN[method](teams, writer, teams.runs["blue"]["judged"]):
            assert private("blue") in answer(teams, method, request, writer), method
    for method, requests in SEARCHES.items():
        for request in requests:
            said = answer(teams, method, request, writer)
            assert private("blue") in said or teams.runs["blue"]["judged"] in said, request


def test_a_writer_reads_its_own_chain_and_the_annexes_and_an_agent_reads_all(teams):
    def read(run, chain, writer):
        return answer(
            teams, "ReadEvents", pb.ReadEventsRequest(run=teams.runs["blue"][run], writer=chain), writer
        )

    assert private("blue") in read("judged", "blue-auditor", "blue-harness")
    assert read("judged", "blue-model", "blue-harness").startswith("PERMISSION_DENIED")
    assert read("judged", "blue-model", "blue-agent").startswith("NOT_FOUND")
    assert private("blue") in read("served", "gateway", "blue-agent")
    assert read("judged", "blue-model", "gateway").startswith("NOT_FOUND")
    assert "held" not in answer(teams, "SearchRuns", pb.SearchRunsRequest(), "blue-harness")


@pytest.mark.parametrize(
    ("writers", "agent", "token_of", "status"),
    [
        (["red-model", "blue-harness"], "", None, "FAILED_PRECONDITION"),
        (["plain-model", "blue-harness"], "", None, "FAILED_PRECONDITION"),
        (["red-model", "plain-harness"], "", None, "FAILED_PRECONDITION"),
        (["gateway"], "blue-agent", None, "PERMISSION_DENIED"),
        (["gateway"], "blue-agent", "red-agent", "PERMISSION_DENIED"),
        (["gateway"], "", "red-agent", "PERMISSION_DENIED"),
        (["gateway"], "blue-auditor", "blue-auditor", "PERMISSION_DENIED"),
        (["red-model"], "blue-agent", "blue-agent", "PERMISSION_DENIED"),
    ],
)
def test_nobody_opens_a_run_across_teams(teams, writers, agent, token_of, status):
    facts = {"witnesses": {"agent": agent} if agent else {}}
    request = teams.opening(writers, facts, teams.credential(token_of).token if token_of else "")
    assert answer(teams, "OpenRun", request, writers[0]).startswith(status)


def test_every_standing_is_among_the_outsiders(teams):
    assert {teams.credential(name).standing for name in OUTSIDERS} == set(Standing)
