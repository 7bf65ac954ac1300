"""Keeps tokens out of the bodies of calls that are no model's, such as a login on a path that nobody described.

No check compares such a body with a record, so it costs little to withhold too much.
"""

import json
import re
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache

from firsthand.run.witness.proxy.credentials import WITHHELD, key_spellings
from firsthand_reconciler.secrets import is_secret_name, may_be_secret_name
from firsthand_reconciler.secrets.found import Found, merged
from firsthand_reconciler.secrets.shapes import find_shaped

# OAuth's names for what can be exchanged for a token, and short names for the tokens themselves.
_GRANT = re.compile(r"(?:\w+_)?(?:code|assertion)|code_?verifier|refresh|access|bearer|session", re.I)
_IN_JSON = r'"(?P<name>[\w.-]{1,80})\\*+"\s*+:\s*+\\*+"(?P<value>(?:[^"\\]|\\[/u])++)'  # also inside a string
_IN_FORM = r'(?:^|[?&#])(?P<name>[\w.-]{1,80})=(?P<value>[^&\s"]++)'
_IN_XML = r"<(?P<name>[\w:.-]{1,80})>(?P<value>[^<]++)"
_IN_MULTIPART = r'; name="(?P<name>[\w.-]{1,80})"\r\n(?:[^\r\n]++\r\n){0,4}+\r\n(?P<value>[^\r]++)'
_FIELDS = [re.compile(field, re.MULTILINE) for field in (_IN_JSON, _IN_FORM, _IN_XML, _IN_MULTIPART)]
_TOKEN = re.compile(r"\S{12,8192}")
_MOST_REMEMBERED = 1000
_LARGEST_LOGIN = 64 << 10
_LARGEST_SEARCHED_HERE = 512 << 10


class Tokens:
    """Remembers the tokens of one run, so that they are also withheld where no name gives them away."""

    def __init__(self) -> None:
        self._known: dict[str, None] = {}  # the latest last
        self._lock = threading.Lock()  # bodies are searched in threads

    def remember(self, values: Iterable[str]) -> None:
        """Passes over what is too short, or too much like a sentence, to be a token."""
        spelled = [
            spelling for value in filter(_TOKEN.fullmatch, values) for spelling in key_spellings(value)
        ]
        with self._lock:
            for spelling in spelled:
                self._known.pop(spelling, None)
                self._known[spelling] = None
            while len(self._known) > _MOST_REMEMBERED:
                del self._known[next(iter(self._known))]

    def learn(self, body: bytes) -> None:
        """Remembers the tokens that a login sends or receives."""
        if len(body) <= _LARGEST_LOGIN:
            fields = _fields(body.decode("utf-8", "surrogateescape"))
            self.remember(field["value"] for field in fields if _names_a_token(field["name"]))

    def out_of(self, body: bytes) -> bytes:
        """The body with `[withheld]` for each token."""
        self.learn(body)
        searched = _searched_elsewhere(body) if len(body) > _LARGEST_SEARCHED_HERE else _searched(body)
        text = searched.decode("utf-8", "surrogateescape")
        with self._lock:
            known = sorted(self._known, key=len, reverse=True)
        for token in known:
            text = text.replace(token, WITHHELD)
        return text.encode("utf-8", "surrogateescape")


def _searched(body: bytes) -> bytes:
    """Without what a name or a shape gives away."""
    text = _without_nested(body.decode("utf-8", "surrogateescape"))
    named = (Found(*field.span("value"), "") for field in _fields(text) if _may_hold_one(field["name"]))
    pieces, position = [], 0
    for start, end, _ in merged([*named, *find_shaped(text)]):
        pieces += [text[position:start], WITHHELD]
        position = end
    return "".join([*pieces, text[position:]]).encode("utf-8", "surrogateescape")


def _searched_elsewhere(body: bytes) -> bytes:
    """In a process of its own, because a regular expression holds up every thread of this one."""
    argv = [sys.executable, "-I", "-m", __name__]
    try:
        # In a session of its own, so that Ctrl-C for the harness does not end it.
        return subprocess.run(
            argv, input=body, capture_output=True, check=True, start_new_session=True
        ).stdout
    except (OSError, subprocess.CalledProcessError):
        return _searched(body)


def _fields(text: str) -> Iterator[re.Match[str]]:
    for pattern in _FIELDS:
        yield from pattern.finditer(text)


def _names_a_token(name: str) -> bool:
    return name != "key" and is_secret_name(name)


@lru_cache(maxsize=4096)
def _may_hold_one(name: str) -> bool:
    return may_be_secret_name(name) or bool(_GRANT.fullmatch(name))


def _without_nested(text: str) -> str:
    """For a token in a list or an object, as in `"client_secret": {"value": …}`."""
    with suppress(ValueError, RecursionError):
        document = json.loads(text)
        if (cleaned := _cleaned(document, is_secret=False)) != document:
            return json.dumps(cleaned)
    return text


def _cleaned(value: object, *, is_secret: bool) -> object:
    if isinstance(value, dict):
        return {
            name: _cleaned(inner, is_secret=is_secret or may_be_secret_name(name) or name == "tokens")
            for name, inner in value.items()
        }
    if isinstance(value, list):
        return [_cleaned(inner, is_secret=is_secret) for inner in value]
    return WITHHELD if is_secret and isinstance(value, str) else value


if __name__ == "__main__":
    sys.stdout.buffer.write(_searched(sys.stdin.buffer.read()))
