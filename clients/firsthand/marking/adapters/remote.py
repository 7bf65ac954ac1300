"""The marker's other end."""

import json
import os
import socket
import threading
import weakref
from collections.abc import Mapping
from typing import Any

SOCKET_VARIABLE = "FIRSTHAND_MARKER"


class RemoteMarker:
    """A `Marker` for one trajectory, which lives in the `firsthand` process that started this one."""

    def __init__(self, address: str | None = None) -> None:
        address = address or os.environ.get(SOCKET_VARIABLE)
        if not address:
            raise RuntimeError("There is no marker. Start this program with `firsthand run --mark-key`.")
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(address)
            self._stream = connection.makefile("rwb")
        self._asking, self._unanswered = threading.Lock(), 0
        weakref.finalize(self, self._stream.close).atexit = False  # The last seal may be made at exit.

    def rewrite(self, command: str) -> str:
        return str(self._ask("rewrite", command))

    def carrier(self, tool: str, arguments: Mapping[str, object]) -> str | None:
        return str(self._ask("carrier", tool, dict(arguments)) or "") or None

    def record(self, command: str) -> None:
        self._ask("record", command)

    def record_call(self, tool: str, arguments: str | Mapping[str, object]) -> None:
        self._ask("record_call", tool, arguments if isinstance(arguments, str) else dict(arguments))

    def proposed(self, command: str) -> str:
        return str(self._ask("proposed", command))

    def seals(self) -> list[str]:
        return list(self._ask("seals"))

    def close(self) -> list[str]:
        return list(self._ask("close"))

    def _ask(self, *request: object) -> Any:
        with self._asking:
            self._stream.write(json.dumps(request).encode() + b"\n")
            self._stream.flush()
            # A signal may have cut an earlier request short of its answer.
            self._unanswered += 1
            while self._unanswered:
                answer = json.loads(self._stream.readline() or '{"error": "it has stopped"}')
                self._unanswered -= 1
        if "error" in answer:
            raise RuntimeError(f"Firsthand's marker did not answer: {answer['error']}")
        return answer["result"]
