"""How blame's time grows with the unrelated runs in the ledger, and how often it is right.

python -m benchmarks.blame speed [SMALL LARGE]
python -m benchmarks.blame accuracy SEED...

A traced agent writes half of a file of 2,000 lines. Each unrelated run is a copy of a second traced run in the
same repository, with another file's name in its events. All are signed, stored and indexed as any run is.
"""

import os
import resource
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from firsthand.auditing.auditor import Auditor
from firsthand.auditing.index import Index
from firsthand.git.blaming import Blamer
from firsthand.git.repository import Repository
from firsthand.git.runs import Runs
from firsthand.home import Home
from firsthand.sdk.ledger import Ledger
from firsthand_ledger.cluster import Cluster
from firsthand_proto.events import END, Standing
from support.blamed import COMMIT, Project
from support.histories import WAYS, History
from support.ledgers import Served, run_firsthand

ROUNDS = 9
STANDINGS = (Standing.MODEL, Standing.HARNESS, Standing.ENVIRONMENT)


def store(ledger, witnessed, number):
    run = ledger.open(STANDINGS, name=f"run-{number}")
    for standing in STANDINGS:
        for event in witnessed.report.evidence.events(standing):
            payload = event.payload.replace(b"other_0000", b"other_%04d" % number)
            chain = run.chain(standing)
            chain.end(payload) if event.kind == END else chain.append(event.kind, payload)
    run.close()


@contextmanager
def ledger_with(cluster, folder, project, unrelated):
    served = Served(cluster, folder).start()
    try:
        with Ledger(served.address, Home(served.home)) as ledger:
            store(ledger, project.runs["wanted"], 0)
            for number in range(1, unrelated + 1):
                store(ledger, project.runs["other"], number)
            started = time.process_time()
            assert Index(ledger).update().count == 0
            print(f"indexing {unrelated + 1:,} runs, once: {time.process_time() - started:.1f} s of CPU")
            yield ledger
    finally:
        served.stop()


def timed(work):
    """Seconds on the clock, and of this process's and its children's CPU. The server's CPU is only in the first."""

    def now():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), time.process_time() + children.ru_utime + children.ru_stime

    before = now()
    assert work() == 1000
    return [later - earlier for earlier, later in zip(before, now(), strict=True)]


def as_command(ledger, folder):
    environment = os.environ | {"FIRSTHAND_HOME": str(ledger.home.root), "FIRSTHAND_SERVER": ledger.server}
    return run_firsthand("blame", "big.py", "--json", cwd=folder, env=environment).stdout.count('"run-0"')


def net_of_start_up(ledger, folder):
    return sum(bool(line.run) for line in Blamer(Runs(Auditor(ledger)), Repository(folder)).lines("big.py"))


def speed(small=10, large=1000):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        project = Project(Path(folder, "project"), "seq -f 'mine_%g = 0' 1000 > big.py")
        project.agent("wanted", "seq -f 'value_%g = 1' 1000 >> big.py")
        project.agent("other", "seq -f 'other_0000_%g = 1' 20 > other_0000.py")
        cluster = Cluster(Path(folder))
        cluster.start()
        stack.callback(cluster.stop)
        ledgers = [
            stack.enter_context(ledger_with(cluster, Path(folder, str(n)), project, n))
            for n in (small, large)
        ]
        project.person(COMMIT)  # only now, since a commit cannot hold the lines of a later run
        for way in (as_command, net_of_start_up):
            rounds = [[timed(partial(way, each, project.folder)) for each in ledgers] for _ in range(ROUNDS)]
            for index, clock in enumerate(("clock", "CPU")):
                few, many = (statistics.median(each[at][index] for each in rounds) for at in (0, 1))
                print(
                    f"{way.__name__}, {clock}: {few:.2f} s, {many:.2f} s with {large:,}; ratio {many / few:.2f}"
                )


def accuracy(*seeds):
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:
            counts, wrong = History(Path(folder, "project"), seed).play(len(WAYS)).score()
        given_away = sum(owner is None for *_, owner, _ in wrong)
        print(
            f"seed {seed}: {given_away} of {counts['person']:,} lines of the person's have a run; "
            f"{len(wrong) - given_away} of {counts['agents']:,} lines of agents' lack theirs"
        )


if __name__ == "__main__":
    {"speed": speed, "accuracy": accuracy}[sys.argv[1]](*map(int, sys.argv[2:]))
