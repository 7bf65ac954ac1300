"""Bundles from a real embedded ledger: the rate of verifying, peak memory, and growth with turns.

python -m benchmarks.bundles [speed] [memory] [growth]

All payloads are generated.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from hashlib import sha256
from pathlib import Path

from firsthand.auditing.evidence import export
from firsthand.auditing.evidence.loading import check_bundle
from firsthand.auditing.evidence.trust import TrustStore
from firsthand.sdk.ledger import connect
from firsthand_proto.events import Standing
from firsthand_proto.payloads import BodyWriter
from firsthand_proto.verify import Outcome
from support.tools import FIRSTHAND

MEGABYTE = 1_000_000


def write_run(ledger, write):
    run = ledger.open([Standing.MODEL, Standing.HARNESS])
    chains = run.chain(Standing.MODEL), run.chain(Standing.HARNESS)
    write(*chains)
    for chain in chains:
        chain.end()
    assert run.close(600)
    return run.id


def cpu_seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def speed(folder, options):
    payloads = [os.urandom(1024) for _ in range(options.events)]
    with connect(create=True) as ledger:
        run = write_run(ledger, lambda model, harness: [harness.append("note", each) for each in payloads])
        signatures = export(ledger, run, folder / "speed.zip").basis.signatures

    def raw():
        for payload in payloads:
            sha256(payload).digest()

    def verify():
        assert check_bundle(folder / "speed.zip", TrustStore()).verification.outcome is Outcome.VERIFIED

    rounds = [(cpu_seconds(raw), cpu_seconds(verify)) for _ in range(7)]
    hashing, verifying = (options.events / statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"speed: {options.events:,} events of 1 KB with {signatures:,} signatures, by CPU time")
    print(f"  raw SHA-256 {hashing:,.0f} events/s, verifying {verifying:,.0f} events/s")
    print(f"  ratio {statistics.median(raw / verify for raw, verify in rounds):.3f} (target: at least 0.2)")


def peak_megabytes(*arguments):
    """Of the largest single process among the command and the embedded server that it starts."""
    process = subprocess.Popen([FIRSTHAND, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, arguments
    return usage.ru_maxrss * 1024 / MEGABYTE


def memory(folder, options):
    def write(model, harness):
        """A third each in events of 4 KB, of 1 MB, and versions of a record that is rewritten whole."""
        third, record = options.megabytes // 3 + 1, BodyWriter(harness)
        for _ in range(third):
            for _ in range(250):
                model.append("model.note", os.urandom(4000))
            model.append("model.note", os.urandom(MEGABYTE))
            record.append("record.file", {"path": "record.json"}, os.urandom(MEGABYTE))

    # A child's peak starts from its parent's size at the fork, so the run is written by another process.
    if (writer := os.fork()) == 0:
        with connect() as ledger:
            write_run(ledger, write)
        os._exit(0)
    assert os.waitpid(writer, 0)[1] == 0
    bundle = folder / "large.zip"
    exporting = peak_megabytes("export", "last", "-o", bundle)
    print(f"memory: a bundle of {bundle.stat().st_size / MEGABYTE:,.0f} MB (target: under 200 MB)")
    print(f"  export {exporting:.0f} MB, verify {peak_megabytes('verify', bundle):.0f} MB")


def conversation(turns, resends_in_record):
    """Each request repeats the conversation, and the record is rewritten whole after each turn."""
    chooser = random.Random(1)
    words = [chooser.randbytes(chooser.randint(1, 5)).hex() for _ in range(3000)]

    def write(model, harness):
        wire, record, messages, steps = BodyWriter(model), BodyWriter(harness), [], []
        for turn in range(turns):
            result, reply = (" ".join(chooser.choices(words, k=count)) for count in (200, 60))
            messages.append({"role": "user", "content": result})
            wire.append("model.request", {"exchange": turn}, json.dumps({"messages": messages}).encode())
            wire.append("model.response", {"exchange": turn}, json.dumps({"content": reply}).encode())
            messages.append({"role": "assistant", "content": reply})
            steps.append(list(messages) if resends_in_record else messages[-2:])
            record.append("record.file", {"path": "record.json"}, json.dumps({"steps": steps}).encode())

    return write


def growth(folder, options):
    print("growth: ten times the turns (target: at most 12 times the bytes)")
    with connect(create=True) as ledger:
        for title, resends, few in (
            ("plain record", False, 50),
            ("record that repeats each request", True, 15),
        ):
            sizes = []
            for turns in (few, 10 * few):
                run = write_run(ledger, conversation(turns, resends))
                stored = sum(len(e.payload) for chain in ledger.evidence(run).chains.values() for e in chain)
                export(ledger, run, folder / "growth.zip")
                sizes.append((stored, (folder / "growth.zip").stat().st_size))
            for name, small, large in zip(("stored payloads", "exported"), *sizes, strict=True):
                print(
                    f"  {title}, {few} to {10 * few} turns, {name}: {small:,} to {large:,}, {large / small:.1f}x"
                )


def main():
    parts = {"memory": memory, "speed": speed, "growth": growth}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--events", type=int, default=200_000)
    parser.add_argument("--megabytes", type=int, default=1000)
    options = parser.parse_args()
    if unknown := set(options.parts) - parts.keys():
        parser.error(f"there is no part named {unknown.pop()}")
    os.environ.pop("FIRSTHAND_SERVER", None)
    os.environ.pop("FIRSTHAND_TRUST", None)
    for name, part in parts.items():
        if name in options.parts or not options.parts:
            with tempfile.TemporaryDirectory() as folder:
                os.environ["FIRSTHAND_HOME"] = f"{folder}/home"
                part(Path(folder), options)


if __name__ == "__main__":
    main()
