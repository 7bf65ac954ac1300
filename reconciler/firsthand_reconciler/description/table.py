"""The base of every table in a `harness.toml`, and reading such a file."""

import re
import tomllib
from typing import TypeVar

import msgspec

from firsthand_proto.errors import FormatError
from firsthand_proto.text import decode_text

MAX_BYTES = 1 << 20

Read = TypeVar("Read", bound="Table")


class Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A misspelled key is an error, because it would silently describe nothing."""


def read_table(data: bytes, shape: type[Read], label: str) -> Read:
    """Reads TOML as `shape`. `label` names the file in errors."""
    if len(data) > MAX_BYTES:
        raise FormatError(f"{label} is larger than {MAX_BYTES >> 20} MiB, the limit for a description")
    try:
        return msgspec.convert(tomllib.loads(decode_text(data)), shape, dec_hook=_pattern)
    except (ValueError, RecursionError, FormatError) as error:
        raise FormatError(f"{label}: {error}") from error


def toml_lines(table: str, **fields: str | int) -> str:
    """The lines that add one entry to an array of tables. Any number of them can follow each other."""
    lines = [f"[[{table}]]"]
    for key, value in fields.items():
        spelled = f'"{"".join(map(_escaped, value))}"' if isinstance(value, str) else str(value).lower()
        lines.append(f"{key} = {spelled}")
    return "\n".join(lines)


def pattern_for(text: str) -> str:
    """A regular expression for a text, with any number in the place of each of its numbers."""
    return re.sub(r"\d+", r"\\d+", re.escape(text).replace("\\ ", " "))


def _escaped(character: str) -> str:
    if character in '"\\':
        return f"\\{character}"
    if character == "\n":
        return "\\n"
    if character.isprintable():
        return character
    is_surrogate = "\ud800" <= character <= "\udfff"  # an undecodable byte, which TOML cannot hold
    return "?" if is_surrogate else f"\\U{ord(character):08x}"


def _pattern(wanted: type, value: object) -> re.Pattern[str]:
    if not isinstance(value, str):
        raise TypeError("Expected a regular expression")
    try:
        return re.compile(value, re.DOTALL)
    except re.error as error:
        raise ValueError(f"{value!r} is not a regular expression: {error}") from error
