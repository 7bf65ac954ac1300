"""How `firsthand allow` reaches a run: a socket for each, in a folder that every sandbox hides."""

import asyncio
import json
import os
import socket
import struct
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from firsthand.home import Home
from firsthand_ledger.files import own_folder, socket_folder
from firsthand_proto.errors import FirsthandError
from firsthand_proto.payloads import from_json, to_json

_ID_CHARACTERS = 12
_SECONDS_TO_ANSWER, _SECONDS_TO_OPEN = 2, 15
_CREDENTIALS = struct.Struct("3i")


def channel_folder(home: Home) -> Path:
    """Made on first use."""
    return own_folder(socket_folder(home.root / "live"))


@dataclass(frozen=True)
class LiveRun:
    """A run that is going on now."""

    socket: Path
    workspace: Path | None  # None if the run is too busy to say, or suspended

    @property
    def id(self) -> str:
        """Its first digits."""
        return self.socket.name

    def allow(self, host: str) -> None:
        """Returns once the opening is recorded and in force."""
        try:
            answer = _ask(self.socket, {"allow": host}, _SECONDS_TO_OPEN)
        except OSError as error:
            raise FirsthandError(
                f"run {self.id} did not answer. If it is suspended, resume it first."
            ) from error
        if "error" in answer:
            raise FirsthandError(str(answer["error"]))


def live_runs(home: Home) -> list[LiveRun]:
    """This user's, with this home."""
    found = []
    for path in sorted(socket_folder(home.root / "live").glob("*")):
        try:
            found.append(LiveRun(path, Path(_ask(path, {}, _SECONDS_TO_ANSWER)["workspace"])))
        except TimeoutError:
            found.append(LiveRun(path, None))
        except OSError:  # it was killed, or has just ended
            continue
    return found


def is_live(home: Home, run: str) -> bool:
    """Whether that run is going on now."""
    with socket.socket(socket.AF_UNIX) as client:
        return client.connect_ex(str(socket_folder(home.root / "live") / run[:_ID_CHARACTERS])) == 0


def choose_run(home: Home, wanted: str | None, cwd: Path) -> LiveRun:
    """The one that is named, the only one, or the only one that works here."""
    runs = [run for run in live_runs(home) if run.id.startswith((wanted or "")[:_ID_CHARACTERS])]
    if not runs:
        raise FirsthandError(
            f"no run {wanted + ' ' if wanted else ''}is going on. For the next one, use --allow-host HOST."
        )
    here = [run for run in runs if run.workspace is None or cwd.is_relative_to(run.workspace)]
    for candidates in (runs, here):
        if len(candidates) == 1:
            return candidates[0]
    named = ", ".join(f"{run.id} in {run.workspace or 'an unknown folder'}" for run in runs)
    raise FirsthandError(f"several runs are going on, so name one with --run ID: {named}")


@asynccontextmanager
async def listening(
    home: Home, run: str, workspace: Path, allow: Callable[[str], Awaitable[None]]
) -> AsyncIterator[None]:
    """Serves one run's end of the channel."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ValueError):
            reply = {"workspace": str(workspace)}
            try:
                request = from_json(await reader.readline())
                if _is_sandboxed(writer.get_extra_info("socket")):
                    raise FirsthandError("a host cannot be opened from inside a sandbox")
                if "allow" in request:
                    await allow(str(request["allow"]))
            except FirsthandError as error:
                reply["error"] = str(error)
            writer.write(to_json(reply) + b"\n")
            await writer.drain()

    path = channel_folder(home) / run[:_ID_CHARACTERS]
    server = await asyncio.start_unix_server(answer, path)
    try:
        yield
    finally:
        server.close()
        path.unlink(missing_ok=True)


def _ask(path: Path, request: dict[str, str], seconds: float) -> dict[str, Any]:
    with socket.socket(socket.AF_UNIX) as client, client.makefile("rb") as answers:
        client.settimeout(seconds)
        client.connect(str(path))
        client.sendall(to_json(request) + b"\n")
        if not (line := answers.readline()):
            raise ConnectionResetError
        answer: dict[str, Any] = json.loads(line)
        return answer


def _is_sandboxed(connection: socket.socket) -> bool:
    """A run with another FIRSTHAND_HOME does not hide this folder, but its processes have a namespace."""
    if not hasattr(socket, "SO_PEERCRED"):
        return False
    peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    pid = _CREDENTIALS.unpack(peer)[0]
    return pid == 0 or _namespace_depth(pid) > _namespace_depth(os.getpid())


def _namespace_depth(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_bytes().splitlines()
    return sum(len(line.split()) for line in lines if line.startswith(b"NSpid:"))
