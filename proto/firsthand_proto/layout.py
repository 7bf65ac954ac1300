"""The byte layout of everything that is signed or logged.

A record is its domain, `firsthand/NAME/vVERSION` and a NUL, then its fields in the order of declaration, each
behind a four-byte big-endian length. Text is UTF-8, an integer eight bytes big-endian, a flag one byte.
A list is its items, each behind a length; a map is a list of keys and values, sorted by key. One value
has one encoding, and `decode` refuses any other.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, ClassVar, Self, get_args, get_origin, get_type_hints

from firsthand_proto.errors import FormatError

MAX_RECORD_BYTES = 1 << 20


def domain(name: str, version: int = 1) -> bytes:
    return f"firsthand/{name}/v{version}\0".encode()


def join(parts: Iterable[bytes]) -> bytes:
    return b"".join(len(part).to_bytes(4) + part for part in parts)


def split(data: bytes) -> list[bytes]:
    parts, start = [], 0
    while start < len(data):
        end = start + 4 + int.from_bytes(data[start : start + 4])
        if end > len(data):
            raise FormatError("a field runs past the end")
        parts.append(data[start + 4 : end])
        start = end
    return parts


class Record:
    """Gives a frozen dataclass its encoding. Its fields are the format: never change or reorder them."""

    NAME: ClassVar[str]
    VERSION: ClassVar[int] = 1

    def encode(self) -> bytes:
        try:
            return domain(self.NAME, self.VERSION) + _encode(self)
        except UnicodeEncodeError as error:
            raise FormatError(f"the {self.NAME} holds text that is not valid Unicode") from error

    @classmethod
    def matches(cls, data: bytes) -> bool:
        return data.startswith(domain(cls.NAME, cls.VERSION))

    @classmethod
    def decode(cls, data: bytes) -> Self:
        if len(data) > MAX_RECORD_BYTES:
            raise FormatError(f"the {cls.NAME} is larger than {MAX_RECORD_BYTES} bytes")
        if not cls.matches(data):
            raise FormatError(f"not a version {cls.VERSION} {cls.NAME}")
        shape: type = cls  # mypy takes type[Self] for unhashable
        try:
            record: Self = _decoder(shape)(data[len(domain(cls.NAME, cls.VERSION)) :])
        except (ValueError, FormatError) as error:
            raise FormatError(f"malformed {cls.NAME}: {error}") from error
        if record.encode() != data:
            raise FormatError(f"malformed {cls.NAME}: not in its one canonical encoding")
        return record


@cache
def _field_types(shape: Any) -> dict[str, Any]:
    hints = get_type_hints(shape)
    return {field.name: hints[field.name] for field in fields(shape)}


def _encode(value: object) -> bytes:
    match value:
        case bytes():
            return value
        case str():
            return value.encode()
        case bool():
            return bytes([value])
        case int():
            return value.to_bytes(8, signed=True)
        case tuple():
            return join(map(_encode, value))
        case Mapping():
            return join(text.encode() for pair in sorted(value.items()) for text in pair)
        case _:
            shape: Any = type(value)
            return join(_encode(getattr(value, name)) for name in _field_types(shape))


@cache
def _decoder(shape: Any) -> Callable[[bytes], Any]:
    """Made once for each type, since asking a type what it is costs more than reading its value."""
    if get_origin(shape) is tuple:
        item = _decoder(get_args(shape)[0])
        return lambda data: tuple(map(item, split(data)))
    if get_origin(shape) is Mapping:
        return _decode_mapping
    if isinstance(shape, type) and is_dataclass(shape):
        decoders = list(map(_decoder, _field_types(shape).values()))
        return lambda data: shape(*[decode(part) for decode, part in zip(decoders, split(data), strict=True)])
    if shape is bytes:
        return bytes
    if shape is bool:
        return lambda data: data == b"\x01"
    if shape is int:
        return lambda data: int.from_bytes(data[:8], signed=True)
    return lambda data: shape(data.decode())


def _decode_mapping(data: bytes) -> dict[str, str]:
    texts = [part.decode() for part in split(data)]
    return dict(zip(texts[::2], texts[1::2], strict=True))
