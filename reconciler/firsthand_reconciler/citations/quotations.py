"""Takes the quotations out of a report: prose, Markdown, JSON or JSON Lines."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

from firsthand_proto.errors import FormatError
from firsthand_proto.text import decode_text

MAX_REPORT_CHARACTERS = 4 << 20
MAX_QUOTATIONS = 2000

_QUOTE_KEYS = ("quote", "quotation", "excerpt")
_LIST_KEYS = ("quotes", "quotations", "excerpts", "citations")
_FENCE = re.compile(r"\s*(`{3,}(?!.*`)|~{3,})")
_BLOCK_QUOTE = re.compile(r"\s{0,3}> ?")
_NEW_BLOCK = re.compile(r"\s*(?:[-*+]|\d+[.)]|#+)\s")
_INLINE = re.compile(
    r"""(?<!`)(?P<ticks>`{1,3})(?!`)(?P<code>.+?)(?<!`)(?P=ticks)(?!`)
    | (?<![0-9])"(?P<straight>(?:\\"|[^"])+)" | “(?P<curly>[^“”]+)” | „(?P<low>[^„“”]+)[“”]
    | «(?P<angle>[^«»]+)» | 「(?P<corner>[^「」]+)」 | ‘(?P<single>(?:[^‘’]|’(?=\w))+)’(?!\w)
    | (?<![^\s(\[:])'(?P<apostrophes>[^\s'](?:[^'\n]|(?<=\w)'(?=\w))*)(?<!\s)'(?!\w)""",
    re.VERBOSE | re.DOTALL,
)
_ENCLOSED = re.compile(r"""["“`]([^"“”`]+)["”`](?:\s*[—–(\[-].*|[.,]?)""", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Quotation:
    text: str
    line: int | None = None  # in the report; JSON has none


def read_quotations(file: BinaryIO) -> list[Quotation]:
    data = file.read(4 * MAX_REPORT_CHARACTERS + 4)
    if data.startswith((b"%PDF", b"PK\3\4", b"{\\rtf", b"\x1f\x8b")):
        raise FormatError("the report is not plain text; save it as text or Markdown")
    try:
        text = decode_text(data)
    except FormatError:
        text = data.decode("cp1252", "replace")  # as Windows saves text, curly quotation marks and all
    return quotations(text)


def quotations(report: str) -> list[Quotation]:
    if len(report) > MAX_REPORT_CHARACTERS:
        raise FormatError(f"a report may be at most {MAX_REPORT_CHARACTERS:,} characters; split it")
    lines = re.split(r"\r\n|\r|\n", report)
    documents = _json_documents(lines)
    found = []
    for quotation in _in_json(documents) if documents else _in_prose(lines):
        if any(character.isalnum() for character in quotation.text):
            found.append(quotation)
        if len(found) > MAX_QUOTATIONS:
            raise FormatError(f"a report may have at most {MAX_QUOTATIONS:,} quotations; split it")
    return found


def _json_documents(lines: list[str]) -> list[object]:
    """One document or one to a line, with or without comment lines. Nothing if it is prose."""
    kept = [line for line in lines if line.strip() and not line.lstrip().startswith(("#", "//"))]
    whole = "\n".join(kept)
    try:
        return _as_json([whole])
    except (ValueError, RecursionError) as error:
        with suppress(ValueError, RecursionError):
            return _as_json(kept)
        if re.match(r'\s*(\[\s*)?\{\s*"', whole):
            raise FormatError(f"the report looks like JSON, but cannot be read as JSON: {error}") from error
        return []


def _as_json(texts: list[str]) -> list[object]:
    values = [json.loads(text) for text in texts]
    return values if all(isinstance(value, dict | list) for value in values) else []


def _in_json(documents: list[object]) -> Iterator[Quotation]:
    pending: list[tuple[object, bool]] = [
        (document, isinstance(document, list)) for document in documents[::-1]
    ]
    while pending:
        value, quoted = pending.pop()
        if isinstance(value, list):
            pending += ((each, quoted) for each in value[::-1])
        elif isinstance(value, dict):
            keys = {name.lower() for name in value}
            wanted = _QUOTE_KEYS + _LIST_KEYS + (("text",) if quoted and keys.isdisjoint(_QUOTE_KEYS) else ())
            pending += ((each, name.lower() in wanted) for name, each in reversed(value.items()))
        elif isinstance(value, str):
            yield from [Quotation(value)] if quoted else (Quotation(q.text) for q in _inline(value, 1))


def _in_prose(lines: list[str]) -> Iterator[Quotation]:
    for kind, start, block in _blocks(lines):
        text = "\n".join(block)
        if kind == "prose":
            yield from _inline(text, start)
        elif kind == "fenced" and (documents := _citation_list(text)):
            yield from _in_json(documents)
        else:
            enclosed = _ENCLOSED.fullmatch(text.strip()) if kind == "quoted" else None
            yield Quotation(enclosed[1] if enclosed else text.strip("\n"), start)


def _citation_list(text: str) -> list[object]:
    """Models like to fence their JSON. Any other fenced block is itself a quotation."""
    names_quotations = re.search(rf'"({"|".join(_QUOTE_KEYS + _LIST_KEYS)})"\s*:', text)
    with suppress(FormatError):
        return _json_documents(text.split("\n")) if names_quotations else []
    return []


def _blocks(lines: list[str]) -> Iterator[tuple[str, int, list[str]]]:
    """Each block's kind, first line number and lines. A stray quotation mark cannot reach past its block."""
    kind, start, fence = "prose", 1, ""
    block: list[str] = []
    for number, line in enumerate(lines, 1):
        marker = _FENCE.match(line)
        if fence and not (marker and marker[1].startswith(fence)):
            block.append(line)
            continue
        quoted = _BLOCK_QUOTE.match(line)
        text = line[quoted.end() :] if quoted else line
        now = "fenced" if marker and not fence else "quoted" if quoted else "prose"
        if marker or now != kind or not text.strip() or _NEW_BLOCK.match(line):
            yield kind, start, block
            kind, start, block = now, number + bool(marker or not text.strip()), []
            fence = marker[1] if marker and not fence else ""
        if text.strip() and not marker:
            block.append(text)
    yield kind, start, block


def _inline(text: str, line: int) -> Iterator[Quotation]:
    position = 0
    for match in _INLINE.finditer(text):
        line += text.count("\n", position, match.start())
        position = match.start()
        quoted = match[match.lastgroup or 0]
        yield Quotation((quoted.replace('\\"', '"') if match["straight"] else quoted).strip(), line)
