"""The commands that the model has asked for and that have not started yet. Only these are tapped."""

import re
import threading
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from firsthand_reconciler.description.harness import Description

_MOST_REPLIES = 64
_LONGEST_REPLY = 16 << 20
# A harness may leave out a change to the folder that it is in already.
_FIRST_CHANGE_OF_FOLDER = re.compile(r"""\Acd\s+(\S+|"[^"]*"|'[^']*')\s*&&\s*""")


@dataclass
class _Reply:
    path: str
    headers: Mapping[str, str]
    body: bytearray = field(default_factory=bytearray)
    read_bytes: int = 0
    commands: list[str] = field(default_factory=list)
    started: list[str] = field(default_factory=list)


class AskedCommands:
    """A harness may start a command while the reply is still coming, so replies are heard piece by piece."""

    def __init__(self, described: Description) -> None:
        self._described = described
        self._replies: OrderedDict[object, _Reply] = OrderedDict()
        self._lock = threading.Lock()

    def hear(self, reply: object, path: str, headers: Mapping[str, str], piece: bytes) -> None:
        """Called by the proxy, so it only keeps the piece. `reply` tells one reply from another."""
        with self._lock:
            heard = self._replies.setdefault(reply, _Reply(path, headers))
            heard.body += piece[: max(_LONGEST_REPLY - len(heard.body), 0)]
            if len(self._replies) > _MOST_REPLIES:
                self._replies.popitem(last=False)

    def take(self, argv: Sequence[str], executable: str) -> bool:
        """Whether a program that is starting runs one of them. Asking once allows for one run."""
        # The readers are slow to import, and the harness's start does not need them.
        from firsthand_reconciler.checks.outputs.carriers import HOLE, Starting

        starting = Starting(argv, executable, self._described)
        tries = 2 if self._described.shell.retries else 1
        with self._lock:
            replies = list(reversed(self._replies.values()))
        for reply in replies:
            for command in self._commands(reply):
                is_due = reply.started.count(command) < tries * reply.commands.count(command)
                is_due |= HOLE in command and reply is replies[0]  # a loop may fill it in many times
                if is_due and any(map(starting.runs, {command, _FIRST_CHANGE_OF_FOLDER.sub("", command)})):
                    reply.started.append(command)
                    return True
        return False

    def _commands(self, reply: _Reply) -> list[str]:
        from firsthand.run.witness.output.replies import commands_in_reply

        if len(reply.body) > reply.read_bytes:
            body = bytes(reply.body)
            reply.commands = commands_in_reply(reply.path, reply.headers, body, self._described)
            reply.read_bytes = len(body)
        return reply.commands
