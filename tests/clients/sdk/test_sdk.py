import asyncio
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import firsthand
from firsthand.auditing.evidence import load
from firsthand.sdk.ledger import connect
from firsthand_proto.events import Standing
from support.chains import MemoryChain

AWKWARD = [
    rb'{"out":"a\u0000b"}',
    rb'{"out":"x\ud83d"}',
    rb'{"k\u0000":1}',
    rb'"\ud83d\ude00"',
    rb'"\\u0000"',
    b'{"bb":1,"a":{"z":1e2,"y":-0.0}}',
    b"raw \0 and \xed\xa0\xbd",
    b"",
]


def payloads(run):
    with firsthand.connect() as client:
        return [event.payload for event in client.read(run) if event.kind != "end"]


def python(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)


def test_importing_the_sdk_loads_neither_psycopg_nor_aiohttp(common):
    script = """if True:
        import sys
        from firsthand import *
        open_run().close()
        print([name for name in ("psycopg", "aiohttp") if name in sys.modules])"""
    assert python(script).stdout == "[]\n"


def test_awkward_payloads_come_back_unchanged_and_verify_until_one_is_edited(served, cli):
    with firsthand.open_run("awkward") as run:
        for payload in AWKWARD:
            run.emit("note", payload)
        run.emit("note", {"out": "a\0b\ud83d"})
        run.emit("note", "a\0b\ud83d")
    assert payloads("awkward") == [*AWKWARD, rb'{"out":"a\u0000b\ud83d"}', b"a\0b\xed\xa0\xbd"]
    assert cli("verify").returncode == 0
    served.sql("UPDATE firsthand.events SET payload = %s WHERE seq = 6", [AWKWARD[5].replace(b"1e2", b"1e3")])
    assert cli("verify").returncode == 1


def test_threads_and_runs_share_a_stream_and_keep_their_order(common):
    def write(number):
        with firsthand.open_run() as run:
            for index in range(300):
                run.emit("note", f"{number} {index} {'x' * 4000}")
        return run.id

    with firsthand.connect(), ThreadPoolExecutor(8) as pool:
        for number, run in enumerate(pool.map(write, range(8))):
            assert [payload.split()[:2] for payload in payloads(run)] == [
                [b"%d" % number, b"%d" % i] for i in range(300)
            ]
            assert not load(run).verification.problems


async def test_the_async_client(common):
    async with firsthand.open_async_run("async", labels={"a": "b"}) as run:
        await asyncio.gather(*(run.emit("note", index) for index in range(50)))
        await run.unit("tool_result", "ok", call_id="c1", exit_code=0)
        await run.flush()
        stored = payloads(run.id)
    assert stored == [
        *(b"%d" % i for i in range(50)),
        b'{"kind":"tool_result","text":"ok","call_id":"c1","exit_code":0}',
    ]


@pytest.mark.parametrize("way_out", ["pass", "raise KeyError", "raise SystemExit(3)"])
def test_a_run_that_is_left_open_is_flushed_and_closed_at_exit(common, way_out):
    result = python(
        f"import firsthand\nrun = firsthand.open_run()\nprint(run.id)\nrun.emit('note', 'last')\n{way_out}"
    )
    with connect() as ledger:
        assert ledger.resolve(result.stdout.strip()).closed
    assert payloads(result.stdout.strip()) == [b"last"]


def test_a_bad_event_is_refused_and_the_run_goes_on(common):
    with firsthand.open_run() as run:
        for kind, payload in [
            ("Bad Kind", ""),
            ("model.request", ""),
            ("record.file", ""),
            ("end", ""),
            ("x", object()),
        ]:
            with pytest.raises(firsthand.FormatError):
                run.emit(kind, payload)
        with pytest.raises(firsthand.FormatError, match="model_text"):
            run.unit("speech", "hello")
        run.emit("note", "fine")
    with pytest.raises(firsthand.FirsthandError, match="closed"):
        run.emit("note", "late")
    assert payloads(run.id) == [b"fine"]


def test_one_refused_run_does_not_harm_another_and_its_events_are_kept(served):
    with firsthand.open_run() as healthy:
        doomed = firsthand.open_run()
        served.close_by_hand(MemoryChain(doomed.id, "harness", served.credential("harness").key))
        doomed.emit("note", "too late")
        healthy.emit("note", "fine")
        with pytest.raises(firsthand.RefusedError, match="closed"):
            doomed.close()
    assert payloads(healthy.id) == [b"fine"]
    assert any(b"too late" in path.read_bytes() for path in served.home.glob("spool/*/refused/*"))


def test_following_yields_each_event_as_it_comes(common):
    with connect() as ledger:
        run = firsthand.open_run()
        followed = ledger.follow(run.id)
        for text in (b"one", b"two"):
            run.emit("note", text)
            assert next(followed).payload == text
        run.close()
        assert [event.kind for event in followed] == ["end"]


def test_runs_are_found_by_name_prefix_and_filters(common):
    name = f"it's 100% {os.urandom(4).hex()}"
    with connect() as ledger:
        first, second = (ledger.open([Standing.HARNESS], name=name, labels={name: label}) for label in "ab")
        first.close()
        assert [ledger.resolve(ref).id for ref in (name, "last", first.id[:12].upper())] == [
            second.id,
            second.id,
            first.id,
        ]
        assert [run.id for run in ledger.runs(name=name, limit=1)] == [second.id, first.id]
        assert [run.id for run in ledger.runs(labels={name: "a"})] == [first.id]
        assert [run.id for run in ledger.runs(name=name, closed=False)] == [second.id]
        assert [run.id for run in ledger.runs(name=name, opened_until_us=second.manifest.opened_us)] == [
            first.id
        ]
        ledger.open([Standing.HARNESS], name=first.id[:12])
        for reference, saying in ((first.id[:12], "more than one"), ("no such", "no run"), ("", "no run")):
            with pytest.raises(firsthand.FirsthandError, match=saying):
                ledger.resolve(reference)


def test_no_grpc_call_is_left_for_the_interpreters_exit(home):
    """One that is finalised then can wait for ever on a lock that a dead daemon thread holds."""
    program = """if True:
        import gc, firsthand, grpc
        gc.disable()
        with firsthand.open_run() as run:
            run.emit("note", "text")
        print(sum(isinstance(thing, grpc.Future) for thing in gc.get_objects()))
    """
    done = python(program)
    assert done.stdout == "0\n", done.stderr
