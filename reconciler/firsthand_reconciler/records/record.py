"""A harness's record, read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from firsthand_reconciler.records.dialect import Dialect
from firsthand_reconciler.records.source import Damage, Source
from firsthand_reconciler.units import Place, Task, Unit, Where


@dataclass(frozen=True, slots=True)
class Entry:
    """A line, message or row as it was filed, with the fields that are no unit."""

    place: Place
    value: Any
    volatile: bool = False  # the harness rewrites it when the session is resumed


@dataclass(frozen=True, slots=True)
class Document:
    """One file or one session: what the copy check compares."""

    name: str
    entries: tuple[Entry, ...]

    @classmethod
    def of(cls, source: Source) -> "Document":
        """An entry for each line, or for each element of the top-level lists, whatever the keys' order."""
        if source.is_stream or not isinstance(source.json, dict):
            return cls(source.name, tuple(Entry(place, value) for place, value in source.items))
        entries = []
        for key, value in sorted(source.json.items()):
            if isinstance(value, list) and value:
                entries += [Entry(place, {key: element}) for place, element in source.listed(key)]
            else:
                entries.append(Entry(Place(source.name, key), {key: value}))
        return cls(source.name, tuple(entries))


@dataclass(frozen=True, slots=True)
class Logged:
    """A record's own copy of a whole request or reply: each message's place and text."""

    place: Place
    messages: tuple[tuple[Place, str], ...]
    is_reply: bool = False
    is_excerpt: bool = False  # only some messages of a request


@dataclass(frozen=True, slots=True)
class Record:
    harness: str
    units: tuple[Unit, ...]
    damage: tuple[Damage, ...] = ()
    dialect: Dialect = field(default_factory=Dialect)
    documents: tuple[Document, ...] = ()
    logged: tuple[Logged, ...] = ()
    repeated: frozenset[Where] = frozenset()  # entries that only repeat others, and so gave no unit
    is_one_file: bool = False  # so other files of the run were not handed in, rather than removed
    tasks: tuple[Task, ...] = ()  # of an agent whose sessions may go on at once, in no order with each other
    unfinished: str | None = None  # why its end may be missing, where the record itself shows that

    @property
    def is_cut_short(self) -> bool:
        return any(damage.cut_short for damage in self.damage)


@dataclass(frozen=True, slots=True)
class Reader:
    """What a module must supply to read a harness's record: `READER` in its folder's `reader.py`."""

    harness: str
    recognises: Callable[[Source], bool]
    read: Callable[[Sequence[Source]], Record]
    is_last_resort: bool = False  # other formats resemble this one, so it is tried after them
