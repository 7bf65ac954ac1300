import pytest

from support.bundles import MemoryLedger


@pytest.fixture(scope="session")
def authority_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("authority")


@pytest.fixture
def unplayed(authority_folder):
    return MemoryLedger(authority_folder)


@pytest.fixture
def ledger(unplayed):
    return unplayed.play()
