"""Tells a connection that the agent's work needs from one that a harness makes by itself, as for updates."""

import os
import re
import threading
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from firsthand.run.witness.output import procfs
from firsthand_reconciler.harnesses.naming import harness_running

_ITSELF = 0  # in place of a child's process id
_MOST_REPLIES = 32
_LONGEST_REPLY = 1 << 20
_ANY_REQUEST = b'{"messages": [], "contents": [], "input": [], "anthropic_version": ""}'
_SHELL = re.compile(r"(ba|da|z|k|a|mk|fi)?sh|busybox")
_INTERPRETER = re.compile(r"node|python[\d.]*|perl|ruby")


class _Reply(NamedTuple):
    path: str
    headers: Mapping[str, str]
    body: bytearray


class Askers:
    """It hears the model's latest replies, and reads them only when a connection has been refused."""

    def __init__(self, *, is_known_harness: bool) -> None:
        self._is_known_harness = is_known_harness
        self._replies: OrderedDict[object, _Reply] = OrderedDict()
        self._lock = threading.Lock()

    def hear(self, reply: object, path: str, headers: Mapping[str, str], piece: bytes) -> None:
        """Called by the proxy with each piece of a reply. `reply` tells one reply from another."""
        with self._lock:
            body = self._replies.setdefault(reply, _Reply(path, headers, bytearray())).body
            body += piece[: _LONGEST_REPLY - len(body)]
            if len(self._replies) > _MOST_REPLIES:
                self._replies.popitem(last=False)

    def is_a_harness(self, pid: int | None, host: str) -> bool:
        """Whether a harness, or a helper that it started unasked, wants that host. `pid` is None if unknown."""
        if pid is None:
            return self._is_known_harness and not self._was_named(host)
        try:
            child = _child_of_a_harness(pid)
            if child is None:
                return False
            if child == _ITSELF:  # a tool such as WebFetch runs in the harness's own process
                return not self._was_named(host)
            return not self._is_a_command(child)
        except OSError:  # it has ended meanwhile
            return self.is_a_harness(None, host)

    def _is_a_command(self, pid: int) -> bool:
        """A harness gives commands to a shell, but a shell may have become the last program of its command."""
        if _SHELL.fullmatch(os.path.basename(procfs.executable(pid))):
            return True
        words = [os.path.basename(word.rstrip("/")) for word in " ".join(procfs.arguments(pid)).split()]
        if words[1:] and _INTERPRETER.fullmatch(words[0]):
            del words[0]
        return any(_spells(call, words) for call in self._calls())

    def _was_named(self, host: str) -> bool:
        return any(host in call.lower() for call in self._calls())

    def _calls(self) -> list[str]:
        """Each reply's tool calls, or else its text, which is where some harnesses find commands."""
        from firsthand_reconciler.wire import parse_exchange  # slow to load, and the harness would wait

        with self._lock:
            replies = [(path, headers, bytes(body)) for path, headers, body in self._replies.values()]
        calls = []
        for path, headers, body in replies:
            exchange = parse_exchange(path, _ANY_REQUEST, body, response_headers=headers, ended="")
            items = [item for choice in exchange.choices for item in choice.items]
            inputs = [item.text for item in items if item.kind == "tool_input"]
            calls += inputs or [item.text for item in items if item.kind == "model_text"]
        return calls


def _child_of_a_harness(pid: int) -> int | None:
    """The process through which the nearest harness led to `pid`. None if no harness did."""
    child = _ITSELF
    for process in (pid, *procfs.ancestors(pid)):
        if process == os.getpid():
            break
        if harness_running(procfs.arguments(process), procfs.executable(process)):
            return child
        child = process
    return None


def _spells(call: str, words: Sequence[str]) -> bool:
    """By the program and its first argument, unless a variable may stand for that."""
    return all(word in call for word in words[: 1 if "$" in call else 2])
