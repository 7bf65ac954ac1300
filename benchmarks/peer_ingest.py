"""Durable ingest beside Tracekit's, the nearest peer, with fsync on in both.

    python -m benchmarks.peer_ingest [--rounds N]

Tracekit gets its best case: rate limit lifted, its lightest event (the digest of 1 KB, where we store the
1 KB), and the better of one run and many at once. Everything runs on loopback alone.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from firsthand.bench import loads, measures, scratch
from support.tools import TOOLS, loopback_only, wait_for

PEER = TOOLS / "tracekit"
PEER_PACKAGE = "tracekit-ai[yaml]==1.4.2"
PEER_EVENTS, OUR_EVENTS = 3200, 50_000
TARGET = 3

PEER_LOAD = """if True:
    import hashlib, os, sys, time
    from concurrent.futures import ThreadPoolExecutor
    from tracekit.sdk.client import Client

    events, runs = map(int, sys.argv[1:])
    opened = [Client().run(agent="load") for _ in range(runs)]

    def write(run):
        for _ in range(events // runs):
            run.call("state_write", key="load", value_digest="sha256:" + hashlib.sha256(os.urandom(1024)).hexdigest())

    start = time.perf_counter()
    list(ThreadPoolExecutor(runs).map(write, opened))
    print(events / (time.perf_counter() - start))
    for run in opened:
        run.close()
"""


def install_peer():
    if not (PEER / "bin" / "tracekit").exists():
        subprocess.run([sys.executable, "-m", "venv", PEER], check=True)
        subprocess.run([PEER / "bin" / "python", "-m", "pip", "install", "-q", PEER_PACKAGE], check=True)


@contextmanager
def peer(folder):
    """Yields a function that loads it with so many runs at once, and returns the rate."""
    socket, settings = folder / "signer.sock", folder / "signer.yaml"
    settings.write_text(
        f"data_dir: {folder / 'data'}\nsocket: {socket}\ndurability: ack-on-fsync\n"
        "limits: {events_per_s: 10000000, burst: 10000000}\n"
    )
    environment = {"HOME": str(folder), "TRACEKIT_SIGNER": str(socket)}
    command = [PEER / "bin" / "tracekit", "signer", "serve", "--config", settings]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as signer:
        try:
            wait_for(socket.exists)
            load = [PEER / "bin" / "python", "-c", PEER_LOAD, str(PEER_EVENTS)]
            yield lambda runs: float(subprocess.check_output([*load, str(runs)], env=environment))
        finally:
            signer.terminate()


def measure(rounds):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FIRSTHAND_HOME"] = f"{folder}/home"
        with peer(Path(folder)) as peer_rate, scratch.scratch_ledger(None) as ours:
            contenders = {
                "Firsthand": lambda: loads.ingest_rate(ours.ledger, OUR_EVENTS),
                "Tracekit, 1 run": lambda: peer_rate(1),
                "Tracekit, 16 runs": lambda: peer_rate(16),
            }
            rates = measures.interleave(contenders, rounds, lambda done, total: None)
    for name, rate in rates.items():
        print(f"{name:20}{rate:10,.0f} events/s")
    print(
        f"ratio to its best: {rates.pop('Firsthand') / max(rates.values()):.1f} (target: at least {TARGET})"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.inside:
        measure(arguments.rounds)
    else:
        install_peer()
        sys.exit(
            subprocess.call(loopback_only([sys.executable, "-m", __spec__.name, *sys.argv[1:], "--inside"]))
        )
