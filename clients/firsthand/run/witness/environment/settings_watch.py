"""Compares settings files key by key, each time that a traced program has changed one."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from firsthand_proto.errors import FirsthandError

Reader = Callable[[str], object]

_MOST_KEYS = 100_000


@dataclass
class _Watched:
    read: Reader
    shows_items: bool  # the items of a list are content, which is kept only for the workspace
    values: dict[str, str] | None = None


class SettingsWatch:
    """Holds each file's values in memory, and gives out only the names of keys."""

    def __init__(self, readers: Mapping[str, Reader], is_inside: Callable[[str], object]) -> None:
        self._files = {path: _Watched(read, bool(is_inside(path))) for path, read in readers.items()}
        for path, watched in self._files.items():
            watched.values = _values(path, watched)

    @property
    def paths(self) -> list[str]:
        """The real paths of the files."""
        return list(self._files)

    def __contains__(self, path: str) -> bool:
        return path in self._files

    def changed_keys(self, path: str) -> dict[str, bool] | None:
        """Each key that changed since the file was last read, and whether it had a value then.

        None if the file could not be read, then or now.
        """
        watched = self._files[path]
        before, now = watched.values, _values(path, watched)
        if now is not None:
            watched.values = now
        if before is None or now is None:
            return None
        return {key: key in before for key in sorted({*before, *now}) if before.get(key) != now.get(key)}


def _values(path: str, watched: _Watched) -> dict[str, str] | None:
    if os.path.realpath(path) != path:  # a link may lead to what is hidden from the harness
        return None
    values: dict[str, str] = {}
    try:
        for count, (key, value) in enumerate(_leaves("", watched.read(path), watched.shows_items)):
            if count > _MOST_KEYS:
                return None
            values[key] = values.get(key, "") + json.dumps(value, default=str)
    except (FirsthandError, RecursionError):
        return None
    return values


def _leaves(key: str, value: object, shows_items: bool) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(f"{key}.{name}" if key else str(name), item, shows_items)
    elif isinstance(value, list):
        for item in value:
            is_named = shows_items and isinstance(item, str)
            yield from _leaves(f"{key}.{item}" if is_named else key, item, shows_items)
    elif value is not None:
        yield key, value
