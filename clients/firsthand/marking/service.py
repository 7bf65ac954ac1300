"""Runs markers for a harness in another process, so that the key never enters it.

Whatever a harness holds, its agent can print, and the witnesses would then put it in the ledger.
"""

import json
import os
import shutil
import socketserver
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from firsthand.marking import adapters
from firsthand.marking.adapters.remote import SOCKET_VARIABLE
from firsthand_proto.errors import FirsthandError
from firsthand_reconciler.watermark.key import MarkKey, Settings, declare
from firsthand_reconciler.watermark.marker import Marker

_HARNESSES = ("mini-swe-agent", "opendev", "openhands", "swe-agent")
_METHODS = ("rewrite", "carrier", "record", "record_call", "proposed", "seals", "close")
_LONGEST_REQUEST = 256 << 20
_LONGEST_TEMPORARY_FOLDER = 60  # a socket's whole path has to fit in about 104 bytes


@dataclass(frozen=True)
class Marking:
    key_path: Path
    key: MarkKey
    settings: Settings

    @property
    def declaration(self) -> str:
        return declare(self.key, self.settings)

    def check(self, harness: str | None, record: Path | None, patterns: Iterable[str] = ("*",)) -> None:
        """`patterns` name the files under `record` that are copied into the ledger."""
        if harness and harness not in _HARNESSES:
            raise FirsthandError(
                f"{harness} cannot be watermarked. There are adapters for {', '.join(_HARNESSES)}."
            )
        if record and self.key_path.is_relative_to(record.resolve()):
            inside = self.key_path.relative_to(record.resolve()).as_posix()
            if any(fnmatch(inside, pattern.replace("**/", "*")) for pattern in patterns):
                raise FirsthandError(
                    f"the key would be copied into the ledger with the record. Move it out of {record}."
                )

    @contextmanager
    def serving(self) -> Iterator["Service"]:
        parent = None if len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TEMPORARY_FOLDER else "/tmp"
        with (
            tempfile.TemporaryDirectory(prefix="firsthand-mark-", dir=parent) as folder,
            Service(self, Path(folder)) as service,
        ):
            threading.Thread(target=service.serve_forever, args=(0.05,), daemon=True).start()
            try:
                yield service
            finally:
                service.shutdown()


class Service(socketserver.ThreadingUnixStreamServer):
    """One connection is one trajectory. `folder` holds the socket and a copy of the adapters."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, marking: Marking, folder: Path) -> None:
        self.marking, self.folder, self.used = marking, folder, False
        self.socket_path = folder / "socket"
        source = Path(adapters.__file__).parent
        shutil.copytree(source, folder / "firsthand_adapters", ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(source.with_name("startup.py"), folder / "sitecustomize.py")
        super().__init__(str(self.socket_path), _Trajectory)

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        path = os.pathsep.join(filter(None, (str(self.folder), inherited.get("PYTHONPATH"))))
        return {**inherited, "PYTHONPATH": path, SOCKET_VARIABLE: str(self.socket_path)}

    def warnings(self) -> list[str]:
        if self.used:
            return []
        return [
            f"nothing was watermarked. The command must start one of {', '.join(_HARNESSES)} here, "
            "in a Python that heeds PYTHONPATH (no -E or -I)."
        ]


class _Trajectory(socketserver.StreamRequestHandler):
    server: Service

    def handle(self) -> None:
        key, settings = self.server.marking.key, self.server.marking.settings
        marker = Marker(key, settings.owner, bits=settings.bits, layers=settings.layers)
        try:
            while line := self.rfile.readline(_LONGEST_REQUEST):
                self.wfile.write(json.dumps(self._answer(marker, line)).encode() + b"\n")
        except ConnectionError:
            return  # The harness has gone.

    def _answer(self, marker: Marker, line: bytes) -> dict[str, object]:
        try:
            method, *arguments = json.loads(line)
            if method not in _METHODS:
                return {"error": "no such method"}
            result = getattr(marker, method)(*arguments)
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            return {"error": f"malformed request ({type(error).__name__})"}
        self.server.used = True
        return {"result": result}
