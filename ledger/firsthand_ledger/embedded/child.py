"""The embedded server's process. It prints one JSON line, null once it serves, and runs until its input ends."""

import asyncio
import importlib
import json
import logging
import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

from firsthand_ledger.embedded.cluster import EmbeddedCluster
from firsthand_proto.errors import FirsthandError

_WATCH_SECONDS = 1


async def _serve(cluster: EmbeddedCluster, state: Path, socket: Path) -> None:
    from firsthand_ledger.server.serving import Settings, serving

    loop, dismissed = asyncio.get_running_loop(), asyncio.Event()

    def dismiss() -> None:
        loop.remove_reader(sys.stdin)
        dismissed.set()

    loop.add_reader(sys.stdin, dismiss)
    loop.add_signal_handler(signal.SIGTERM, dismiss)
    authorities = os.environ["FIRSTHAND_TSA"].split()
    async with serving(Settings(cluster.database, state, f"unix:{socket}", authorities)):
        _report(None)
        while not dismissed.is_set():
            try:
                await asyncio.wait_for(dismissed.wait(), _WATCH_SECONDS)
            except TimeoutError:
                with suppress(FirsthandError):
                    await asyncio.to_thread(cluster.restart_if_down)


def _report(problem: str | None) -> None:
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), json.dumps(problem).encode() + b"\n")


def _main(state: Path, socket: Path) -> None:
    logging.basicConfig(level=logging.ERROR)
    cluster = EmbeddedCluster(state)
    # Every command waits for this process, so the server is imported while PostgreSQL starts.
    importing = threading.Thread(target=importlib.import_module, args=["firsthand_ledger.server.serving"])
    importing.start()
    try:
        with cluster.held():
            importing.join()
            asyncio.run(_serve(cluster, state, socket))
    except (FirsthandError, OSError) as error:
        _report(str(error))
    finally:
        socket.unlink(missing_ok=True)


if __name__ == "__main__":
    _main(*map(Path, sys.argv[1:]))
    os._exit(0)  # the parent is waiting, and the interpreter's own tidying is slow
