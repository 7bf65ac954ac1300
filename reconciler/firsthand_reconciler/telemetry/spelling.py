"""One value in the spellings that frameworks give it: JSON, Python's own, or blocks of text."""

import ast
import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from firsthand_reconciler.records.values import canonical, parsed
from firsthand_reconciler.wire.values import as_object, as_text

_LONGEST_LITERAL = 1 << 20
_MOST_QUOTINGS = 3
_ENVELOPE_KEYS = ("content", "data", "kwargs", "args", "input", "inputs", "output", "result", "text")
_WORD = re.compile(r"-?\w+")
_JSON_WORDS = {"True": "true", "False": "false", "None": "null"}


@lru_cache(maxsize=1024)
def plain_spelling(text: str) -> str:
    """Equal for texts that spell the same value."""
    for _ in range(_MOST_QUOTINGS):
        value = value_in(text)
        if _is_text_blocks(value):
            value = "\n".join(as_text(block.get("text", block.get("content"))) for block in value)
        if not isinstance(value, str):
            return _spelled(text, value)
        text = value
    return text


def value_in(text: str) -> Any:
    """None if the text is neither JSON nor a literal of Python's."""
    value = parsed(text)
    is_python = text.startswith(("{", "[", "(")) or text in _JSON_WORDS
    if value is not None or not is_python or len(text) > _LONGEST_LITERAL:
        return value
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return None


def is_wrapped(value: str, wrapping: str) -> bool:
    """Whether a value is the content of an envelope, such as a framework's message object."""
    wanted = plain_spelling(value)
    return any(plain_spelling(_spelled("", node)) == wanted for node in _contents(value_in(wrapping)))


def is_sent_in_parts(value: str, sent: str) -> bool:
    """Whether a list of texts was sent as a block for each, or a value as an object's one field."""
    texts = parsed(value)
    if isinstance(texts, list) and all(isinstance(text, str) for text in texts) and "\n".join(texts) == sent:
        return True
    fields = as_object(parsed(sent))
    is_sole = len(fields) == 1 and fields.keys() <= {"error", "return_value"}
    return is_sole and plain_spelling(as_text(*fields.values())) == plain_spelling(value)


def is_printed(structure: str, printed: str) -> bool:
    """Whether a text that is no structure has all of one's words in order, as an object's printed form does."""
    if not isinstance(value_in(structure), dict | list) or value_in(printed) is not None:
        return False
    words = (_JSON_WORDS.get(word, word) for word in _WORD.findall(printed))
    wanted = _WORD.findall(json.dumps(value_in(structure), ensure_ascii=False, skipkeys=True, default=str))
    return bool(wanted) and all(word in words for word in wanted)


def _is_text_blocks(value: Any) -> bool:
    if not isinstance(value, list) or not value:
        return False
    return all(as_object(block).get("type") in ("text", "input_text", "output_text") for block in value)


def _spelled(text: str, value: Any) -> str:
    if value is None:
        return "" if text in ("None", "null") else text
    try:
        return value if isinstance(value, str) else canonical(value)
    except (TypeError, ValueError, OverflowError, RecursionError):
        return text


def _contents(value: Any) -> Iterator[Any]:
    pending = [value]
    while pending:
        envelope = as_object(pending.pop())
        contents = [envelope[key] for key in _ENVELOPE_KEYS if envelope.get(key) is not None]
        yield from contents
        pending += contents
