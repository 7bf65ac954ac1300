"""What every adapter needs: ways to file a mark, and a way out that always seals."""

import json
import re
import signal
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

CARRIER_ARGUMENT = "preceded_by"


def new_call_id() -> str:
    return f"call_{uuid.uuid4().hex[:24]}"


def chat_call(call_id: str, tool: str, command: str) -> dict[str, Any]:
    function = {"name": tool, "arguments": json.dumps({"command": command})}
    return {"id": call_id, "type": "function", "function": function}


def with_arguments(arguments: str, changes: dict[str, str]) -> str:
    return json.dumps({**json.loads(arguments), **changes})


def with_fenced_command(text: str, proposed: str, command: str) -> str:
    """Prose around the fence may quote the command too, and stays as it is."""
    matches = list(re.finditer(re.escape(proposed) + r"(?=\s*(?:```|</))", text))
    return text[: matches[-1].start()] + command + text[matches[-1].end() :] if matches else text


class _Terminated(BaseException):
    """Passes through a harness's `except Exception`."""


@contextmanager
def sealing(close: Callable[[], None]) -> Iterator[None]:
    """Calls `close` however the block ends. A signal that would kill the harness does so afterwards."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    fatal = [
        n for n in (signal.SIGTERM, signal.SIGHUP) if on_main_thread and signal.getsignal(n) == signal.SIG_DFL
    ]
    received = []

    def stop(number: int, _: FrameType | None) -> None:
        received.append(number)
        if len(received) == 1:
            raise _Terminated

    for number in fatal:
        signal.signal(number, stop)
    try:
        yield
    finally:
        try:
            close()
        finally:
            for number in fatal:
                signal.signal(number, signal.SIG_DFL)
            if received:
                signal.raise_signal(received[0])
