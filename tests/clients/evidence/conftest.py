import shutil
from types import SimpleNamespace

import pytest

from firsthand.auditing.evidence import export
from firsthand.auditing.evidence.exporting import exportable_trust
from firsthand.auditing.evidence.trust import TrustStore
from firsthand.auditing.monitor import Monitor
from firsthand.home import Home
from firsthand.sdk.ledger import connect
from firsthand_ledger.anchors.folder import Folder
from firsthand_proto.events import Standing
from support.ledgers import Served
from support.operator import Operator


def _play(ledger, name, seal=lambda: None):
    """Each chain has three signed batches of two events; the last event is its end."""
    run = ledger.open([Standing.HARNESS, Standing.MODEL], name=name)
    for seq in range(1, 7):
        for standing, kind in ((Standing.HARNESS, "note"), (Standing.MODEL, "model.note")):
            chain = run.chain(standing)
            chain.append(kind, b"step %d" % seq) if seq < 6 else chain.end()
            assert seq % 2 or chain.delivered(60)
        if seq == 4:
            seal()
    assert run.close(60)
    return run.id


@pytest.fixture
def play():
    return _play


@pytest.fixture(scope="session")
def _honest_world(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("world")
    served = Served(cluster, folder / "host").start("--seal-interval", 3600)
    # An auditor elsewhere has a credential and a trust file, and none of the host's receipts or keys.
    shutil.copytree(served.home / "credentials", folder / "auditor" / "credentials")
    with (
        connect(served.address, Home(served.home)) as host,
        connect(served.address, Home(folder / "auditor")) as auditor,
    ):
        earlier = _play(host, "earlier")
        operator = Operator(served)
        operator.back_up("before_target")
        target = _play(host, "target", host.log.seal)
        operator.back_up("honest")
        trust = exportable_trust(host, TrustStore(home=host.home), from_ledger=False)
        (folder / "trust.json").write_bytes(trust.encode())
        (folder / "anchor").mkdir()
        Folder(folder / "anchor").store(trust.origin, host.log.checkpoint().note)
        export(host, target, folder / "honest.zip")
        assert not Monitor(trust, folder / "monitor").check(auditor.log).alarms
        store = TrustStore(folder / "trust.json", home=auditor.home)
        parts = {"host": host, "auditor": auditor, "operator": operator, "trust": trust, "store": store}
        yield SimpleNamespace(folder=folder, served=served, earlier=earlier, target=target, **parts)
    served.stop()


@pytest.fixture
def world(_honest_world):
    """A shared ledger with two closed runs, which is put right again after each test."""
    yield _honest_world
    _honest_world.operator.restore("honest")
