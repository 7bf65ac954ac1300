"""The ledger for `firsthand run`, which comes up while the run is being prepared."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from firsthand.sdk.ledger import Ledger


@contextmanager
def starting() -> Iterator[Callable[[], "Ledger"]]:
    """Yields a function that returns the connection. The embedded ledger is made if there is none."""
    from firsthand.sdk.ledger import connect

    with ThreadPoolExecutor(1) as pool:
        connecting = pool.submit(connect, create=True)
        try:
            yield connecting.result
        finally:
            if connecting.exception() is None:
                connecting.result().close()
