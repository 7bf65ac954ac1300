"""Tells this run's sessions from the user's others by what went through the proxy."""

import json
from collections import deque
from collections.abc import Mapping

from firsthand_reconciler.wire import Exchange, parse_exchange

_SHORTEST_NAME = 8


class Traffic:
    def __init__(self) -> None:
        self._names: set[str] = set()
        self._unread: deque[tuple[str, bytes, bytes, Mapping[str, str], Mapping[str, str]]] = deque(maxlen=16)
        self._marks: set[tuple[bytes, bytes]] = set()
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
            self._unread.append((path, request, response, headers, response_headers))
        self.exchanges += 1

    def names(self, session: str) -> bool:
        """Whether a request's header named the session. A body would not do: an agent can list the folder."""
        return len(session) >= _SHORTEST_NAME and any(session in name for name in self._names)

    def is_filed_in(self, content: bytes) -> bool:
        """Whether JSON `content` holds both a prompt that this run sent and the reply that it got."""
        while self._unread:
            path, request, response, headers, response_headers = self._unread.popleft()
            exchange = parse_exchange(
                path, request, response, headers=headers, response_headers=response_headers
            )
            self._marks.update(_marks(exchange))
        return any(reply in content and prompt in content for prompt, reply in self._marks)


def _marks(exchange: Exchange) -> list[tuple[bytes, bytes]]:
    prompts = [item.text for item in exchange.sent if item.kind == "user_text" and item.text.strip()]
    calls = [item.call_id for item in exchange.reply if item.call_id]
    texts = [item.text for item in exchange.reply if item.kind == "model_text" and item.text.strip()]
    # Gemini gives no call ids, but its harness makes some up and sends them with the results.
    made_up = [item.call_id for item in exchange.sent[-1:] if item.call_id]
    replies = (calls or texts)[:1] + made_up
    pairs = [(prompt, reply) for prompt in prompts[-1:] for reply in replies]
    return [(_as_filed(p, escaped), _as_filed(r, escaped)) for p, r in pairs for escaped in (False, True)]


def _as_filed(text: str, escaped: bool) -> bytes:
    """The longest line, which survives the trimming and wrapping that harnesses do."""
    line = max((line.strip() for line in text.split("\n")), key=len)
    return json.dumps(line, ensure_ascii=escaped)[1:-1].encode(errors="backslashreplace")
