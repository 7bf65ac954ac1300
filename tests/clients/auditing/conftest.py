import json

import pytest
from click.testing import CliRunner

from firsthand.cli import root
from firsthand.sdk.ledger import connect
from support.ledgers import Served


@pytest.fixture(scope="module")
def server(cluster, tmp_path_factory):
    """One server for a module's tests, which keep apart by naming their runs."""
    server = Served(cluster, tmp_path_factory.mktemp("auditing")).start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FIRSTHAND_HOME", str(server.home))
        patch.setenv("FIRSTHAND_SERVER", server.address)
        yield server
    server.stop()


@pytest.fixture(scope="module")
def ledger(server):
    with connect() as ledger:
        yield ledger


@pytest.fixture
def firsthand():
    """Runs a command in this process, which saves its start-up. Errors are raised, not printed."""

    def invoke(*arguments, **options):
        result = CliRunner().invoke(root, list(map(str, arguments)), catch_exceptions=False, **options)
        result.lines = lambda: [json.loads(line) for line in result.stdout.split("\n") if line]
        result.json = lambda: json.loads(result.stdout)
        return result

    return invoke
