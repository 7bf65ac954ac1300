"""A superuser who changes rows and tidies nothing, and an honest ledger that is busy."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from firsthand.auditing.evidence import export, load
from firsthand.auditing.evidence.fetching import claims_of
from firsthand.auditing.evidence.trust import TrustStore
from firsthand.auditing.evidence.whole import check_ledger
from firsthand.auditing.monitor import Monitor
from firsthand.home import Home
from firsthand.sdk.ledger import connect
from firsthand_ledger.admin import Admin
from firsthand_ledger.database import connected
from firsthand_proto.events import Standing
from firsthand_proto.statements import KeyRole
from firsthand_proto.verify import Outcome
from support.bundles import kinds

ROW = "run = %(run)s AND writer = 'model' AND seq"
LAST = "(SELECT max(size) FROM firsthand.checkpoints)"


def flipped(column):
    return (
        f"{column} = set_byte({column}, length({column}) - 9, get_byte({column}, length({column}) - 9) # 1)"
    )


def after(world, *statements):
    for statement in statements:
        assert world.operator.sql(statement, {"run": bytes.fromhex(world.target)}), statement
    return check_ledger(world.auditor, world.store)


@pytest.mark.parametrize(
    ("statements", "kind", "seq"),
    [
        ([f"UPDATE firsthand.events SET payload = 'other' WHERE {ROW} = 3"], "payload_altered", 3),
        ([f"UPDATE firsthand.events SET payload = NULL, salt = NULL WHERE {ROW} = 3"], "payload_removed", 3),
        ([f"UPDATE firsthand.events SET kind = 'model.other' WHERE {ROW} = 3"], "event_altered", 3),
        ([f"UPDATE firsthand.events SET time_us = 0 WHERE {ROW} = 3"], "event_altered", 3),
        ([f"UPDATE firsthand.events SET hash = '' WHERE {ROW} = 3"], "event_altered", 3),
        ([f"UPDATE firsthand.events SET {flipped('signature')} WHERE {ROW} = 2"], "bad_signature", 2),
        ([f"UPDATE firsthand.events SET signature = NULL WHERE {ROW} > 0"], "unsigned", 1),
        ([f"UPDATE firsthand.events SET writer = 'environment' WHERE {ROW} = 3"], "event_missing", 3),
        ([f"DELETE FROM firsthand.events WHERE {ROW} = 3"], "event_missing", 3),
        ([f"DELETE FROM firsthand.events WHERE {ROW} > 4"], "tail_cut", 5),
        ([f"DELETE FROM firsthand.events WHERE {ROW} > 0"], "writer_dropped", 1),
        (
            [
                f"UPDATE firsthand.events SET seq = -seq WHERE {ROW} IN (3, 4)",
                f"UPDATE firsthand.events SET seq = 7 + seq WHERE {ROW} < 0",
            ],
            "chain_broken",
            3,
        ),
    ],
)
def test_a_changed_event_is_named(world, statements, kind, seq):
    problem = after(world, *statements).problems[0]
    assert (problem.kind, problem.run, problem.writer, problem.seq) == (kind, world.target, "model", seq)


@pytest.mark.parametrize(
    ("statement", "kind"),
    [
        ("UPDATE firsthand.runs SET manifest = 'rubbish' WHERE id = %(run)s", "bad_manifest"),
        ("UPDATE firsthand.runs SET closing = 'rubbish' WHERE id = %(run)s", "bad_closing"),
        (
            "UPDATE firsthand.runs SET closing = NULL, closing_digest = NULL WHERE id = %(run)s",
            "closing_removed",
        ),
        ("UPDATE firsthand.runs SET name = 'earlier' WHERE id = %(run)s", "renamed"),
        ("UPDATE firsthand.runs SET id = sha256(id) WHERE id = %(run)s", "run_dropped"),
        ("DELETE FROM firsthand.runs WHERE id = %(run)s", "run_dropped"),
        ("UPDATE firsthand.leaves SET data = 'rubbish' WHERE index = 4", "bad_leaf"),
        (f"UPDATE firsthand.leaves SET {flipped('data')} WHERE index = 7", "bad_checkpoint"),
        ("DELETE FROM firsthand.leaves WHERE index = 7", "leaf_missing"),
        (f"DELETE FROM firsthand.leaves WHERE index = {LAST} - 1", "bad_checkpoint"),
        ("UPDATE firsthand.nodes SET hash = sha256(hash) WHERE level = 1 AND index = 1", "bad_proof"),
        ("DELETE FROM firsthand.nodes WHERE level = 0 AND index = 2", "bad_proof"),
        (f"UPDATE firsthand.checkpoints SET note = 'rubbish' WHERE size = {LAST}", "bad_checkpoint"),
        (f"DELETE FROM firsthand.checkpoints WHERE size = {LAST}", "bad_checkpoint"),
        (f"UPDATE firsthand.stamps SET {flipped('response')}", "bad_stamp"),
        ("UPDATE firsthand.stamps SET nonce = 'x'", "bad_stamp"),
        ("UPDATE firsthand.ledger SET first_enrolment_key = sha256('')", "wrong_keys"),
    ],
)
def test_other_changed_rows_are_tampering_too(world, statement, kind):
    assert kind in kinds(after(world, statement).problems)


def test_a_closed_run_that_the_log_has_lost_is_tampering(world):
    world.operator.store_log(world.operator.leaves()[:-1])
    assert kinds(check_ledger(world.auditor, world.store).problems) == {"not_logged"}


def test_the_command_exits_1_and_names_the_row(world, cli):
    environment = {
        **os.environ,
        "FIRSTHAND_HOME": str(world.served.home),
        "FIRSTHAND_SERVER": world.served.address,
    }
    after(world, f"UPDATE firsthand.events SET payload = 'other' WHERE {ROW} = 3")
    result = cli("verify", env=environment)
    assert result.returncode == 1
    assert f"run {world.target}, writer model, seq 3" in result.stdout
    result = cli("verify", "earlier", "--json", env=environment)
    assert (result.returncode, json.loads(result.stdout)["outcome"]) == (0, "verified")


def test_unstamped_time_is_stated_and_is_a_gap_only_if_strict(world):
    after(world, f"DELETE FROM firsthand.stamps WHERE size = {LAST}")
    lenient = check_ledger(world.host, world.store)
    assert (lenient.outcome, lenient.counts.unstamped_leaves) == (Outcome.VERIFIED, 1)
    assert check_ledger(world.host, world.store, strict=True).outcome is Outcome.INCOMPLETE


def test_a_ledger_that_nothing_outside_vouches_for_is_incomplete(world):
    alone = check_ledger(world.auditor, world.store)
    assert (alone.outcome, kinds(alone.gaps)) == (Outcome.INCOMPLETE, {"unvouched"})


def test_what_came_after_the_last_outside_copy_is_counted(served, play, tmp_path):
    store, outside = TrustStore(), Home(tmp_path, served.home / "credentials")
    with connect() as host, connect(home=outside) as auditor:
        play(host, "seen")
        seen = Monitor(store.find(claims_of(host)), tmp_path / "monitor").check(auditor.log).size
        play(host, "later")
        by_monitor, by_receipts = (check_ledger(ledger, store) for ledger in (auditor, host))
    assert (by_monitor.outcome, by_receipts.outcome) == (Outcome.VERIFIED, Outcome.VERIFIED)
    counts = by_monitor.counts
    assert (counts.vouched_leaves, counts.later_leaves, counts.later_runs) == (seen, counts.leaves - seen, 1)
    assert f"Later than that: {counts.later_leaves} leaves, and 1 of the runs" in counts.sentences[-1]
    assert (by_receipts.counts.later_leaves, by_receipts.counts.later_runs) == (0, 0)


def test_the_databases_own_word_is_no_trust(world):
    assert check_ledger(world.host, TrustStore(home=world.host.home)).outcome is Outcome.VERIFIED
    elsewhere = check_ledger(world.auditor, TrustStore(home=world.auditor.home))
    assert (elsewhere.outcome, elsewhere.problems) == (Outcome.INCOMPLETE, ())
    assert "no_trust" in kinds(elsewhere.gaps)


def test_what_was_loaded_stays_what_was_verified(world):
    loaded = load("target", ledger=world.host)
    after(world, f"UPDATE firsthand.events SET payload = 'other' WHERE {ROW} = 3")
    for _ in range(2):
        assert [event.payload for event in loaded.evidence.events(Standing.MODEL)][2] == b"step 3"


@pytest.mark.extended
def test_a_busy_ledger_raises_no_alarm(served, play, tmp_path):
    def work(ledger):
        with connected(served.owner) as connection:
            admin = Admin(connection, served.home)
            for role in [*KeyRole] * 2:
                admin.rotate_key(role)
                admin.rotate("model", lambda made: made.save_in(served.home / "credentials"))
                ledger.erase(play(ledger, "busy"), "to change it while it is read")

    with connect() as writing, connect() as reading, ThreadPoolExecutor() as pool:
        play(writing, "first")
        working = pool.submit(work, writing)
        while not working.done():
            assert check_ledger(reading, TrustStore()).problems == ()
            assert load("last", ledger=reading).verification.problems == ()
            assert export(reading, reading.resolve("last").id, tmp_path / "run.zip").problems == ()
        working.result()
        writing.open([Standing.HARNESS], name="still open")
        result = check_ledger(reading, TrustStore())
    assert (result.outcome, result.counts.erased_runs, result.counts.open_runs) == (Outcome.VERIFIED, 4, 1)


@pytest.mark.parametrize("check", ["ledger", "run", "bundle"])
def test_an_erasure_in_the_middle_of_a_reading_is_no_tampering(world, check, tmp_path, monkeypatch):
    def erased_once_fetched(run, fetch=world.auditor.evidence):
        evidence = fetch(run)
        if run == world.target and "auditor" not in evidence.chains:
            world.host.erase(run, "just then")
        return evidence

    monkeypatch.setattr(world.auditor, "evidence", erased_once_fetched)
    if check == "ledger":
        as_if_large = [(info, None) for info in world.auditor.runs()]  # a small run is read in one statement
        monkeypatch.setattr(world.auditor, "runs_with_evidence", lambda: as_if_large)
        result = check_ledger(world.auditor, world.store)
        assert (result.problems, result.counts.erased_runs) == ((), 1)
    elif check == "run":
        result = load("target", ledger=world.auditor).verification
        assert (result.problems, result.erasure.reason) == ((), "just then")
    else:
        result = export(world.auditor, world.target, tmp_path / "run.zip")
        assert (result.problems, result.erasure.reason) == ((), "just then")


def test_only_a_small_run_comes_with_the_listing_and_a_large_one_is_checked_all_the_same(world):
    large = {}
    for name, events, size in (("many", 300, 1), ("big", 3, 100_000)):
        run = world.host.open([Standing.HARNESS], name=name)
        for _ in range(events):
            run.chain(Standing.HARNESS).append("note", bytes(size))
        run.chain(Standing.HARNESS).end()
        assert run.close(60)
        large[name] = run.id
    listed = {info.id: evidence for info, evidence in world.auditor.runs_with_evidence()}
    assert [listed[run] for run in large.values()] == [None, None]
    one_by_one = world.auditor.evidence(world.target).chains
    assert listed[world.target].chains == {writer: list(chain) for writer, chain in one_by_one.items()}
    assert check_ledger(world.auditor, world.store).basis.events == 2 * 12 + 301 + 4
    changed = "UPDATE firsthand.events SET payload = 'other' WHERE run = %(run)s AND seq = 299"
    world.operator.sql(changed, {"run": bytes.fromhex(large["many"])})
    assert [problem.seq for problem in check_ledger(world.auditor, world.store).problems] == [299]
    for run in large.values():
        (world.host.home.receipts(world.host.origin) / f"{run}.receipt").unlink()
