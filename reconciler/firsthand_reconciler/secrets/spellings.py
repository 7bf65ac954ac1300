"""The ways in which a secret is written once it has passed through JSON, a URL, hex or base64."""

import base64
import json
import re
from collections.abc import Iterator
from urllib.parse import quote, unquote

_ESCAPE = re.compile(r'\\(?:u[\da-fA-F]{4}|["\\/bfnrt])|\x1b\[[\d;]*[mK]')
_DEEPEST = 4  # JSON inside JSON: a request holds a call's arguments, which hold a file, and so on


def spellings(value: str) -> set[str]:
    """The value as it is, and as JSON and URLs escape it."""
    in_json = {json.dumps(value, ensure_ascii=only)[1:-1] for only in (True, False)}
    nested = {json.dumps(each)[1:-1] for each in in_json}
    with_slashes = {each.replace("/", "\\/") for each in in_json}
    in_url = quote(as_bytes(value), safe="")
    return {value, unquote(value), in_url, *in_json, *nested, *with_slashes} - {""}


def encodings(value: str) -> Iterator[str]:
    """What hex or base64 of a text that holds the value must hold. Base64 has a form for each alignment."""
    data = as_bytes(value)
    yield data.hex()
    for skipped in range(3):
        whole_groups = (len(data) - skipped) // 3 * 3
        yield base64.b64encode(data[skipped : skipped + whole_groups]).decode()


def readings(text: str) -> Iterator[str]:
    """The text, and then its lines that hold JSON's escapes or a terminal's colours, a layer less each time."""
    for _ in range(_DEEPEST):
        yield text
        if not _ESCAPE.search(text):
            return
        text = _ESCAPE.sub(_unescaped, "\n".join(filter(_ESCAPE.search, text.split("\n"))))


def as_bytes(text: str) -> bytes:
    """UTF-8, which here must also hold the lone surrogates of an agent's text."""
    return text.encode("utf-8", "surrogatepass")


def _unescaped(escape: re.Match[str]) -> str:
    return "" if escape[0].startswith("\x1b") else str(json.loads(f'"{escape[0]}"'))
