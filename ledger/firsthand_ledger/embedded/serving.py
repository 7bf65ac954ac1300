"""Serves the embedded ledger until standard input ends or says anything, and keeps PostgreSQL up meanwhile."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from firsthand_ledger.embedded.cluster import EmbeddedCluster
from firsthand_ledger.server.serving import Settings, serving
from firsthand_ledger.storage.watching import keeping_the_log_short
from firsthand_proto.errors import FirsthandError
from firsthand_proto.text import split_addresses
from firsthand_proto.v1.conventions import AUTHORITY_INTERVAL_SECONDS

_WATCH_SECONDS = 1
_DAY_SECONDS = 86_400


def serve(cluster: EmbeddedCluster, state: Path, socket: Path, on_ready: Callable[[], None]) -> None:
    """The caller holds the cluster."""
    logging.basicConfig(level=logging.ERROR)
    authorities = split_addresses(os.environ["FIRSTHAND_TSA"])
    settings = Settings(
        cluster.database, state, f"unix:{socket}", authorities, authority_interval=_interval()
    )
    with keeping_the_log_short(cluster.database, state):
        asyncio.run(_serve(cluster, settings, on_ready))


def _interval() -> float:
    with suppress(ValueError):
        seconds = float(os.environ.get("FIRSTHAND_TSA_INTERVAL") or AUTHORITY_INTERVAL_SECONDS)
        if 0 <= seconds <= _DAY_SECONDS:
            return seconds
    raise FirsthandError(f"FIRSTHAND_TSA_INTERVAL must be a number of seconds from 0 to {_DAY_SECONDS}")


async def _serve(cluster: EmbeddedCluster, settings: Settings, on_ready: Callable[[], None]) -> None:
    loop, dismissed = asyncio.get_running_loop(), asyncio.Event()

    def dismiss() -> None:
        loop.remove_reader(sys.stdin)
        dismissed.set()

    loop.add_reader(sys.stdin, dismiss)
    loop.add_signal_handler(signal.SIGTERM, dismiss)
    async with serving(settings):
        on_ready()
        while not dismissed.is_set():
            try:
                await asyncio.wait_for(dismissed.wait(), _WATCH_SECONDS)
            except TimeoutError:
                with suppress(FirsthandError):
                    await asyncio.to_thread(cluster.restart_if_down)
