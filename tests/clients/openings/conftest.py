import tempfile
from pathlib import Path

import pytest

from support.ledgers import Served
from support.witnessed import require_isolation
from support.workstation import Workstation


@pytest.fixture(scope="package")
def _station(cluster):
    require_isolation()
    with tempfile.TemporaryDirectory() as short:  # it holds sockets
        folder = Path(short).resolve()
        served = Served(cluster, folder / "firsthand")
        served.address = f"unix:{folder}/ledger"  # which another network can reach
        served.start()
        variables = {"FIRSTHAND_HOME": str(served.home), "FIRSTHAND_SERVER": served.address}
        with Workstation(folder, variables) as station:
            station.callback(served.stop)
            station.serve_packages()
            station.agent = station.serve_ssh()
            yield station, served


@pytest.fixture
def station(_station, monkeypatch):
    _station[1].use(monkeypatch)
    return _station[0]


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path.resolve() / "project"
