"""Waits for the ledger to finish an erasure, but never for ever."""

import time
from collections.abc import Callable

from firsthand_proto.errors import RefusedError, UnreachableError
from firsthand_proto.v1.ledger_pb2 import FinishErasureResponse

_PAUSE_SECONDS = 1
_TRIES_AT_AN_OBSTACLE = 3
_SECONDS_AT_WORK = 600


def wait_until_gone(ask: Callable[[], FinishErasureResponse]) -> str | None:
    """Returns None once the ledger says that the text is gone, and otherwise what is in the way."""
    deadline, obstacles = time.monotonic() + _SECONDS_AT_WORK, 0
    while time.monotonic() < deadline:
        try:
            answer = ask()
        except (RefusedError, UnreachableError) as error:
            return str(error).rstrip(".")
        if answer.finished:
            return None
        obstacles += bool(answer.obstacle)
        if obstacles == _TRIES_AT_AN_OBSTACLE:
            return answer.obstacle
        time.sleep(_PAUSE_SECONDS)
    return f"the ledger is still at work on it after {_SECONDS_AT_WORK // 60} minutes"
