"""python -m benchmarks.faults [--database single|standby|patroni] [--faults N] [--seed N]"""

import argparse
import json
import math
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from functools import partial
from pathlib import Path

from benchmarks.faults import databases, kinds, outcome
from benchmarks.faults.machine import isolated
from benchmarks.faults.site import Site

_ON_SEVERAL = (kinds.fail_over, kinds.kill_server)
# The set-up, its faults, and how many by default. An asynchronous standby is the control: it must fail.
SET_UPS = {
    "single": (databases.Single, kinds.ON_ONE_DATABASE, 500),
    "standby": (databases.Standby, _ON_SEVERAL, 20),
    "patroni": (databases.Patroni, _ON_SEVERAL, 6),
    "asynchronous": (partial(databases.Standby, synchronous=False), (kinds.fail_over,), 1),
}
_MUST_BE_ZERO = ("lost", "doubled", "forked", "closings_lost", "verify_exit", "monitor_exit")


def schedule(faults, count, rng):
    """In a seeded order. Every fifth is a power cut, and the other kinds come equally often."""
    others = [fault for fault in faults if fault is not kinds.cut_power] or faults
    turns = (fault for _ in range(count) for fault in rng.sample(others, len(others)))
    cuts = range(4, count, 5) if kinds.cut_power in faults else ()
    return [kinds.cut_power if place in cuts else next(turns) for place in range(count)]


def run(options):
    make_database, faults, count = SET_UPS[options.database]
    faults = [fault for fault in faults if not options.only or fault.__name__ in options.only]
    rng, injected, slowest, stopped = random.Random(options.seed), Counter(), Counter(), None
    site = Site(options.inside, make_database, ["--without-fsync"] if options.without_fsync else [])
    deadline = time.monotonic() + 60 * options.minutes
    try:
        site.wait_until_recovered()
        for fault in schedule(faults, options.faults or count, rng):
            if time.monotonic() > deadline:
                break
            time.sleep(rng.uniform(0, 0.2))
            print(f"{injected.total() + 1:4} {fault.__name__}", file=sys.stderr)
            injected[fault.__name__] += 1
            fault(site, rng)
            undone = time.monotonic()
            site.wait_until_recovered()
            slowest[fault.__name__] = max(slowest[fault.__name__], round(time.monotonic() - undone, 1))
    except AssertionError as error:
        traceback.print_exc()
        stopped = str(error)
    try:
        outcome.settle(site)
    except AssertionError as error:  # the damage is counted all the same
        traceback.print_exc()
        stopped = stopped or f"the ledger did not settle: {error}"
    result = {"faults": dict(injected), "slowest_recovery_seconds": dict(slowest), "stopped_early": stopped}
    result["only_spooled_at_power_cuts"] = site.only_spooled_at_power_cuts
    result |= outcome.count_damage(site) | outcome.check_evidence(site)
    print(json.dumps(result, indent=2))
    return int(bool(stopped) or any(result[name] for name in _MUST_BE_ZERO))


def run_and_leave(options):
    """Leaves at once, even on an error: the namespace, and every process in it, ends only when this does."""
    code = 2
    try:
        code = run(options)
    except Exception:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(code)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults")
    parser.add_argument("--database", choices=SET_UPS, default="single")
    parser.add_argument("--faults", type=int, help="how many to inject")
    parser.add_argument("--only", nargs="+", metavar="KIND", help="only these kinds")
    parser.add_argument(
        "--seed", type=int, default=1, help="fixes the faults and their order, not their timing"
    )
    parser.add_argument("--minutes", type=float, default=math.inf, help="inject no more after this long")
    parser.add_argument(
        "--without-fsync", action="store_true", help="a control that must fail: the spool skips its fsync"
    )
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        if os.getppid() != 1:
            parser.error("--inside is for the suite's own namespace")
        run_and_leave(options)
    folder = tempfile.mkdtemp(prefix="firsthand-faults-")
    code = subprocess.call(
        isolated([sys.executable, "-m", "benchmarks.faults", *sys.argv[1:], "--inside", folder])
    )
    if code:
        print(f"The logs are in {folder}", file=sys.stderr)
    else:
        shutil.rmtree(folder)
    return code


if __name__ == "__main__":
    sys.exit(main())
