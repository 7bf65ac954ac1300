"""Every table, view and function, by SQL under each login."""

import psycopg
import pytest

from firsthand_proto.events import ERASURE, VERDICT
from support.chains import MemoryChain
from support.ledgers import insert_directly
from support.teams import HOST, TEAMS, private

LOGINS = [f"{side}-{kind}" for side in ("red", "plain") for kind in (*HOST, "agent", "thin", "auditor")]
RELATIONS = """
    SELECT c.oid::regclass::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname LIKE 'firsthand%' AND relkind IN ('r', 'p', 'v', 'm') ORDER BY 1"""
# What a login may read at all. Each must have rows of the other team here, or its test would show nothing.
READABLE = {
    *(
        f"firsthand.{name}"
        for name in ("runs", "chains", "events", "erasures", "verdicts", "last_verdicts", "holds")
    ),
    *(f"firsthand_audit.{name}" for name in ("runs", "events", "findings", "holds")),
    *(f"firsthand.{name}" for name in ("index_states", "index_entries")),
    *(f"firsthand_audit.{name}" for name in ("commands", "files", "model_calls", "unindexed_runs")),
}


def everything(teams, login):
    """The text of each relation's rows, as the login sees them."""
    seen = {}
    with teams.connect_as(login) as connection:
        for (relation,) in teams.sql(RELATIONS):
            try:
                seen[relation] = str(connection.execute(f"SELECT t::text FROM {relation} t").fetchall())
            except psycopg.errors.InsufficientPrivilege:
                continue
    return seen


def signs_of(teams, side):
    return [private(side), private(side).encode().hex(), *teams.runs[side].values()]


@pytest.mark.parametrize("login", [*LOGINS, "blue-auditor"])
def test_no_table_or_view_shows_another_teams_rows(teams, login):
    seen, own = everything(teams, login), login.partition("-")[0]
    assert set(seen) == {*READABLE, "firsthand.me"}
    for side in TEAMS:
        showing = {name for name, rows in seen.items() if any(sign in rows for sign in signs_of(teams, side))}
        if login in (f"{side}-auditor", "plain-auditor"):
            assert showing == READABLE
        elif side != own or login.endswith("-thin"):
            assert showing == set()
        else:
            assert "firsthand.runs" in showing and not {name for name in showing if "holds" in name}


def test_a_gateway_reads_only_the_runs_that_it_opened(teams):
    seen = str(everything(teams, "gateway"))
    assert {name for runs in teams.runs.values() for name, run in runs.items() if run in seen} == {"served"}


def test_a_login_can_call_nothing_with_the_owners_rights_and_change_only_guarded_tables(teams):
    with teams.connect_as("red-auditor") as connection:
        lent = connection.execute(
            """SELECT proname FROM pg_proc WHERE pronamespace::regnamespace::text LIKE 'firsthand%'
            AND prosecdef AND prorettype <> 'trigger'::regtype AND has_function_privilege(oid, 'EXECUTE')"""
        )
        assert lent.fetchall() == []
        changeable = connection.execute(
            f"""SELECT name FROM ({RELATIONS}) r (name) WHERE has_any_column_privilege(name, 'INSERT, UPDATE')
            OR has_table_privilege(name, 'DELETE, TRUNCATE, TRIGGER, REFERENCES')"""
        )
        assert {name for (name,) in changeable} == {"firsthand.events", "firsthand.index_entries"}


@pytest.mark.parametrize("login", ["red-auditor", "blue-harness"])
def test_only_its_auditors_change_a_runs_entry_in_the_index(teams, login):
    run = bytes.fromhex(teams.runs["blue"]["judged"])
    with teams.connect_as(login) as connection:
        for change in ("DELETE FROM firsthand.index_entries", "UPDATE firsthand.index_entries SET size = 1"):
            assert connection.execute(f"{change} WHERE run = %s", [run]).rowcount == 0
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            connection.execute(
                "INSERT INTO firsthand.index_entries VALUES (%s, 1, 1, '{}', '{}', '[]', '[]', '[]')", [run]
            )


@pytest.mark.parametrize("kind", [VERDICT, ERASURE])
def test_a_teams_auditor_cannot_add_to_another_teams_run(teams, kind):
    run, refusals = teams.runs["blue"]["served"], set()
    ((start,),) = teams.sql("SELECT closing_digest FROM firsthand.runs WHERE id = %s", [bytes.fromhex(run)])
    with teams.connect_as("red-auditor") as connection:
        for target in (run, "ab" * 32):
            chain = MemoryChain(target, "red-auditor", teams.credential("red-auditor").key, start)
            chain.append(kind, b"{}")
            with pytest.raises(psycopg.Error) as refusal:
                insert_directly(connection, *chain.events)
            refusals.add(str(refusal.value))
    assert len(refusals) == 1


@pytest.mark.parametrize("login", ["red-auditor", "red-harness"])
@pytest.mark.parametrize(
    "query",
    [
        "SELECT FROM firsthand.events WHERE payload = '{}'",
        "SELECT FROM firsthand.runs WHERE name BETWEEN '{0}' AND '{0}z'",
        "SELECT FROM firsthand.holds WHERE reason = '{}'",
    ],
)
def test_a_plans_counts_do_not_tell_a_right_guess_from_a_wrong_one(teams, login, query):
    def counts(guess):
        explain = f"EXPLAIN (ANALYZE, COSTS OFF, TIMING OFF, SUMMARY OFF) {query.format(guess)}"
        lines = (line for (line,) in connection.execute(explain) if "Buffers" not in line)
        return [line for line in lines if "Filter: (" not in line and "Planning" not in line]

    with teams.connect_as(login) as connection:
        connection.execute("SET enable_seqscan = off; SET jit = off")
        assert counts(private("blue")) == counts(private("bleu"))


def test_a_readers_own_function_never_sees_a_hidden_row(teams):
    with teams.connect_as("red-auditor") as connection:
        seen = []
        connection.add_notice_handler(lambda notice: seen.append(notice.message_primary))
        connection.execute(
            """CREATE FUNCTION pg_temp.show(text) RETURNS boolean LANGUAGE plpgsql COST 0.0000001
            AS $$ BEGIN RAISE NOTICE '%', $1; RETURN true; END $$"""
        )
        for relation in READABLE:
            connection.execute(f"SELECT count(*) FROM {relation} t WHERE pg_temp.show(t::text)")
    assert private("red") in str(seen)
    assert not [sign for sign in signs_of(teams, "blue") if sign in str(seen)]
