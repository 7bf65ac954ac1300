"""What PostgreSQL itself refuses, to someone who goes around the server."""

import psycopg
import pytest
from psycopg import errors

from firsthand_ledger.credentials import login_name
from firsthand_proto.events import Standing
from firsthand_proto.statements import Head
from support.chains import MemoryChain
from support.ledgers import EVENT_COLUMNS, insert_directly


def written(chain, *kinds):
    for kind in kinds:
        chain.append(kind, b"payload")
    return chain.events[-len(kinds) :]


@pytest.fixture
def chains(common):
    harness, model = common.open_by_hand("harness", "model")
    with common.connect_as("model") as connection:
        insert_directly(connection, *written(model, "model.request"))
    return harness, model


@pytest.fixture
def as_harness(common, chains):
    with common.connect_as("harness") as connection:
        insert_directly(connection, *written(chains[0], "note", "note"))
        yield connection


def test_a_writer_reads_only_its_own_rows_and_an_auditor_all(common, chains, as_harness):
    query = "SELECT DISTINCT writer FROM firsthand.events WHERE run = %s ORDER BY 1"
    run = [bytes.fromhex(chains[0].run)]
    assert as_harness.execute(query, run).fetchall() == [("harness",)]
    for relation in ("firsthand.chains", "firsthand_audit.events"):
        assert as_harness.execute(f"SELECT DISTINCT writer FROM {relation}").fetchall() == [("harness",)]
    with common.connect_as("environment") as outsider:
        assert outsider.execute("SELECT id FROM firsthand.runs WHERE id = %s", run).fetchall() == []
    with common.connect_as("auditor") as auditor:
        assert auditor.execute(query, run).fetchall() == [("harness",), ("model",)]


@pytest.mark.parametrize("kind", ["model.request", "note"])
def test_a_writer_cannot_write_in_anothers_name(chains, as_harness, kind):
    with pytest.raises(errors.InsufficientPrivilege, match="row-level security"):
        insert_directly(as_harness, *written(chains[1], kind))


@pytest.mark.parametrize("kind", ["model.request", "env.exec", "audit.verdict", "audit.erasure"])
def test_a_writer_cannot_claim_another_standing(chains, as_harness, kind):
    with pytest.raises(errors.InsufficientPrivilege, match="row-level security"):
        insert_directly(as_harness, *written(chains[0], kind))


def test_a_writer_cannot_join_a_run_that_does_not_name_it(common, chains):
    intruder = MemoryChain(chains[0].run, "environment", common.credential("environment").key)
    with common.connect_as("environment") as connection:
        with pytest.raises(errors.InsufficientPrivilege, match="does not name"):
            insert_directly(connection, *written(intruder, "env.exec"))
        with pytest.raises(errors.InsufficientPrivilege):
            connection.execute(
                "INSERT INTO firsthand.chains (run, writer, key, head) VALUES (%(run)s, 'environment', '', %(run)s)",
                {"run": bytes.fromhex(intruder.run)},
            )


def test_a_writer_cannot_backdate(chains, as_harness):
    (event,) = written(chains[0], "note")
    with pytest.raises(errors.InsufficientPrivilege):
        as_harness.execute(
            f"INSERT INTO firsthand.events ({EVENT_COLUMNS}, received_at) VALUES ({'%s, ' * 11} '2001-01-01')",
            [bytes.fromhex(event.run), *event[1:11]],
        )
    with as_harness.transaction():
        (inside,) = as_harness.execute("SELECT clock_timestamp()").fetchone()
        insert_directly(as_harness, event)
    (received,) = as_harness.execute(
        "SELECT received_at FROM firsthand.events WHERE hash = %s", [event.hash]
    ).fetchone()
    assert received > inside  # not the start of a transaction that was held open


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE firsthand.events SET payload = 'x'",
        "DELETE FROM firsthand.events",
        "TRUNCATE firsthand.events",
        "UPDATE firsthand.chains SET seq = 0",
        "UPDATE firsthand.runs SET closing = NULL",
        "UPDATE firsthand.me SET standing = 'model'",
        "UPDATE firsthand.writers SET standing = 'model'",
        "SELECT token_digest FROM firsthand.writers",
        "INSERT INTO firsthand.pending (leaf) VALUES ('x')",
        "ALTER TABLE firsthand.events DISABLE TRIGGER ALL",
        "SET session_replication_role = replica",
        "SET row_security = off; SELECT * FROM firsthand.events",
        "SET ROLE {model}",
        "CREATE TEMP TABLE mine (LIKE firsthand.events); CREATE TRIGGER t AFTER INSERT ON mine "
        "REFERENCING NEW TABLE AS added EXECUTE FUNCTION firsthand.extend_chains()",
    ],
)
def test_a_writer_cannot_change_history_or_its_rights(common, as_harness, statement):
    model = login_name(common.credential("model").ledger, "model")
    with pytest.raises(errors.InsufficientPrivilege):
        as_harness.execute(statement.format(model=model))


def test_gaps_forks_and_wrong_hashes_are_refused(common, chains, as_harness):
    chain, before = chains[0], common.count()
    rival = MemoryChain(chain.run, "harness", chain.key)
    rivals = written(rival, "other", "other", "other", "other")
    third, fourth, fifth = written(chain, "note", "note", "note")
    refused = [
        ([fourth], "gap"),
        ([third, fifth], "do not follow"),
        ([third, rivals[3]], "do not follow"),
        ([rivals[1]], "duplicate key"),
        ([rivals[2]], "fork"),
        ([third._replace(hash=bytes(32))], "wrong hash"),
        ([third._replace(time_us=1)], "wrong hash"),
        ([third._replace(payload=b"another")], "wrong hash"),
        ([third._replace(salt=None)], "wrong hash"),
        ([third._replace(salt=None, payload=None)], "wrong hash"),
        ([third._replace(signature=None)], "must sign"),
    ]
    for events, reason in refused:
        with pytest.raises(psycopg.Error, match=reason):
            insert_directly(as_harness, *events)
    assert common.count() == before
    insert_directly(as_harness, fifth, third, fourth)
    assert common.count() == before + 3


def test_nothing_follows_an_end_or_a_closing(common, chains, as_harness):
    harness, model = chains
    end, after = written(harness, "end", "note")
    with pytest.raises(psycopg.Error, match="follow the end"):
        insert_directly(as_harness, end, after)
    insert_directly(as_harness, end)
    with pytest.raises(psycopg.Error, match="has ended"):
        insert_directly(as_harness, after)
    harness.head = Head("harness", end.seq, end.hash)
    common.close_by_hand(harness, model)
    with common.connect_as("model") as connection, pytest.raises(psycopg.Error, match="closed"):
        insert_directly(connection, *written(model, "model.request"))


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE firsthand.events SET kind = kind",
        "UPDATE firsthand.events SET payload = NULL, salt = NULL WHERE payload IS NOT NULL",
        "DELETE FROM firsthand.events",
        "TRUNCATE firsthand.events",
        "TRUNCATE firsthand.runs CASCADE",
        "UPDATE firsthand.runs SET name = 'other'",
        "DELETE FROM firsthand.leaves",
        "UPDATE firsthand.checkpoints SET note = ''",
    ],
)
def test_even_the_owner_and_a_superuser_are_refused(common, chains, statement):
    for login in (common.owner, common.database):
        with psycopg.connect(login) as connection, pytest.raises(psycopg.Error, match="append-only"):
            connection.execute(statement)


def test_the_servers_own_login_cannot_write_as_anyone(common, chains):
    with psycopg.connect(common.owner) as connection, pytest.raises(errors.InsufficientPrivilege):
        insert_directly(connection, *written(chains[1], "model.request"))


def test_an_auditor_adds_only_to_closed_runs_and_erases_only_if_allowed(common, chains):
    harness, model = chains
    reader = common.enrol(f"reader-{harness.run[:8]}", Standing.AUDITOR)
    with common.connect_as(reader.name) as connection:
        with pytest.raises(psycopg.Error, match="closed run"):
            insert_directly(
                connection, *written(MemoryChain(harness.run, reader.name, reader.key), "audit.verdict")
            )
        closing, _ = common.close_by_hand(harness, model)
        annex = MemoryChain(harness.run, reader.name, reader.key, closing.digest)
        insert_directly(connection, *written(annex, "audit.verdict"))
        with pytest.raises(errors.InsufficientPrivilege):
            insert_directly(connection, *written(annex, "audit.erasure"))
    with common.connect_as("auditor") as connection:
        eraser = MemoryChain(harness.run, "auditor", common.credential("auditor").key, closing.digest)
        insert_directly(connection, *written(eraser, "audit.erasure"))
    kept = common.sql(
        "SELECT writer FROM firsthand.events WHERE run = %s AND payload IS NOT NULL",
        [bytes.fromhex(harness.run)],
    )
    assert sorted(kept) == [("auditor",), (reader.name,)]


@pytest.mark.parametrize("standing", Standing)
def test_python_and_sql_agree_on_who_may_write_what(common, standing):
    for kind in [
        "end",
        "gap",
        "end.x",
        "model",
        "model.x",
        "modelx.y",
        "env.a.b",
        "audit.x",
        "record.file",
        "x",
    ]:
        with common.connect_as(standing.value) as connection:
            query = "SELECT firsthand.right_to_write(%s) = ANY (rights) FROM firsthand.me"
            assert connection.execute(query, [kind]).fetchone() == (standing.allows(kind),)
