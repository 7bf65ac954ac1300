"""The files that a tool call names. The environment witness and its checks must find the same ones."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from firsthand_reconciler.records.values import leaves, parsed
from firsthand_reconciler.wire.values import as_list, as_object

_PATH_KEY = re.compile(
    r"((file|notebook|target|abs(olute)?|rel(ative)?|new|old)_?)?(path|file(_?name)?)s?"
    r"|src|source|dst|dest(ination)?",
    re.IGNORECASE,
)
_PATCH_MARK = re.compile(r"\*\*\* (Add|Update|Delete) File: |\+\+\+ b/")
_PATCHED = re.compile(
    r"^(?:\*\*\* (?:(?:Add|Update|Delete) File|Move to): |\+\+\+ b/)(.+?)[ \t\r]*$", re.MULTILINE
)
_BLOCK = re.compile(r"^(?!```)(.+)\n(?:```.*\n)?<{5,9} SEARCH", re.MULTILINE)
_CODE_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*"')


def named_paths(arguments: Any, other_keys: Iterable[str] = ()) -> tuple[str, ...]:
    """The values of the arguments that are called like a path, also in a list of files."""
    values = [
        value for key, value in as_object(arguments).items() if _PATH_KEY.fullmatch(key) or key in other_keys
    ]
    items = (item for value in values for item in as_list(value))
    paths = (as_object(item).get("path", item) for item in items)
    return tuple(path for path in paths if path and isinstance(path, str))


def patches_in(text: str, arguments: Any) -> list[str]:
    """The patches in a call: in its arguments, as its free text, or as a string in its code."""
    texts = (
        _strings(text) if arguments is None else (leaf for leaf in leaves(arguments) if isinstance(leaf, str))
    )
    return [each for each in texts if _PATCHED.search(each)] if _PATCH_MARK.search(text) else []


def patched_paths(patches: Iterable[str]) -> tuple[str, ...]:
    """Each file once."""
    return tuple(dict.fromkeys(path for patch in patches for path in _PATCHED.findall(patch)))


def paths_in_reply(text: str) -> list[str]:
    """The files of the search-and-replace blocks that some harnesses ask for in the model's text."""
    return [path.strip("#*`: ") for path in _BLOCK.findall(text)] if "<<<<<" in text else []


def _strings(text: str) -> Iterator[str]:
    if _PATCHED.search(text):
        yield text
    else:
        yield from filter(None, map(parsed, _CODE_STRING.findall(text)))
