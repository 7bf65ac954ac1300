import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from firsthand_ledger.cluster import Cluster
from firsthand_ledger.embedded.cluster import EmbeddedCluster
from support.ledgers import Served, run_firsthand
from support.tools import CORPUS

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# A shell starts a background job with SIGINT ignored, and every program that a test starts would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# No test may touch the ledger of whoever runs it.
for _name in [name for name in os.environ if name.startswith("FIRSTHAND_")]:
    if not _name.startswith(("FIRSTHAND_TEST_", "FIRSTHAND_POSTGRES_", "FIRSTHAND_DEBUG")):
        del os.environ[_name]
os.environ["FIRSTHAND_VERDICT_SECONDS"] = "0"  # tests make their own audits


def pytest_runtest_setup(item: pytest.Item):
    if item.get_closest_marker("corpus") and not CORPUS.is_dir():
        pytest.skip("the corpus is not there (FIRSTHAND_TEST_CORPUS)")


@pytest.fixture(scope="session", autouse=True)
def _no_default_home(tmp_path_factory):
    os.environ["FIRSTHAND_HOME"] = str(tmp_path_factory.mktemp("default-home"))


@pytest.fixture(scope="session")
def _made_home(tmp_path_factory):
    path = tmp_path_factory.mktemp("made-home")
    with EmbeddedCluster(path / "embedded").held():
        pass
    return path


@pytest.fixture
def home(_made_home, tmp_path_factory, monkeypatch):
    """FIRSTHAND_HOME with an empty embedded ledger. All are copies of one, so they share its keys."""
    path = tmp_path_factory.mktemp("home")
    shutil.copytree(_made_home, path, dirs_exist_ok=True)
    monkeypatch.setenv("FIRSTHAND_HOME", str(path))
    monkeypatch.delenv("FIRSTHAND_SERVER", raising=False)
    yield path
    shutil.rmtree(path, ignore_errors=True)


@pytest.fixture(scope="session")
def cluster():
    # A database for each test is quick in memory and slow on a disk.
    in_memory = os.path.isdir("/dev/shm") and shutil.disk_usage("/dev/shm").free > 4 << 30
    with tempfile.TemporaryDirectory(dir="/dev/shm" if in_memory else None) as folder:
        cluster = Cluster(Path(folder))
        cluster.start()
        yield cluster
        cluster.stop()


@pytest.fixture
def served(cluster, tmp_path_factory, monkeypatch):
    """A shared server of the test's own, which commands and the SDK use."""
    served = Served(cluster, tmp_path_factory.mktemp("served")).start()
    yield served.use(monkeypatch)
    served.stop()


@pytest.fixture(scope="session")
def _common_server(cluster, tmp_path_factory):
    served = Served(cluster, tmp_path_factory.mktemp("common")).start()
    yield served
    served.stop()


@pytest.fixture
def common(_common_server, monkeypatch):
    """Like `served`, but shared between tests, so only for those that damage and stop nothing."""
    return _common_server.use(monkeypatch)


@pytest.fixture
def cli():
    return run_firsthand
