"""The ledger for `firsthand run`, which comes up while the harness starts. This imports nothing heavy."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from firsthand.home import Home
from firsthand.sdk.choosing import choose_server
from firsthand_ledger.embedded import EmbeddedServer

if TYPE_CHECKING:
    from firsthand.sdk.ledger import Ledger


@contextmanager
def starting() -> Iterator[Callable[[], "Ledger"]]:
    """Yields a function that returns the connection, whose `open` waits for no ledger that is not there yet.

    The embedded ledger starts at once, and is made if there is none.
    """
    home = Home.find()
    server = choose_server(None, home, create=True)
    with ExitStack() as resources:
        embedded = None if server else EmbeddedServer(home.embedded, wait=False)
        if embedded:
            resources.callback(embedded.stop)

        @functools.cache
        def connection() -> "Ledger":
            from firsthand.sdk.ahead import AheadLedger

            return resources.enter_context(AheadLedger(server, home, embedded))

        yield connection
