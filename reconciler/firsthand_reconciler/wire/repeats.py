"""Parses JSON documents that repeat one another's lists, reading each distinct item once.

Every request repeats the conversation and every copy of a record its steps, so a run's bytes grow with the
square of its turns. Here all that a list shares with the start of an earlier one costs one comparison of
bytes, and is not even decoded. An item that is repeated elsewhere costs a comparison of its own.
"""

import codecs
import json
import re
from array import array
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from firsthand_proto.errors import FormatError
from firsthand_reconciler.wire.framing import DECODER

Keys = tuple[str, ...]  # the way from the document to one of its values
_Read = TypeVar("_Read")

_PUNCTUATION = re.compile(rb"[ \t\r\n]*([{}\[\]:,]?)[ \t\r\n]*")
_SPACE = re.compile(rb"[ \t\r\n]*")
_DEEPEST_LIST = 2
_FIRST_LOOK_BYTES = 8 << 10
_REMEMBERED_LISTS = 8  # conversations that take turns
_SHORTEST_REMEMBERED_BYTES = 32 << 10


@dataclass(slots=True)
class _Item(Generic[_Read]):
    source: bytes
    read: _Read
    followed_by: "_Item[_Read] | None" = None


@dataclass(slots=True, eq=False)
class _List(Generic[_Read]):
    """`text` starts at the first item, and `ends` are where each one ends in it."""

    text: memoryview
    ends: "array[int]" = field(default_factory=lambda: array("q"))
    items: list[_Read] = field(default_factory=list)

    def shared_with(self, body: bytes, start: int) -> int:
        """How many of its first items stand in `body` at `start`, byte for byte."""
        low, high, same_to = 0, len(self.ends), 0
        while low < high:
            middle = (low + high + 1) // 2
            if body.startswith(self.text[same_to : self.ends[middle - 1]], start + same_to):
                low, same_to = middle, self.ends[middle - 1]
            else:
                high = middle - 1
        return low


class Repeats(Generic[_Read]):
    """`is_repeated` chooses lists by their keys and first byte. Their items must be objects or strings."""

    def __init__(
        self,
        is_repeated: Callable[[Keys, bytes], bool],
        read_item: Callable[[Any], _Read],
        errors: str = "replace",
    ) -> None:
        self._is_repeated, self._read_item, self._errors = is_repeated, read_item, errors
        self._seen: dict[bytes, _Item[_Read]] = {}
        self._last: _Item[_Read] | None = None
        self._recent: deque[_List[_Read]] = deque(maxlen=_REMEMBERED_LISTS)

    def parse(self, body: bytes) -> tuple[Any, dict[Keys, list[_Read]]]:
        """The document with the chosen lists left empty, and what was read from their items."""
        lists: dict[Keys, list[_Read]] = {}
        start = len(codecs.BOM_UTF8) if body.startswith(codecs.BOM_UTF8) else 0
        document, end = self._value(body, _after_space(body, start), (), lists)
        if _after_space(body, end) < len(body):
            raise FormatError("it goes on after its JSON value")
        return document, lists

    def _value(self, body: bytes, at: int, keys: Keys, lists: dict[Keys, list[_Read]]) -> tuple[Any, int]:
        if body.startswith(b"{", at) and len(keys) < _DEEPEST_LIST:
            return self._object(body, at, keys, lists)
        if body.startswith(b"[", at):
            first = _after_space(body, at + 1)
            if self._is_repeated(keys, body[first : first + 1]):
                lists[keys], end = self._list(body, first)
                return [], end
        return self._decoded(body, at)

    def _object(self, body: bytes, at: int, keys: Keys, lists: dict[Keys, list[_Read]]) -> tuple[Any, int]:
        fields: dict[str, Any] = {}
        mark, at = _expect(body, at, b"{")
        if body.startswith(b"}", at):
            return fields, at + 1
        while mark != b"}":
            key, at = self._decoded(body, at)
            if not isinstance(key, str):
                raise FormatError(f"a key is not a string (at byte {at})")
            _, at = _expect(body, at, b":")
            fields[key], at = self._value(body, at, (*keys, key), lists)
            mark, at = _expect(body, at, b",}")
        return fields, at

    def _list(self, body: bytes, start: int) -> tuple[list[_Read], int]:
        if body.startswith(b"]", start):
            return [], start + 1
        found = self._repeated_start(body, start)
        mark, at = _expect(body, start + found.ends[-1], b",]") if found.ends else (b"[", start)
        while mark != b"]":
            item = self._item(body, at)
            at += len(item.source)
            found.items.append(item.read)
            found.ends.append(at - start)
            mark, at = _expect(body, at, b",]")
        if at - start >= _SHORTEST_REMEMBERED_BYTES:
            self._recent.append(found)
        return found.items, at

    def _repeated_start(self, body: bytes, start: int) -> _List[_Read]:
        text = memoryview(body)[start:]
        shares = {earlier: earlier.shared_with(body, start) for earlier in self._recent}
        if not any(shares.values()):
            return _List(text)
        best = max(shares, key=shares.__getitem__)
        if 2 * shares[best] >= len(best.items):
            self._recent.remove(best)  # continued, so it will not be the best again
        return _List(text, best.ends[: shares[best]], best.items[: shares[best]])

    def _item(self, body: bytes, at: int) -> _Item[_Read]:
        item = self._last.followed_by if self._last else None
        if item is None or not body.startswith(item.source, at):
            value, end = self._decoded(body, at)
            if not isinstance(value, dict | str):
                raise FormatError("a message is neither an object nor a string")
            source = body[at:end]
            if source not in self._seen:
                self._seen[source] = _Item(source, self._read_item(value))
            item = self._seen[source]
        if self._last:
            self._last.followed_by = item
        self._last = item
        return item

    def _decoded(self, body: bytes, at: int) -> tuple[Any, int]:
        """One value and its end. As Latin-1 the text has the same structure, and a character for each byte."""
        size = _FIRST_LOOK_BYTES
        while True:
            try:
                value, length = DECODER.raw_decode(body[at : at + size].decode("latin-1"))
                break
            except json.JSONDecodeError as error:
                if at + size >= len(body):
                    raise FormatError(f"it is not JSON (at byte {at + error.pos})") from None
                size *= 8
        source = body[at : at + length]
        return value if source.isascii() else DECODER.decode(
            source.decode("utf-8", self._errors)
        ), at + length


def _after_space(body: bytes, at: int) -> int:
    space = _SPACE.match(body, at)
    return space.end() if space else at


def _expect(body: bytes, at: int, marks: bytes) -> tuple[bytes, int]:
    match = _PUNCTUATION.match(body, at)
    if not match or not match[1] or match[1] not in marks:
        raise FormatError(f"it is not JSON (at byte {at})")
    return match[1], match.end()
