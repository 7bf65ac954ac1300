"""Tells this run's sessions from the user's others by what went through the proxy."""

import json
from collections import deque
from collections.abc import Mapping
from itertools import dropwhile
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from firsthand_reconciler.wire import Exchange, Item

_SHORTEST_NAME = 8
_OPENING_EXCHANGES = 8  # a harness may make a few side calls before its first real request
_SHORTEST_WRAPPED_PROMPT = 20

_Unread = tuple[str, bytes, bytes, Mapping[str, str], Mapping[str, str]]


class _Mark(NamedTuple):
    prompt: bytes
    reply: bytes
    is_weak: bool  # words beside a call, which another session may share while the call's id differs


class Traffic:
    def __init__(self) -> None:
        self._names: set[str] = set()
        self._unread: deque[_Unread] = deque(maxlen=16)
        self._first: list[_Unread] = []
        self._opening: list[Exchange] = []
        self._marks: set[_Mark] = set()
        self.exchanges = 0

    def observe(
        self,
        path: str,
        headers: Mapping[str, str],
        request: bytes,
        response: bytes,
        response_headers: Mapping[str, str],
    ) -> None:
        """Called by the proxy. Bodies are parsed later, and only if a session is in doubt."""
        names = {value for name, value in headers.items() if "session" in name or "thread" in name}
        self._names = self._names | names  # replaced whole, because another thread reads it
        if response:
            self._unread.append(unread := (path, request, response, headers, response_headers))
            if len(self._first) < _OPENING_EXCHANGES:
                self._first.append(unread)
        self.exchanges += 1

    def names(self, session: str) -> bool:
        """Whether a request's header named the session. A body would not do: an agent can list the folder."""
        return len(session) >= _SHORTEST_NAME and any(session in name for name in self._names)

    def is_filed_in(self, content: bytes, *, or_weakly: bool) -> bool:
        """Whether JSON `content` holds both a prompt that this run sent and the reply that it got."""
        while self._unread:
            self._marks.update(_marks(_parsed(self._unread.popleft())))
        marks = (mark for mark in self._marks if or_weakly or not mark.is_weak)
        return any(mark.reply in content and mark.prompt in content for mark in marks)

    def opening_is_filed_in(self, content: bytes) -> bool:
        """Whether JSON `content` holds the first prompt that got a reply, and that reply."""
        marks = next(filter(None, map(_marks, self._opening_exchanges())), [])
        return any(mark.reply in content and mark.prompt in content for mark in marks)

    def resumes(self, prompt: str) -> bool:
        """Whether the first request with this prompt already came with a reply to it."""
        for exchange in self._opening_exchanges():
            if after := list(dropwhile(lambda item: not _is_prompt(item, prompt.strip()), exchange.sent)):
                return any(item.kind in ("model_text", "tool_input") for item in after)
        return False

    def inherited_calls(self) -> set[str]:
        """The ids of the calls that the first requests came with, and that the model did not make in this run."""
        exchanges = self._opening_exchanges()
        sent = {item.call_id for exchange in exchanges for item in exchange.sent if item.call_id}
        return sent - {item.call_id for exchange in exchanges for item in exchange.reply}

    def _opening_exchanges(self) -> "list[Exchange]":
        self._opening += map(_parsed, self._first[len(self._opening) :])
        return self._opening


def _parsed(unread: _Unread) -> "Exchange":
    from firsthand_reconciler.wire import parse_exchange  # slow to load, and the harness would wait

    path, request, response, headers, response_headers = unread
    return parse_exchange(path, request, response, headers=headers, response_headers=response_headers)


def _is_prompt(item: "Item", prompt: str) -> bool:
    is_wrapped = len(prompt) >= _SHORTEST_WRAPPED_PROMPT and prompt in item.text
    return item.kind == "user_text" and (is_wrapped or item.text.strip() == prompt)


def _marks(exchange: "Exchange") -> list[_Mark]:
    prompts = [item.text for item in exchange.sent if item.kind == "user_text" and item.text.strip()]
    # Gemini gives no call ids, but its harness makes some up and sends them with the results.
    ids = [item.call_id for item in (*exchange.reply, *exchange.sent[-1:]) if item.call_id]
    texts = [item.text for item in exchange.reply if item.kind == "model_text" and item.text.strip()]
    has_calls = any(item.kind == "tool_input" for item in exchange.reply)
    replies = [(call, False) for call in ids] + [(text, has_calls) for text in texts[:1]]
    return [
        _Mark(_as_filed(prompt, escaped), _as_filed(reply, escaped), is_weak)
        for prompt in prompts[-1:]
        for reply, is_weak in replies
        for escaped in (False, True)
    ]


def _as_filed(text: str, escaped: bool) -> bytes:
    """The longest line, which survives the trimming and wrapping that harnesses do."""
    line = max((line.strip() for line in text.split("\n")), key=len)
    return json.dumps(line, ensure_ascii=escaped)[1:-1].encode(errors="backslashreplace")
