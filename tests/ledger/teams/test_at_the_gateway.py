"""One gateway, with no team, that serves the agents of two."""

import grpc
import pytest

from firsthand.demo import model
from firsthand_proto.v1 import gateway_pb2 as pb
from firsthand_proto.v1.gateway_pb2_grpc import GatewayStub
from support.gateways import Gateway
from support.teams import Teams, private


def bearing(token):
    return {"metadata": [("authorization", f"Bearer {token}")], "timeout": 120}


@pytest.fixture
def upstream():
    with model.serving() as url:
        yield url


@pytest.mark.extended
def test_a_run_is_its_agents_teams_and_no_other_credential_reaches_it(cluster, tmp_path, command, upstream):
    teams = Teams(cluster, tmp_path)
    gateway = Gateway(tmp_path / "plain-host", teams.environment("plain-host"), "--upstream", upstream)
    try:
        with grpc.insecure_channel(gateway.start().address) as channel:
            stub, request = GatewayStub(channel), pb.OpenGatewayRunRequest(name=private("blue"))
            run = stub.OpenRun(request, **bearing(teams.credential("blue-agent").token))
            for token in (run.id, *(each.token for name, each in teams.writers.items() if "red" in name)):
                for call, asked in (
                    (stub.KeepRun, pb.KeepGatewayRunRequest()),
                    (stub.CloseRun, pb.CloseGatewayRunRequest()),
                ):
                    with pytest.raises(grpc.RpcError) as refusal:
                        call(asked, **bearing(token))
                    assert private("blue") not in refusal.value.details()
            assert stub.CloseRun(pb.CloseGatewayRunRequest(), **bearing(run.secret)).delivered
        homes = ("blue-agent", "blue-auditor", "blue-host", "red-agent", "red-auditor")
        assert [command(teams, home, "verify", run.id)[0] for home in homes] == [0, 0, 2, 2, 2]
    finally:
        gateway.stop()
        teams.stop()
