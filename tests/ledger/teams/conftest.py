import pytest
from click.testing import CliRunner

from firsthand.cli import root
from firsthand_proto.errors import FirsthandError, VerificationError
from support.teams import Teams


@pytest.fixture(scope="package")
def teams(cluster, tmp_path_factory):
    """Tests must leave its runs as they are."""
    made = Teams(cluster, tmp_path_factory.mktemp("teams"))
    try:
        yield made.fill()
    finally:
        made.stop()


@pytest.fixture
def command():
    """Runs a command in this process, which costs a tenth of starting one. Returns its status and all it said."""

    def run(teams, home, *arguments):
        result = CliRunner().invoke(root, list(map(str, arguments)), env=teams.environment(home))
        if isinstance(result.exception, FirsthandError):
            return 1 if isinstance(
                result.exception, VerificationError
            ) else 2, f"{result.output}{result.exception}"
        assert isinstance(result.exception, SystemExit | None), result.exc_info
        return result.exit_code, result.output

    return run
