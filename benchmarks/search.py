"""How the time of a search for a rare command grows with the ledger, under a team's auditor.

python -m benchmarks.search [SMALL LARGE]

One generated run holds the command, and is indexed as any run is. The others are rows put straight into the
database, half of them another team's, each with a generated entry that the product's own code gives its tokens.
"""

import random
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from firsthand.auditing.index.packing import pack
from firsthand.auditing.listing import Listing
from firsthand.home import Home
from firsthand.sdk.ledger import Ledger
from firsthand_ledger.cluster import Cluster
from firsthand_proto.events import Standing
from firsthand_reconciler.index.entry import Command, Entry, Summary
from firsthand_reconciler.index.query import Query
from firsthand_reconciler.index.tokens import text_tokens
from support import audited
from support.ledgers import Served

RARE = ("terraform destroy -target=module.db", "git push --force origin main", "pytest tests/test_4711_x.py")
COMMON = (
    *(
        "pytest tests/test_{n}.py -q",
        "git commit -m 'Fix {n}'",
        "git push origin fix-{n}",
        "cat src/part_{n}.py",
    ),
    *("terraform plan -out={n}.plan", "npm install --force", "git diff main", "grep -rn destroy module_{n}"),
)
COMMANDS_A_RUN, SEARCHES = 20, 31
BACKENDS = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
COPIES = """
    WITH copies AS (
        INSERT INTO firsthand.runs (id, manifest, name, harness, labels, opened_us, closing, closing_digest, team)
        SELECT sha256(int8send(n)), manifest, name, harness, labels, opened_us, closing, closing_digest,
            CASE n %% 2 WHEN 0 THEN 'red' ELSE 'blue' END
        FROM firsthand.runs, generate_series(%s::bigint, %s) n WHERE id = %s RETURNING id
    ) INSERT INTO firsthand.index_states SELECT id FROM copies RETURNING run"""


def generated_entry(chance):
    texts = [chance.choice(COMMON).format(n=chance.randrange(10_000)) for _ in range(COMMANDS_A_RUN)]
    entry = Entry(Summary(prompt="Fix it."), tuple(Command(0, "process", text) for text in texts))
    return replace(entry, tokens=frozenset(text_tokens("command", texts)))


@contextmanager
def team_among(cluster, folder, size):
    """A ledger of that many runs, as a team's auditor reaches it."""
    served, home, chance = Served(cluster, folder / "all").start(), Home(folder / "red"), random.Random(1)
    try:
        for standing in (*audited.WRITERS, Standing.AUDITOR):
            served.enrol(f"red-{standing}", standing, team="red").save_in(home.credentials)
        with Ledger(served.address, home) as team, Ledger(served.address, Home(served.home)) as everyone:
            steps = [*(("Next.", text, "ok") for text in RARE), ("Done.", None, None)]
            rare = audited.stored_run(team, "rare", steps)
            for (run,) in served.sql(COPIES, [2, size, bytes.fromhex(rare)]):
                everyone.index.store(pack(run.hex(), generated_entry(chance)))
            served.sql("ANALYZE")
            yield served, team
    finally:
        served.stop()


def cpu_seconds(processes):
    threads = (file for pid in processes for file in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(file.read_text().split()[0]) for file in threads) / 1e9


def search_seconds(served, ledger, text):
    """The time of all that the command does once it has connected, and the CPU of client, server and database."""
    backends = served.sql(BACKENDS)
    processes = [served.process.pid, *(pid for (pid,) in backends)]
    cpu, started = cpu_seconds(processes) + time.process_time(), time.perf_counter()
    rows = Listing(ledger, {}, lambda done, total: None).rows(Query(text), None, None, False, None)
    assert [row["name"] for row in rows] == ["rare"]
    return time.perf_counter() - started, time.process_time() + cpu_seconds(processes) - cpu


def main():
    sizes = [int(size) for size in sys.argv[1:]] or [1000, 10_000]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        cluster = Cluster(Path(folder))
        cluster.start()
        stack.callback(cluster.stop)
        ledgers = [stack.enter_context(team_among(cluster, Path(folder, str(size)), size)) for size in sizes]
        for text in RARE:
            in_turn = [[search_seconds(*ledger, text) for ledger in ledgers] for _ in range(SEARCHES)]
            for place, name in enumerate(("time", "CPU")):
                small, large = (statistics.median(turn[size][place] for turn in in_turn) for size in (0, 1))
                print(
                    f"{text:36} {name:4} {sizes[0]:,} runs: {small * 1000:5.1f} ms  "
                    f"{sizes[1]:,} runs: {large * 1000:5.1f} ms  ratio {large / small:.2f}"
                )


if __name__ == "__main__":
    main()
