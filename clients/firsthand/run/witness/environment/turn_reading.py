"""Finds the turns, and the files that calls name, in what the proxy records."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from firsthand_proto.payloads import Appender, BodyWriter
from firsthand_reconciler.records.named_files import named_paths, patched_paths, patches_in, paths_in_reply
from firsthand_reconciler.records.values import parsed
from firsthand_reconciler.wire import Item, parse_exchange
from firsthand_reconciler.wire.headers import FRAME, REQUEST, RESPONSE
from firsthand_reconciler.wire.values import as_index, as_object, as_text

_ANY_REQUEST = b'{"messages": [], "contents": [], "input": []}'  # only the reply is of interest
_FINISHED_ITEM = b"response.output_item.done"
_LONGEST_REPLY = 4 << 20


@dataclass
class _Open:
    path: str
    reply: bytes = b""


class TurnReader(BodyWriter):
    """Writes through `inner`. Each body is passed on only after `listener` has returned."""

    def __init__(
        self,
        chain: Appender,
        inner: BodyWriter,
        listener: Callable[[Sequence[str]], None],
        path_keys: Sequence[str],
    ) -> None:
        super().__init__(chain)
        self._inner, self._listener, self._path_keys = inner, listener, path_keys
        self._open: dict[int, _Open] = {}

    def append(
        self, kind: str, header: Mapping[str, object], body: bytes, *, series: str | None = None
    ) -> int:
        """Returns the event's sequence number."""
        seq = self._inner.append(kind, header, body, series=series)
        if kind == REQUEST:
            self._open[seq] = _Open(as_text(header.get("path")))
        if kind == REQUEST or header.get("sender") == "harness":
            self._listener(())
        elif reply := self._reply(kind, header, body):
            paths = list(self._named(reply))
            if paths or any(item.kind == "tool_input" for item in reply):
                self._listener(paths)
        return seq

    def _reply(self, kind: str, header: Mapping[str, object], body: bytes) -> Sequence[Item]:
        request = as_index(header.get("request"))
        asked = self._open.pop(request, None) if header.get("ended") else self._open.get(request)
        if asked is None or not body or (kind == FRAME and _FINISHED_ITEM not in body):
            return ()
        asked.reply = (asked.reply + body)[:_LONGEST_REPLY] if kind == RESPONSE else body
        headers = {name: as_text(value) for name, value in as_object(header.get("headers")).items()}
        exchange = parse_exchange(asked.path, _ANY_REQUEST, asked.reply, response_headers=headers, ended="")
        return exchange.reply

    def _named(self, reply: Sequence[Item]) -> Iterator[str]:
        yield from (path for item in reply for path in paths_in_reply(item.text))
        for call in (item for item in reply if item.kind == "tool_input"):
            arguments = parsed(call.text)
            yield from named_paths(arguments, self._path_keys)
            yield from patched_paths(patches_in(call.text, arguments))
