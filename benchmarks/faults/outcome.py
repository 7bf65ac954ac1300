"""Holds the ledger against what its clients were told."""

import json
import math
from collections import Counter

from benchmarks.faults.client import payload
from benchmarks.faults.site import SERVER_PORTS
from firsthand.home import Home
from firsthand.sdk.ledger import connect
from firsthand_ledger.database import connected
from firsthand_proto.events import END
from support.tools import wait_for


def settle(site):
    """Stops the load, and lets a later command deliver what the clients left in their spools."""
    site.stop_clients()
    for home in site.client_disk.path.iterdir():
        connect(f"127.0.0.1:{SERVER_PORTS[0]}", Home(home)).close()
        for receipts in home.glob("receipts/*"):
            for receipt in receipts.glob("*.receipt"):
                kept = Home(site.folder / "home").folder(f"receipts/{receipts.name}")
                (kept / receipt.name).write_bytes(receipt.read_bytes())
    waiting = "SELECT (SELECT count(*) FROM firsthand.unstamped) + (SELECT count(*) FROM firsthand.pending)"
    left = math.inf
    while left:  # on a busy machine there is a backlog, which has to shrink
        wait_for(lambda left=left: (now := site.ask(waiting)) is not None and now < left, 120)
        left = min(left, site.wait(lambda: site.ask(f"SELECT ARRAY[({waiting})]"))[0])


def count_damage(site):
    """Read with SQL, so that it does not depend on the verifier."""
    acknowledged, closed = {}, set()
    for entry in (entry for number in range(len(site.clients)) for entry in site.journal(number)):
        if "seq" in entry:
            acknowledged[entry["run"], entry["writer"]] = entry["seq"]
        else:
            closed.add(entry["run"])
    counts, heads = Counter(acknowledged=sum(acknowledged.values()), lost=0, doubled=0, forked=0), {}
    with connected(site.url()) as connection:
        events = """SELECT encode(run, 'hex'), writer, seq, kind, payload, prev, hash
            FROM firsthand.events ORDER BY run, writer, seq"""
        for run, writer, seq, kind, stored, prev, digest in connection.cursor().stream(events):
            last_seq, last_hash = heads.get((run, writer), (0, bytes.fromhex(run)))
            counts["forked"] += (seq, prev) != (last_seq + 1, last_hash)
            counts["doubled"] += kind != END and stored != payload(run, writer, seq)
            heads[run, writer] = (seq, digest)
        found = connection.execute("SELECT encode(id, 'hex') FROM firsthand.runs WHERE closing IS NOT NULL")
        counts["closings_lost"] = len(closed - {run for (run,) in found})
    counts["lost"] = sum(max(0, seq - heads.get(chain, [0])[0]) for chain, seq in acknowledged.items())
    return dict(counts)


def check_evidence(site):
    """With the clients' receipts, and with the state of a monitor that watched throughout."""
    site.monitor.stop()
    verified = site.firsthand("verify", "--trust", site.folder / "trust.json", "--json")
    monitored = site.firsthand("monitor", *site.monitor_options)
    problems = [problem["kind"] for problem in json.loads(verified.stdout or "{}").get("problems", [])]
    alarms = [alarm["kind"] for alarm in json.loads(monitored.stdout or "{}").get("alarms", [])]
    (site.folder / "verify.log").write_text(verified.stdout + verified.stderr + monitored.stderr)
    return {
        "checkpoints": site.ask("SELECT count(*) FROM firsthand.checkpoints"),
        "verify_exit": verified.returncode,
        "monitor_exit": monitored.returncode,
        "findings": sorted({*problems, *alarms}),
    }
