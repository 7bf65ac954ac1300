"""Tells the environment witness when the harness waits for the model, and which files the model's calls name.

Both are moments at which the files stand still, so they are when the witness looks at them.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from firsthand_proto.payloads import Appender, BodyWriter
from firsthand_reconciler.records.named_files import named_paths, patched_paths, patches_in
from firsthand_reconciler.records.values import parsed
from firsthand_reconciler.wire import parse_exchange
from firsthand_reconciler.wire.headers import FRAME, REQUEST, RESPONSE
from firsthand_reconciler.wire.values import as_index, as_object, as_text

_ANY_REQUEST = b'{"messages": [], "contents": [], "input": []}'  # only the reply is of interest
_FINISHED_ITEM = b"response.output_item.done"
_LONGEST_REPLY = 4 << 20


@dataclass
class _Open:
    path: str
    reply: bytes = b""


@dataclass
class Turns:
    """`listener` is given the named paths, and the traffic waits for it. It is set once there is a witness."""

    listener: Callable[[Sequence[str]], None] | None = None
    path_keys: Sequence[str] = ()  # further arguments that name a file
    _open: dict[int, _Open] = field(default_factory=dict)

    def watching(self, chain: Appender, bodies: BodyWriter | None = None) -> BodyWriter:
        """What the proxy should write its bodies with."""
        return _Watching(chain, bodies or BodyWriter(chain), self)

    def passed(self, seq: int, kind: str, header: Mapping[str, object], body: bytes) -> None:
        """A request or a piece of a reply has been recorded, and is about to be passed on."""
        if self.listener is None:
            return
        if kind == REQUEST:
            self._open[seq] = _Open(as_text(header.get("path")))
        if kind == REQUEST or header.get("sender") == "harness":
            self.listener(())
        elif paths := list(self._named(kind, header, body)):
            self.listener(paths)

    def _named(self, kind: str, header: Mapping[str, object], body: bytes) -> Iterator[str]:
        request = as_index(header.get("request"))
        asked = self._open.pop(request, None) if header.get("ended") else self._open.get(request)
        if asked is None or not body or (kind == FRAME and _FINISHED_ITEM not in body):
            return
        asked.reply = (asked.reply + body)[:_LONGEST_REPLY] if kind == RESPONSE else body
        headers = {name: as_text(value) for name, value in as_object(header.get("headers")).items()}
        exchange = parse_exchange(asked.path, _ANY_REQUEST, asked.reply, response_headers=headers, ended="")
        for call in (item for item in exchange.reply if item.kind == "tool_input"):
            arguments = parsed(call.text)
            yield from named_paths(arguments, self.path_keys)
            yield from patched_paths(patches_in(call.text, arguments))


class _Watching(BodyWriter):
    def __init__(self, chain: Appender, inner: BodyWriter, turns: Turns) -> None:
        super().__init__(chain)
        self._inner, self._turns = inner, turns

    def append(
        self, kind: str, header: Mapping[str, object], body: bytes, *, series: str | None = None
    ) -> int:
        seq = self._inner.append(kind, header, body, series=series)
        self._turns.passed(seq, kind, header, body)
        return seq
