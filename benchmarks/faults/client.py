"""The load: writes runs through the SDK until SIGTERM, and journals each acknowledgement.

Any error but an outage or a full disk ends it, which fails the suite.
"""

import argparse
import asyncio
import errno
import json
import random
import signal
import sys
import time
from hashlib import shake_128

from firsthand.sdk import spool
from firsthand.sdk.ledger import connect
from firsthand.sdk.spool import SpoolFullError
from firsthand_proto.errors import UnreachableError
from firsthand_proto.events import Standing

KINDS = {Standing.HARNESS: "load", Standing.ENVIRONMENT: "env.load"}


def payload(run, writer, seq):
    """Follows from the event's place, so that a doubled or misplaced event shows."""
    return json.dumps({"text": shake_128(f"{run} {writer} {seq}".encode()).hexdigest(500)}).encode()


def persistently(action, *arguments):
    while True:
        try:
            return action(*arguments)
        except UnreachableError:
            pass
        except (SpoolFullError, OSError) as error:
            if isinstance(error, OSError) and error.errno != errno.ENOSPC:
                raise
            print("no room", file=sys.stderr)
        time.sleep(0.05)


def flush(chain, write_ahead):
    if write_ahead:
        asyncio.run(chain.aflush())
    else:
        chain.flush()


def write_run(ledger, journal, stopping, write_ahead):
    run = persistently(ledger.open, list(KINDS))
    for _ in range(random.randint(10, 100)):
        if stopping:
            break
        standing = random.choice(list(KINDS))
        chain = run.chain(standing)
        for _ in range(random.randint(1, 12)):
            persistently(chain.append, KINDS[standing], payload(run.id, standing.value, chain.seq + 1))
        persistently(flush, chain, write_ahead)
        print(json.dumps({"run": run.id, "writer": standing.value, "seq": chain.seq}), file=journal)
        time.sleep(0.05)
    for standing in KINDS:
        persistently(run.chain(standing).end)
    persistently(run.close, 1)
    print(json.dumps({"run": run.id, "closed": True}), file=journal)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("journal")
    parser.add_argument("--write-ahead", action="store_true", help="flush to the spool, as the proxy does")
    parser.add_argument("--without-fsync", action="store_true")
    options = parser.parse_args()
    if options.without_fsync:
        spool._flush_data = lambda descriptor: None
    stopping = []
    signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
    with open(options.journal, "a", buffering=1) as journal, connect() as ledger:
        while not stopping:
            write_run(ledger, journal, stopping, options.write_ahead)


if __name__ == "__main__":
    main()
