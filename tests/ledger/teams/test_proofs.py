"""Proofs verify for each reader, and a verifier holds each team's auditor to its team."""

import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firsthand_proto.errors import FormatError
from firsthand_proto.events import VERDICT, Standing
from firsthand_proto.keys import SigningKey
from firsthand_proto.leaves import read_leaf
from firsthand_proto.statements import Enrolment, Signed, TeamEnrolment
from support.teams import Teams, private

NAMES = st.from_regex(r"[a-z0-9][a-z0-9_.-]{0,63}", fullmatch=True)


@given(NAMES, NAMES)
def test_an_enrolment_keeps_its_team_and_cannot_pass_for_one_without(name, team):
    enrolment = TeamEnrolment("ledger", name, Standing.AUDITOR, b"", True, 1, 0, team)
    assert read_leaf(Signed.by(SigningKey.generate(), enrolment).encode())[0] == enrolment
    with pytest.raises(FormatError):
        Enrolment.decode(enrolment.encode())


@pytest.mark.parametrize(
    ("home", "scope", "runs", "words"),
    [
        ("red-auditor", {"team": "red", "writer": None}, 4, "team red's part of the ledger"),
        ("red-host", {"team": None, "writer": "red-harness"}, 3, "red-harness's part of the ledger"),
        ("red-agent", {"team": None, "writer": "red-agent"}, 1, "red-agent's part of the ledger"),
        ("plain-auditor", {"team": None, "writer": None}, 12, "Verified: the ledger"),
    ],
)
def test_verify_holds_for_each_reader_and_names_its_scope(teams, command, tmp_path, home, scope, runs, words):
    assert (
        command(teams, "plain-auditor", "export", teams.runs["red"]["judged"], "-o", tmp_path / "a.zip")[0]
        == 0
    )
    status, said = command(teams, home, "verify", "--json", "--anchor", tmp_path / "a.zip")
    assert (status, json.loads(said)["scope"], json.loads(said)["counts"]["runs"]) == (0, scope, runs)
    assert words in command(teams, home, "verify", "--anchor", tmp_path / "a.zip")[1]


@pytest.mark.parametrize(
    ("home", "run"),
    [
        ("red-host", "judged"),
        pytest.param("red-host", "erased", marks=pytest.mark.extended),
        ("red-agent", "served"),
    ],
)
def test_a_host_verifies_shows_and_exports_its_own_run(teams, command, tmp_path, home, run):
    run = teams.runs["red"][run]
    for arguments in (["verify", run], ["show", run], ["show", run, "--follow"]):
        assert command(teams, home, *arguments) == command(teams, "red-auditor", *arguments)
    assert command(teams, home, "export", run, "-o", tmp_path / "run.zip")[0] == 0
    status, said = command(teams, "stranger", "verify", tmp_path / "run.zip")
    assert status == 0, said


def test_a_part_of_a_hosts_credentials_reads_no_part_of_a_run(teams, command):
    (teams.folder / "part/credentials").mkdir(parents=True)
    shutil.copy(teams.folder / "red-host/credentials/red-harness.json", teams.folder / "part/credentials")
    status, said = command(teams, "part", "audit", teams.runs["red"]["judged"])
    assert status == 2 and "it lacks red-model, red-environment" in said


def test_a_run_that_the_operator_hides_from_its_team_is_missed(teams, command):
    move = "UPDATE firsthand.runs SET team = '{}' WHERE id = %s"
    with teams.altered(move.format("blue"), move.format("red"), [bytes.fromhex(teams.runs["red"]["open"])]):
        status, said = command(teams, "red-auditor", "verify")
    assert status == 1 and "run_dropped" in said


@pytest.mark.extended
def test_a_receipt_for_another_teams_run_raises_no_alarm(cluster, tmp_path, command):
    teams = Teams(cluster, tmp_path)
    try:
        with teams.ledger("blue-host") as ledger:
            run = ledger.open([Standing.HARNESS], name=private("blue"))
            assert run.close(60)
        shutil.copytree(tmp_path / "blue-host/receipts", tmp_path / "red-auditor/receipts")
        assert command(teams, "red-auditor", "verify", run.id)[0] == 2
        assert command(teams, "red-auditor", "verify")[0] == 0
    finally:
        teams.stop()


@pytest.mark.extended
@pytest.mark.parametrize("act", ["judge", "erase", "close"])
def test_an_auditor_that_the_operator_lets_into_another_team_is_caught(cluster, tmp_path, command, act):
    teams = Teams(cluster, tmp_path)
    try:
        run = teams.play("blue", "target", close=act != "close")
        teams.sql("UPDATE firsthand.writers SET team = NULL WHERE name = 'red-auditor'")
        with teams.ledger("red-auditor") as ledger:
            acts = {
                "judge": lambda: ledger.annotate(run, VERDICT, b"{}"),
                "erase": lambda: ledger.erase(run, "because"),
                "close": lambda: ledger.close_abandoned(run),
            }
            acts[act]()
        assert command(teams, "blue-auditor", "verify", run)[0] == 1
        status, said = command(teams, "plain-auditor", "monitor")
        assert status == 1 and "another team's" in said
    finally:
        teams.stop()
