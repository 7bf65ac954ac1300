"""One file of a record, decoded however it was saved. Damage is noted, and the rest is still read."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from json import JSONDecodeError
from typing import Any
from unicodedata import normalize

from firsthand_proto.errors import FormatError
from firsthand_proto.text import decode_text
from firsthand_reconciler.units import Place
from firsthand_reconciler.wire.values import Object, as_list, as_object

SQLITE = b"SQLite format 3\0"
MAX_NESTING = 200

_TOKEN = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[\[\]{}]', re.DOTALL)
_FIRST_KEY = re.compile(r'\{\s*"\w+"')
_STAMP = re.compile(r'"timestamp":\s*"[^"]*"')
_ROLES = {
    "system",
    "developer",
    "user",
    "assistant",
    "agent",
    "model",
    "tool",
    "function",
    "environment",
    "exit",
}
_TYPES = {"user", "assistant", "gemini", "response_item", "message", "function_call", "function_call_output"}
_MOST_RESTARTS = 16
_BLANK = " \t\r\n\0\x1a\ufeff"


@dataclass(frozen=True, slots=True)
class Damage:
    """A part of a record that could not be read."""

    place: Place
    message: str
    retried: bool = False  # only the start of a line that was then written whole, so nothing is lost
    cut_short: bool = False  # the file ends in the middle of an entry


@dataclass
class Source:
    name: str
    data: bytes
    journal: bytes = b""  # a database's write-ahead log
    damage: list[Damage] = field(default_factory=list)

    @property
    def is_database(self) -> bool:
        return self.data.startswith(SQLITE)

    @cached_property
    def text(self) -> str:
        if self.is_database:
            return ""
        try:
            return decode_text(self.data)
        except FormatError as error:
            self.damage.append(Damage(Place(self.name), str(error)))
            return decode_text(self.data, "replace")

    @cached_property
    def lines(self) -> list[str]:
        """Split at line ends only: `splitlines` also cuts at characters that are legal inside JSON."""
        return re.split(r"\r*\n" if "\n" in self.text else "\r", self.text)

    @property
    def is_stream(self) -> bool:
        return len(self._values) != 1 or any(not damage.cut_short for damage in self._line_damage)

    @property
    def json(self) -> Any:
        """The file's one value; None for JSON Lines."""
        return None if self.is_stream else self._values[0][1]

    @cached_property
    def items(self) -> list[tuple[Place, Any]]:
        """The lines of JSON Lines, or the elements of a top-level list."""
        if isinstance(self.json, list):
            return [(Place(self.name, f"[{index}]"), value) for index, value in enumerate(self.json)]
        return [(Place(self.name, f"line {number}"), value) for number, value in self._values]

    @cached_property
    def objects(self) -> list[tuple[Place, Object]]:
        return self._only_objects(self.items)

    def listed(self, key: str) -> list[tuple[Place, Any]]:
        elements = as_list(as_object(self.json).get(key))
        return [(Place(self.name, f"{key}[{index}]"), value) for index, value in enumerate(elements)]

    def objects_in(self, key: str) -> list[tuple[Place, Object]]:
        return self._only_objects(self.listed(key))

    def has(self, *keys: str) -> bool:
        return isinstance(self.json, dict) and all(key in self.json for key in keys)

    def any_item_has(self, *keys: str) -> bool:
        return any(isinstance(value, dict) and all(key in value for key in keys) for _, value in self.items)

    def _only_objects(self, items: list[tuple[Place, Any]]) -> list[tuple[Place, Object]]:
        self.damage += [Damage(at, "not a JSON object") for at, value in items if not isinstance(value, dict)]
        objects = [(place, value) for place, value in items if isinstance(value, dict)]
        self.damage += [Damage(place, problem) for place, value in objects for problem in _odd_labels(value)]
        return objects

    @cached_property
    def _line_damage(self) -> list[Damage]:
        return []

    @cached_property
    def _values(self) -> list[tuple[int, Any]]:
        text = self.text.strip(_BLANK)
        try:
            return [(1 + self.text[: self.text.find(text[:1])].count("\n"), self._load(text, 0))]
        except JSONDecodeError as error:
            failure = JSONDecodeError(error.msg, text, error.pos)
        except ValueError:
            failure = JSONDecodeError("a number is too long", text, 0)
        values = list(self._indented()) if re.match(r"[{\[]\s*\n", text) else list(self._by_line())
        if len(values) < 2 and (whole := self._salvage(text, failure)) is not None:
            self._line_damage[:] = [self._damage_at(failure.lineno, "the file is cut short", cut_short=True)]
            values = [(1, whole)]
        elif not values and text[:1] in ("{", "["):
            self._line_damage[:] = [self._damage_at(failure.lineno, f"not JSON: {failure.msg}")]
        self.damage += self._line_damage
        return values

    def _load(self, text: str, line: int) -> Any:
        repeated: list[str] = []

        def build(pairs: list[tuple[str, Any]]) -> Object:
            built = dict(pairs)
            if len(built) < len(pairs):
                repeated.extend(key for key, value in pairs if built[key] != value)
            return built

        try:
            value = json.loads(text, object_pairs_hook=build)
        except RecursionError:
            raise self._too_deep() from None
        if _nested_past_limit(value):
            raise self._too_deep()
        if repeated:  # programs differ on which of the two they show
            place = Place(self.name, f"line {line}" if line else "")
            self.damage.append(Damage(place, f"the key {repeated[0][:80]!r} has two values in one object"))
        return value

    def _too_deep(self) -> FormatError:
        return FormatError(f"{self.name}: JSON nested more than {MAX_NESTING} deep is not read")

    def _by_line(self) -> Iterator[tuple[int, Any]]:
        if not any(line.lstrip(_BLANK).startswith("{") for line in self.lines[:100]):
            return
        lines = [(number, line.strip(_BLANK)) for number, line in enumerate(self.lines, 1)]
        lines = [(number, line) for number, line in lines if line]
        for index, (number, line) in enumerate(lines):
            start, values = self._last_whole(line, number)
            yield from ((number, value) for value in values)
            if start:
                after = line[start:] or (lines[index + 1][1] if index + 1 < len(lines) else "")
                retried = _STAMP.sub("", after).startswith(_STAMP.sub("", line[:start]))
                message = "half written, then written again" if retried else "not JSON"
                self._line_damage.append(self._damage_at(number, message, retried, cut_short=not after))

    def _last_whole(self, line: str, number: int) -> tuple[int, list[Any]]:
        """How much of a line is unreadable, and the value after that: a retry may follow on the same line."""
        start, opening = 0, _FIRST_KEY.match(line)
        for _ in range(_MOST_RESTARTS):
            try:
                return start, self._load_all(line[start:], number)
            except ValueError:
                start = line.find(opening[0], start + 1) if opening else -1
            if start < 0:
                break
        return len(line), []

    def _load_all(self, text: str, line: int) -> list[Any]:
        """Two writers' entries may share a line."""
        values: list[Any] = []
        while True:
            try:
                return [*values, self._load(text, line)]
            except JSONDecodeError as error:
                if error.msg != "Extra data" or len(values) >= _MOST_RESTARTS:
                    raise
                values.append(self._load(text[: error.pos], line))
                text = text[error.pos :].lstrip(_BLANK)

    def _indented(self) -> Iterator[tuple[int, Any]]:
        """JSON Lines after a pretty-printer: each value closes at the start of a line."""
        first = 0
        for index, line in enumerate(self.lines):
            if line.rstrip(_BLANK) in ("}", "]"):
                try:
                    yield first + 1, self._load("\n".join(self.lines[first : index + 1]), first + 1)
                except ValueError:
                    self._line_damage.append(self._damage_at(first + 1, "not JSON"))
                first = index + 1
        if "".join(self.lines[first:]).strip(_BLANK):
            self._line_damage.append(self._damage_at(first + 1, "not JSON"))

    def _salvage(self, text: str, failure: JSONDecodeError) -> Any:
        """A document that stops early, closed after the last whole element of its top-level lists."""
        if text[:1] not in ("{", "[") or not (
            failure.msg.startswith("Unterm") or failure.pos >= len(text) - 6
        ):
            return None
        opened: list[str] = []
        closed = ""
        end = 0
        for token in _TOKEN.finditer(text):
            if token[0] in ("{", "["):
                opened.append(token[0])
            elif token[0] in ("}", "]") and opened:
                opened.pop()
                if opened in (["["], ["{", "["]):
                    end, closed = token.end(), "]" if len(opened) == 1 else "]}"
        try:
            return self._load(text[:end] + closed, 0) if opened else None
        except ValueError:
            return None

    def _damage_at(self, line: int, message: str, retried: bool = False, cut_short: bool = False) -> Damage:
        return Damage(Place(self.name, f"line {line}"), message, retried, cut_short)


def _odd_labels(entry: Object) -> Iterator[str]:
    """A person would take "Assistant" for a reply, so a reader may not pass over it in silence."""
    for fields in (entry, *(as_object(entry.get(key)) for key in ("message", "payload", "info"))):
        role = fields.get(
            "role", fields.get("source") if "step_id" in fields or "message" in fields else None
        )
        if isinstance(role, str) and role not in _ROLES and ("role" in fields or "type" not in fields):
            yield f"{role[:80]!r} is not a known role"
        kind = fields.get("type")
        if (
            isinstance(kind, str)
            and kind not in _TYPES
            and normalize("NFKC", kind).strip(" .").lower() in _TYPES
        ):
            yield f"{kind[:80]!r} is not a known type"


def _nested_past_limit(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True
