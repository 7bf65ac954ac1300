import json
import secrets
from types import SimpleNamespace

import pytest

from firsthand.auditing.auditor import Auditor
from firsthand.sdk.ledger import connect
from firsthand_proto.events import Standing
from firsthand_proto.payloads import read_bodies
from support.gateways import Gateway, answer_tasks, send
from support.ledgers import Served
from support.scripted_model import ScriptedModel


class Site:
    """A ledger and a model. This process is both an agent with the credential `harness`, and the auditor."""

    def __init__(self, served, model, folder):
        self.served, self.model, self._folder = served, model, folder
        self.gateways = []

    def gateway(self, *options, upstreams=None, **environ):
        name = f"gateway-{secrets.token_hex(3)}"
        home = self._folder / name
        for standing in (Standing.MODEL, Standing.HARNESS):
            self.served.enrol(f"{name}-{standing}", standing, home / "credentials")
        upstreams = [f"--upstream={each}" for each in upstreams or [f"{self.model.url}/v1"]]
        self.gateways.append(
            Gateway(home, {"FIRSTHAND_SERVER": self.served.address, **environ}, *upstreams, *options)
        )
        return self.gateways[-1].start()

    def open(self, gateway, writer="harness", **opening):
        """A run that is opened over plain HTTP."""
        status, answer = self.try_to_open(gateway, self.served.credential(writer).token, opening)
        assert status == 200, answer
        return SimpleNamespace(**json.loads(answer))

    def try_to_open(self, gateway, token, opening=b""):
        return send(f"{gateway.url}/v1/runs", opening, headers={"Authorization": f"Bearer {token}"})

    def audits(self, *runs):
        with connect() as ledger:
            return [Auditor(ledger).audit(run) for run in runs]

    def verdict(self, run):
        return self.audits(run)[0].audit.verdict

    def stored(self, *runs):
        """All that the ledger holds of each run, unpacked."""
        with connect() as ledger:
            return [_unpacked(ledger.evidence(run)) for run in runs]

    def stop(self):
        for gateway in self.gateways:
            gateway.kill()
        self.served.stop()


def _unpacked(evidence):
    events = [event for chain in evidence.chains.values() for event in chain]
    parts = [
        evidence.signed_manifest,
        *(event.payload for event in events if not event.payload.startswith(b"FHE")),
    ]
    return b"\n".join(parts + [json.dumps(body.header).encode() + body.data for body in read_bodies(events)])


@pytest.fixture(scope="package")
def _site(cluster, tmp_path_factory):
    with ScriptedModel({}) as model:
        served = Served(cluster, tmp_path_factory.mktemp("ledger")).start()
        site = Site(served, model, tmp_path_factory.mktemp("gateways"))
        yield site
        site.stop()


@pytest.fixture(scope="package")
def _gateway(_site):
    return _site.gateway("--metrics=127.0.0.1:0")


@pytest.fixture
def site(_site, monkeypatch):
    _site.served.use(monkeypatch)
    _site.model.load({}, answer_tasks)
    _site.model.received.clear()
    return _site


@pytest.fixture
def gateway(site, _gateway, monkeypatch):
    """One that tests share, and that the SDK uses."""
    monkeypatch.setenv("FIRSTHAND_GATEWAY", _gateway.url)
    return _gateway
