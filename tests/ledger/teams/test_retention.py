"""`firsthand expire` and `firsthand hold`."""

import json
import secrets

import psycopg
import pytest

from firsthand.auditing.evidence import expiring
from firsthand_proto.events import VERDICT, Standing
from firsthand_proto.text import now_us
from support.disks import files_holding
from support.teams import Teams, private


@pytest.fixture(scope="module")
def own(cluster, tmp_path_factory):
    made = Teams(cluster, tmp_path_factory.mktemp("retention"))
    made.add("red-reader", Standing.AUDITOR, team="red")
    yield made
    made.stop()


def age(teams, run, days, tables=(("runs", "id"), ("events", "run"))):
    for table, key in tables:
        earlier = f"UPDATE firsthand.{table} SET received_at = received_at - make_interval(days => %s) WHERE {key} = %s"
        teams.sql(earlier, [days, bytes.fromhex(run)])
    return run


def readable(teams):
    query = (
        "SELECT DISTINCT encode(run, 'hex') FROM firsthand.events WHERE payload IS NOT NULL AND kind = 'note'"
    )
    return {run for (run,) in teams.sql(query)}


def expire(command, teams, home, *options):
    status, said = command(teams, home, "expire", "--older-than", "90d", "--json", *options)
    assert status == 0, said
    return json.loads(said.partition("\n")[0])


def test_expire_erases_what_is_old_and_keeps_proofs_verdicts_and_held_runs(own, command):
    old, held, other = (age(own, own.play(*each), 91) for each in (("red", "a"), ("red", "b"), ("blue", "c")))
    unclosed, young = age(own, own.play("red", "d", close=False), 91), age(own, own.play("red", "e"), 89)
    lasting = age(own, own.play("red", "f"), 200, [("runs", "id")])  # opened long ago, and written to today
    with own.ledger("red-auditor") as ledger:
        ledger.annotate(old, VERDICT, b'{"verdict": "corroborated"}')
    assert command(own, "red-reader", "hold", held, "--reason", "incident 7")[0] == 0

    planned = expire(command, own, "red-reader", "--dry-run")
    assert (planned["expired"], planned["held"], planned["open"]) == ([old], [held], [unclosed])
    assert expire(command, own, "plain-auditor", "--dry-run", "--team", "blue")["expired"] == [other]
    assert command(own, "red-reader", "expire", "--older-than", "90d")[0] == 2
    assert command(own, "red-auditor", "expire", "--older-than", "90d", "--team", "blue")[0] == 2
    assert readable(own) >= {old, held, other, unclosed, young, lasting}

    assert expire(command, own, "red-auditor")["expired"] == [old]
    assert readable(own) & {old, held, other, unclosed, young, lasting} == {
        held,
        other,
        unclosed,
        young,
        lasting,
    }
    assert command(own, "red-auditor", "verify", old)[0] == 0
    assert own.sql("SELECT verdict, erasure_finished FROM firsthand_audit.runs WHERE run = %s", [old]) == [
        ("corroborated", True)
    ]
    assert expire(command, own, "red-auditor")["expired"] == []

    assert command(own, "red-reader", "hold", held, "--release")[0] == 0
    assert expire(command, own, "plain-auditor")["expired"] == [held, other]


@pytest.mark.extended
def test_a_hold_stops_erase_until_each_holder_has_released_it(own, command):
    run = own.play("red", "held")
    for home in ("red-reader", "red-reader", "red-auditor"):
        assert command(own, home, "hold", run, "--reason", "a\x1b[2J reason")[0] == 0
    listed = command(own, "red-reader", "hold", "--list")[1]
    assert listed.count(run[:12]) == 2 and "\x1b" not in listed
    assert command(own, "red-host", "hold", "--list")[0] == 2
    assert command(own, "red-auditor", "hold", run, "--release")[0] == 3
    assert command(own, "red-reader", "hold", run, "--release", "--all")[0] == 2
    status, said = command(own, "red-auditor", "erase", run, "--reason", "why")
    assert status == 2 and "under a hold" in said and run in readable(own)
    assert command(own, "red-auditor", "hold", run, "--release", "--all")[0] == 0
    assert command(own, "red-auditor", "erase", run, "--reason", "why")[0] == 0
    assert command(own, "red-auditor", "hold", run)[0] == 2
    assert (
        own.sql("SELECT released_by FROM firsthand_audit.holds WHERE run = %s", [run])
        == [("red-auditor",)] * 2
    )


@pytest.mark.extended
def test_a_hold_that_comes_in_mid_expiry_saves_its_run_and_no_other(own):
    runs = [own.play("plain", name) for name in "abc"]
    with own.ledger("plain-auditor") as ledger:
        expiry = expiring.find_expired(ledger, now_us(), None)
        expiry.due = [run for run in expiry.due if run.id in runs]
        ledger.hold(runs[1], "")
        expiring.record_erasures(ledger, expiry, "expired", lambda done, total: None)
        expiring.finish_erasures(ledger, expiry, lambda done, total: None)
    assert (list(expiry.refused), expiry.unfinished, readable(own) & set(runs)) == ([runs[1]], [], {runs[1]})


@pytest.mark.extended
def test_more_runs_than_go_into_one_request_leave_the_disk(own, command):
    word = secrets.token_hex(16)
    with own.ledger("red-agent") as ledger:
        for _ in range(120):
            run = ledger.open([Standing.HARNESS])
            run.chain(Standing.HARNESS).append("note", word.encode())
            assert run.close(60)
            age(own, run.id, 91)
    own.sql("CHECKPOINT")
    ((database,),) = own.sql("SELECT oid FROM pg_database WHERE datname = current_database()")
    folders = [own.cluster.data / f"base/{database}", own.cluster.data / "pg_wal"]
    assert all(files_holding(word.encode(), folder) for folder in folders)
    assert len(expire(command, own, "red-auditor")["expired"]) == 120
    assert not any(files_holding(word.encode(), folder) for folder in folders)


@pytest.mark.extended
def test_expire_says_what_is_in_the_way_and_finishes_the_next_time(own, command):
    runs = [age(own, own.play("blue", name), 91) for name in "xy"]
    with psycopg.connect(own.database) as reader:
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT FROM firsthand.runs")
        status, said = command(own, "blue-auditor", "expire", "--older-than", "90d")
    assert status == 3 and "still open" in said and "Erased" not in said and private("blue") in said
    assert expire(command, own, "blue-auditor")["unfinished"] == []
    finished = "SELECT erasure_finished FROM firsthand_audit.runs WHERE run = ANY(%s)"
    assert own.sql(finished, [runs]) == [(True,), (True,)]


@pytest.mark.parametrize("age", ["90", "6m", "1y", "-1d", "", "2026-01-01", "1e9d"])
def test_an_age_that_could_be_misread_is_refused(teams, command, age):
    status, said = command(teams, "red-auditor", "expire", f"--older-than={age}")
    assert status == 2 and "as in 90d" in said
