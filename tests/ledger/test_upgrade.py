"""`firsthand upgrade`, from PostgreSQL 15 to 17."""

import os
import shutil
from pathlib import Path

import pytest

import firsthand
from firsthand_ledger.embedded import upgrade as upgrading
from firsthand_ledger.embedded.cluster import EmbeddedCluster
from firsthand_proto.errors import FirsthandError
from support.ledgers import postgres

PAYLOAD = bytes(range(256)) * 1000


def payloads():
    with firsthand.connect() as client:
        return [event.payload for event in client.read("old")][:1]


@pytest.fixture(scope="module")
def _made_on_15(tmp_path_factory):
    home = tmp_path_factory.mktemp("on-15")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FIRSTHAND_HOME", str(home))
        patch.setenv("FIRSTHAND_POSTGRES_BIN", str(postgres(15)))
        with firsthand.open_run("old") as run:
            run.emit("note", PAYLOAD)
    return home


@pytest.fixture
def state(_made_on_15, tmp_path, monkeypatch):
    """An embedded ledger on 15, on a machine that now offers 17."""
    shutil.copytree(_made_on_15, tmp_path / "home")
    monkeypatch.setenv("FIRSTHAND_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("FIRSTHAND_POSTGRES_BIN", str(postgres(17)))
    return tmp_path / "home" / "embedded"


@pytest.mark.extended
def test_the_ledger_moves_and_everything_works_there(state, cli):
    refused = cli("runs")
    assert refused.returncode == 2 and "firsthand upgrade" in refused.stderr
    moved = cli("upgrade", "--old-bin", postgres(15))
    assert (moved.returncode, moved.stdout) == (0, "Moved the embedded ledger from PostgreSQL 15 to 17.\n")
    assert [path.read_text() for path in state.glob("**/cluster/PG_VERSION")] == ["17\n"]
    assert not (state / "upgrade").exists()
    with firsthand.connect():
        assert payloads() == [PAYLOAD]
        assert "another command is using" in cli("upgrade").stderr
        for line in ("writers rotate model", "erase old --reason why", "verify"):
            result = cli(*line.split())
            assert result.returncode == 0, result.stderr
    assert upgrading.upgrade(state) == upgrading.Upgrade(17, 17)


def test_without_the_old_programs_it_says_how_to_get_them(state, monkeypatch):
    monkeypatch.setattr(upgrading, "usual_places", list)
    with pytest.raises(FirsthandError, match=r"apt install postgresql-15.*--old-bin"):
        upgrading.upgrade(state)


@pytest.mark.extended
@pytest.mark.parametrize(("before_renaming", "left_on"), [("cluster", 15), ("upgrade/cluster", 17)])
def test_an_interruption_loses_nothing(state, monkeypatch, before_renaming, left_on):
    rename = Path.rename

    def die_instead(path, target):
        if path == state / before_renaming:
            patch.setattr(EmbeddedCluster, "settle", lambda self: None)  # a killed process tidies nothing
            raise KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", die_instead)
        upgrading.upgrade(state, postgres(15))
    assert "upgrade" in os.listdir(state)
    monkeypatch.setenv("FIRSTHAND_POSTGRES_BIN", str(postgres(left_on)))
    assert payloads() == [PAYLOAD]
    assert "upgrade" not in os.listdir(state)
