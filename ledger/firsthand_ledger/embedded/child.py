"""The embedded server's process. It prints one JSON line, null once it serves, and runs until its input ends."""

import gc
import importlib
import json
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

from firsthand_ledger.embedded.cluster import EmbeddedCluster
from firsthand_proto.errors import FirsthandError

_SERVER = "firsthand_ledger.embedded.serving"


def _report(problem: str | None) -> None:
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), json.dumps(problem).encode() + b"\n")


def _main(state: Path, socket: Path) -> None:
    gc.disable()  # importing makes many objects and no garbage
    cluster = EmbeddedCluster(state)
    # Every command waits for this process, so the server is imported while PostgreSQL starts.
    importing = threading.Thread(target=importlib.import_module, args=[_SERVER])
    importing.start()
    if not cluster.is_set_up:
        importing.join()  # setting up needs the same modules
    try:
        with cluster.held():
            importing.join()
            from firsthand_ledger.embedded.serving import serve

            gc.freeze()
            gc.enable()
            serve(cluster, state, socket, on_ready=lambda: _report(None))
    except (FirsthandError, OSError) as error:
        _report(str(error))
    finally:
        socket.unlink(missing_ok=True)


if __name__ == "__main__":
    _main(*map(Path, sys.argv[1:]))
    os._exit(0)  # the parent is waiting, and the interpreter's own tidying is slow
