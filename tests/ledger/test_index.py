"""The index in a real ledger: who writes it, who reads it, what a search covers, and how it is erased."""

import json
import os
import pty
import select
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import psycopg
import pytest
from click.testing import CliRunner

from firsthand.auditing.index import Index, searching
from firsthand.cli import root
from firsthand.home import Home
from firsthand.sdk.channel import StatusError
from firsthand.sdk.ledger import Ledger, connect
from firsthand_proto.events import Standing
from firsthand_proto.v1.index_pb2 import Entry
from firsthand_reconciler.index.entry import FORMAT
from firsthand_reconciler.index.query import Query
from support import audited
from support.disks import files_holding, new_secret
from support.ledgers import Served
from support.tools import FIRSTHAND

KEY = "ghp_" + "Zq8xW3vT7yU1" * 3
EMPTY = {"format": FORMAT, "summary": "{}", "commands": "[]", "files": "[]", "model_calls": "[]"}


def run_of(ledger, name, *commands, **facts):
    steps = [*(("Next.", command, "ok") for command in commands), ("Done.", None, None)]
    return audited.stored_run(ledger, name, steps, **facts)


def invoke(*arguments):
    result = CliRunner().invoke(root, [*arguments, "--json"], catch_exceptions=False)
    return [json.loads(line) for line in result.stdout.splitlines()], result.stderr


def names(ledger, **conditions):
    return [match.run.name for match in Index(ledger).search(Query(**conditions)).matches]


@pytest.fixture(scope="module")
def company(cluster, tmp_path_factory):
    """Two teams, each with a host and an auditor, and an auditor of no team."""
    folder = tmp_path_factory.mktemp("company")
    served = Served(cluster, folder / "all").start()
    holders = {"host": audited.WRITERS, "auditor": [Standing.AUDITOR]}
    ledgers = {"all": Ledger(served.address, Home(served.home))}
    for team in ("red", "blue"):
        for holder, standings in holders.items():
            home = Home(folder / f"{team}-{holder}")
            for standing in standings:
                served.enrol(f"{team}-{standing}", standing, team=team).save_in(home.credentials)
            ledgers[f"{team}_{holder}"] = Ledger(served.address, home)
    yield SimpleNamespace(served=served, **ledgers)
    for ledger in ledgers.values():
        ledger.close()
    served.stop()


def test_runs_are_listed_found_and_summed_with_no_step_before(company, monkeypatch):
    company.served.use(monkeypatch)
    long = f"cat <<X\n{'a line of text ' * 20_000}\nneedle\0 at the end\nX"
    run_of(company.red_host, "long", long, labels={"test": "listing"})
    run_of(
        company.blue_host,
        "keyed",
        f"curl -H 'Authorization: token {KEY}' x; cat .env",
        labels={"test": "listing"},
    )
    chosen = ("--label", "test=listing")
    listed, said = invoke("runs", *chosen)
    assert [(run["prompt"], run["verdict"], run["latest_verdict"]) for run in listed] == [
        ("Make the tests pass.", None, "corroborated")
    ] * 2
    for search, expected in (
        (["--command", "NEEDLE\0 at"], ["long"]),
        (["--path", ".env"], ["keyed"]),
        (["--model", "m"], ["keyed", "long"]),
        (["--model", "m", "--team", "red"], ["long"]),
        (["--command", "a", "-n", "1"], ["keyed"]),
        (["--command", "curl", "--verdict", "corroborated"], ["keyed"]),
        (["--command", "curl", "--verdict", "contradicted"], []),
    ):
        found, said = invoke("runs", *chosen, *search)
        assert ([run["name"] for run in found], said) == (expected, "")
    found, said = invoke("runs", *chosen, "--command", KEY)
    assert (found, "secrets are masked" in said, KEY in said) == ([], True, False)
    assert KEY[4:] not in str(company.served.sql("SELECT * FROM firsthand.index_entries"))
    rows, _ = invoke("usage", *chosen, "--by", "model,team,day")
    assert [(row["model"], row["team"], row["runs"], row["calls"]) for row in rows] == [
        ("m", "blue", 1, 2),
        ("m", "red", 1, 2),
    ]


def test_a_search_says_what_it_could_not_cover(company):
    ledger, facts = company.all, {"labels": {"test": "coverage"}}
    kept, erased, tampered = (run_of(ledger, name, "make cover", **facts) for name in "abc")
    still_open = ledger.open(audited.WRITERS, **facts)
    assert Index(ledger).update(**facts).open == [still_open.id]
    ledger.erase(erased, "why")
    company.served.sql(
        "UPDATE firsthand.events SET payload = '{}' WHERE run = %s AND kind = 'unit' AND seq = 1",
        [bytes.fromhex(tampered)],
    )
    Index(ledger).update(rebuild=True, **facts)
    found = Index(ledger).search(Query(command="make cover"), **facts)
    assert [match.run.id for match in found.matches] == [kept]
    assert list(found.uncovered.failed) == [tampered]
    assert found.uncovered.sentence.startswith(
        "could not cover 3 runs: 1 still open, 1 erased, 1 could not be"
    )
    for run in (erased, still_open.id):
        with pytest.raises(StatusError, match="closed and not erased"):
            ledger.index.store(Entry(run=run, **EMPTY))
    audited.finish(still_open)


def test_an_entry_of_an_older_format_is_made_anew(company, monkeypatch):
    run = run_of(company.all, "older", "make older")
    company.all.index.store(Entry(run=run, **EMPTY))
    assert names(company.all, command="make older") == []
    for module in ("searching", "packing"):
        monkeypatch.setattr(f"firsthand.auditing.index.{module}.FORMAT", FORMAT + 1)
    found = Index(company.all).search(Query(command="make older"), name="older")
    assert [match.run.id for match in found.matches] == [run]


def test_a_host_finds_its_own_runs_and_cannot_write_the_index(company, monkeypatch):
    first, second = (run_of(company.red_host, name, "make hosted") for name in ("first", "second"))
    assert names(company.red_host, command="make hosted") == ["second", "first"]
    assert {first, second} <= set(company.all.index.unindexed(FORMAT).closed)
    monkeypatch.setattr(searching, "MOST_UNSTORED", 1)
    assert first in Index(company.red_host).search(Query(command="make hosted")).uncovered.waiting
    Index(company.red_auditor).update()
    found = Index(company.red_host).search(Query(command="make hosted"))
    assert ([match.run.id for match in found.matches], found.uncovered.count) == ([second, first], 0)
    with company.served.connect_as("red-model") as database:
        assert database.execute("DELETE FROM firsthand.index_entries").rowcount == 0
        assert database.execute("UPDATE firsthand.index_entries SET commands = '[]'").rowcount == 0
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            database.execute(
                "INSERT INTO firsthand.index_entries VALUES (%s, 1, 0, '{}', '{}', '[]', '[]', '[]')",
                [bytes.fromhex(first)],
            )


def test_nothing_of_another_teams_run_shows(company):
    run = run_of(company.blue_host, "blue's", "cat blue.txt")
    assert names(company.blue_auditor, path="blue.txt") == names(company.all, path="blue.txt") == ["blue's"]
    refusals = set()
    for ledger in (company.red_auditor, company.red_host):
        assert ledger.index.find(Query(path="blue.txt").tokens, any_one=False) == []
        assert list(ledger.index.entries(FORMAT, [run], commands=True)) == []
    for target in (run, "0" * 64):
        with pytest.raises(StatusError) as refused:
            company.red_auditor.index.store(Entry(run=target, **EMPTY))
        refusals.add(str(refused.value))
    assert len(refusals) == 1
    for login, may_see in (
        ("blue-auditor", True),
        ("blue-model", True),
        ("red-auditor", False),
        ("model", False),
    ):
        with company.served.connect_as(login) as database:
            for view in ("commands", "files", "model_calls"):
                rows = database.execute(f"SELECT FROM firsthand_audit.{view} WHERE run = %s", [run])
                assert (rows.rowcount > 0) is may_see


@contextmanager
def terminal():
    ours, theirs = pty.openpty()
    try:
        yield ours, theirs
    finally:
        os.close(ours)
        os.close(theirs)


@pytest.mark.extended
def test_indexing_shows_its_progress_on_a_terminal(company, monkeypatch):
    company.served.use(monkeypatch)
    for _ in range(2):
        run_of(company.all, "watched", "true")
    with terminal() as (ours, theirs):
        argv, environment = [FIRSTHAND, "index", "--name", "watched"], {**os.environ, "TERM": "xterm"}
        with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=theirs, env=environment) as process:
            drawn = b""
            while b"1/2" not in drawn:
                assert select.select([ours], [], [], 120)[0], drawn
                drawn += os.read(ours, 1 << 16)
            assert process.stdout.read() == b"Indexed 2 runs.\n"


@pytest.mark.extended
def test_sql_sees_the_embedded_ledgers_index_until_an_erasure_takes_it_off_the_disk(home, cli):
    word = new_secret()[:12].decode()
    with connect() as ledger:
        run = run_of(ledger, "doomed", f"touch {word}.txt")
        shown = cli("sql", "SELECT command FROM commands")
        assert (json.loads(shown.stdout), shown.stderr) == ({"command": f"touch {word}.txt"}, "")
        Index(ledger).update(rebuild=True)
        tokens = [token.to_bytes(8, sys.byteorder, signed=True) for token in Query(command=word).tokens]
        assert files_holding(tokens[0], home)
        ledger.erase(run, "why")
        assert ledger.finish_erasure(run) is None
        assert [files_holding(text, home) for text in (word.encode(), tokens[0])] == [[], []]
