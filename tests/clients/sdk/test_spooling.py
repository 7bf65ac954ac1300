"""The SDK while the ledger is away."""

import io
import signal
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import firsthand
from firsthand.auditing.evidence import load
from firsthand.home import Home
from firsthand.sdk import chain, link, spool
from firsthand.sdk.ledger import connect
from firsthand_proto.events import Standing
from support.ledgers import append_request
from support.tools import wait_for


def spooled(served):
    return list(served.home.glob("spool/*/*.*"))


def stored(served):
    return [
        row[0] for row in served.sql("SELECT payload FROM firsthand.events WHERE kind = 'note' ORDER BY seq")
    ]


def flushes(run):
    try:
        run.flush()
    except firsthand.SpoolFullError:
        return False
    return True


def test_events_are_spooled_up_to_the_bound_and_catch_up(served, monkeypatch):
    monkeypatch.setenv("FIRSTHAND_SPOOL_BYTES", "20000")
    for module in (link, chain):
        monkeypatch.setattr(module, "MEMORY_BYTES", 10_000)
    with firsthand.open_run() as run:
        served.kill()
        run.emit("note", b"first")
        run.flush()
        assert len(spooled(served)) == 1
        accepted = [b"first"]
        with pytest.raises(firsthand.SpoolFullError, match="bound of 20000"):
            for index in range(100):
                run.emit("note", b"%1000d" % index)
                accepted.append(b"%1000d" % index)
        assert spooled(served)[0].stat().st_size <= 20_000
        with pytest.raises(firsthand.SpoolFullError):
            run.flush()
        served.start()
        wait_for(lambda: stored(served) == accepted)
        wait_for(lambda: flushes(run))  # the database has them a moment before the client is told
    assert spooled(served) == []
    assert not load(run.id).verification.problems


def test_a_later_command_delivers_what_a_killed_agent_had_flushed(served):
    script = """if True:
        import firsthand, os
        run = firsthand.open_run()
        print(flush=True)
        input()
        run.emit("note", "flushed")
        run.flush()
        os.kill(os.getpid(), 9)"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as agent:
        agent.stdout.readline()
        served.process.send_signal(signal.SIGSTOP)  # silent, not gone
        agent.communicate(b"\n")
    served.kill()
    served.start()
    assert (stored(served), len(spooled(served))) == ([], 1)
    connect().close()
    assert (stored(served), spooled(served)) == ([b"flushed"], [])


def test_a_run_that_ends_during_an_outage_is_closed_later(served):
    with connect() as ledger:
        run = ledger.open([Standing.HARNESS])
        served.kill()
        run.chain(Standing.HARNESS).append("note", b"x")
        run.chain(Standing.HARNESS).end()
        assert not run.close(patience=0.1)
    served.start()
    with connect() as ledger:
        assert ledger.resolve(run.id).closed
    assert (spooled(served), len(list(served.home.glob("receipts/*/*")))) == ([], 1)


def test_a_spool_is_delivered_around_a_run_that_was_closed_meanwhile(common):
    (closed,), (healthy,) = common.open_by_hand("harness"), common.open_by_hand("harness")
    common.close_by_hand(closed)
    left = spool.Spool(Home(common.home).spool(common.credential("harness").ledger), "harness")
    for memory in (healthy, closed, healthy, healthy):
        memory.append("note", b"x")
        left.write([append_request(memory.events[-1:]).SerializeToString()])
    left.leave()
    with connect() as ledger:
        assert (ledger.heads(healthy.run), ledger.heads(closed.run)) == ([healthy.head], [])
    assert len(list(common.home.glob("spool/*/refused/*"))) == 1


def left_in(folder, writer, *chains):
    left = spool.Spool(folder, writer)
    for memory in chains:
        memory.append("note", f"text of {memory.run}".encode())
        left.write([append_request(memory.events[-1:]).SerializeToString()])
    left.leave()


def test_an_erased_run_leaves_the_refused_spool_and_others_stay(served):
    (erased,), (other,) = served.open_by_hand("harness"), served.open_by_hand("harness")
    for memory in (erased, other):
        served.close_by_hand(memory)
    with connect() as ledger:
        ledger.erase(erased.run, "why")
        left_in(Home(served.home).spool(ledger.origin), "harness", erased, other)
    connect().close()
    (kept,) = (path.read_bytes() for path in served.home.glob("spool/*/refused/*"))
    assert [f"text of {memory.run}".encode() in kept for memory in (erased, other)] == [False, True]


def test_a_spool_that_cannot_be_delivered_holds_up_no_other(common, tmp_path, caplog):
    (stuck,), (healthy,) = common.open_by_hand("harness"), common.open_by_hand("harness")
    home = Home(tmp_path, common.home / "credentials")
    folder = home.spool(common.credential("harness").ledger)
    left_in(folder, "a-writer-long-gone", stuck)
    left_in(folder, "harness", healthy)
    with connect(home=home) as ledger:
        assert ledger.heads(healthy.run) == [healthy.head]
    assert "no credential for a-writer-long-gone" in caplog.text


def test_a_client_fails_over_to_the_server_that_answers(served, common):
    served.kill()
    with firsthand.open_run(server=f"{served.address},{common.address}") as run:
        run.emit("note", "x")
    assert not load(run.id).verification.problems


@given(st.lists(st.binary(min_size=1, max_size=40), min_size=1, max_size=5), st.data())
def test_a_spool_cut_anywhere_gives_back_the_whole_records_before_the_cut(tmp_path_factory, records, data):
    folder = tmp_path_factory.mktemp("spool")
    writer = spool.Spool(folder, "a.writer")
    ends = [offset + len(record) for offset, record in zip(writer.write(records), records, strict=True)]
    assert list(spool.orphans(folder)) == []
    writer.leave()
    ((name, whole),) = [(name, file.read()) for name, _, file in spool.orphans(folder)]
    cut = data.draw(st.integers(0, len(whole)))
    assert name == "a.writer"
    assert list(spool.records(io.BytesIO(whole[:cut]))) == records[: sum(end <= cut for end in ends)]


def test_a_reused_spool_keeps_nothing_of_what_was_delivered(tmp_path):
    writer = spool.Spool(tmp_path, "w")
    writer.is_write_ahead = True
    writer.write([b"a long secret" * 10, b"another secret"])
    writer.clear()
    writer.write([b"new"])
    writer.leave()
    left = next(tmp_path.iterdir()).read_bytes()
    assert (list(spool.records(io.BytesIO(left))), b"secret" in left) == ([b"new"], False)


def test_damage_inside_a_spool_is_an_error(tmp_path):
    writer = spool.Spool(tmp_path, "w")
    writer.write([b"one", b"two"])
    writer.leave()
    damaged = next(tmp_path.iterdir()).read_bytes().replace(b"one", b"0ne")
    with pytest.raises(firsthand.FormatError, match="damaged"):
        list(spool.records(io.BytesIO(damaged)))
