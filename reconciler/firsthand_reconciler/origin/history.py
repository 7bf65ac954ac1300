"""Versions, their parents, and what is known about their order in time."""

import hashlib
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property

from firsthand_proto.errors import FormatError

Name = str | int


@dataclass(frozen=True)
class Ref:
    """Names a version. 3 and "3" are one version; output spells it as the archive did."""

    agent: str
    version: str
    spelling: tuple[Name, Name] = field(compare=False, repr=False)

    @classmethod
    def of(cls, agent: Name, version: Name) -> "Ref":
        return cls(str(agent), str(version), (agent, version))

    def __str__(self) -> str:
        return f"{self.agent}:{self.version}"

    def to_json(self) -> dict[str, Name]:
        return {"agent": self.spelling[0], "version": self.spelling[1]}


@dataclass(frozen=True)
class Entry:
    """Where the ledger holds a version's commitment. Times are in epoch seconds."""

    run: str
    writer: str
    seq: int
    written: float
    received: float
    imported: bool


@dataclass(frozen=True, eq=False)
class Version:
    ref: Ref
    created: float
    # None if the ledger committed to it but nobody produced the code.
    code: str | None
    parent: Ref | None = None
    # Whether the archive said anything about a parent, be it only null.
    states_parent: bool = False
    entry: Entry | None = None
    generation: int | None = None  # as its archive states it

    @property
    def witnessed(self) -> bool:
        """Whether it was recorded when it was made, so that its place in the ledger is its place in time."""
        return self.entry is not None and not self.entry.imported


def digest(code: str) -> str:
    return hashlib.sha256(code.encode(errors="surrogatepass")).hexdigest()


class Order(Enum):
    BEFORE = "before"
    AFTER = "after"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Registry:
    """What was said to the ledger about code changing hands. Claims, until behaviour bears them out."""

    adoptions: Mapping[Ref, tuple[Ref, ...]] = field(default_factory=dict)
    published: frozenset[Ref] = frozenset()

    @cached_property
    def publishers(self) -> frozenset[str]:
        return frozenset(ref.agent for ref in self.published)


def _sequence(version: Version) -> tuple[object, ...]:
    entry = version.entry
    moment = (entry.received, entry.seq) if entry and version.witnessed else (version.created, 0)
    # v2 comes before v10.
    parts = re.split(r"([0-9]+)", version.ref.version)
    return (
        *moment,
        [(len(part), part) if i % 2 else part for i, part in enumerate(parts)],
        version.ref.agent,
    )


class History:
    def __init__(self, versions: Iterable[Version], registry: Registry | None = None) -> None:
        self.registry = registry or Registry()
        self.versions = sorted(versions, key=_sequence)
        self._by_ref = {version.ref: version for version in self.versions}
        self.agents: dict[str, list[Version]] = {}
        for version in self.versions:
            self.agents.setdefault(version.ref.agent, []).append(version)
        self._parents: dict[Version, Version] = {}
        self._guessed: set[Version] = set()
        for own in self.agents.values():
            self._link(own)
        self._dates = {version: (version.created, version.created) for version in self.versions}
        self.misdated: list[tuple[Version, Version]] = []
        self._widen_impossible_dates()

    def get(self, ref: Ref | None) -> Version | None:
        return self._by_ref.get(ref) if ref else None

    def find(self, label: str) -> Version:
        """The version that `AGENT:VERSION` names. A long id may be cut to a prefix of 6 or more."""
        found = [version for version in self.versions if str(version.ref) == label]
        if not found and len(label.rpartition(":")[2]) >= 6:
            found = [version for version in self.versions if str(version.ref).startswith(label)]
        if len(found) == 1:
            return found[0]
        if found:
            raise FormatError(f"{label} could be any of {listed([v.ref for v in found])}.")
        agent = label.rpartition(":")[0]
        if agent in self.agents:
            newest = [version.ref.version for version in reversed(self.agents[agent])]
            raise FormatError(f"There is no version {label}. Newest first, {agent} has {listed(newest)}.")
        raise FormatError(f"There is no {label}. Give AGENT:VERSION; the agents are {listed(self.agents)}.")

    def parent(self, version: Version) -> Version | None:
        """The same agent's version that this one revises: the stated parent, or else the previous one."""
        return self._parents.get(version)

    def parent_is_guessed(self, version: Version) -> bool:
        return version in self._guessed

    def ancestors(self, version: Version) -> Iterator[Version]:
        while (parent := self.parent(version)) is not None:
            yield parent
            version = parent

    def generation(self, version: Version) -> int:
        """As its archive states it, or else its number, or else how many ancestors it has."""
        if version.generation is not None:
            return version.generation
        if re.fullmatch("[0-9]{1,6}", version.ref.version):
            return int(version.ref.version)
        return sum(1 for _ in self.ancestors(version))

    def order(self, a: Version, b: Version) -> Order:
        if a.entry and b.entry and self._in_one_chain(a, b):
            return Order.BEFORE if a.entry.seq < b.entry.seq else Order.AFTER
        by_dates = (a.entry is None) == (b.entry is None) and not (a.witnessed or b.witnessed)
        (a_from, a_to), (b_from, b_to) = (
            self._dates[v] if by_dates else self._bounds(v, other) for v, other in ((a, b), (b, a))
        )
        return Order.BEFORE if a_to < b_from else Order.AFTER if b_to < a_from else Order.UNKNOWN

    def basis(self, a: Version, b: Version) -> str:
        """Whose word the order of two versions rests on."""
        if self._in_one_chain(a, b):
            return "proved by their places in one signed chain"
        if a.witnessed or b.witnessed:
            return "by the server's clock, which is the operator's word"
        if a.entry and b.entry:
            return "by the dates that were imported, which are the agents' word"
        return "by the archives' dates, which are the agents' word"

    @staticmethod
    def _in_one_chain(a: Version, b: Version) -> bool:
        if not (a.entry and b.entry and a.witnessed and b.witnessed):
            return False
        return (a.entry.run, a.entry.writer) == (b.entry.run, b.entry.writer)

    def _bounds(self, version: Version, other: Version) -> tuple[float, float]:
        """A version's own word may move only the early bound, which can blur an order but not reverse it."""
        entry, (earliest, latest) = version.entry, self._dates[version]
        if entry is None:
            return earliest, math.inf
        if not entry.imported:
            return min(entry.written, entry.received), entry.received
        return min(earliest, entry.received), entry.received if other.witnessed else latest

    def _link(self, own: list[Version]) -> None:
        linked = any(version.parent for version in own)
        for version in own:
            parent = self.get(version.parent)
            if parent and parent.ref.agent == version.ref.agent:
                self._parents[version] = parent
        self._refuse_cycles(own)
        for previous, version in zip(own, own[1:], strict=False):  # noqa: RUF007
            unstated = version.parent is None and not (linked and version.states_parent)
            if unstated and not (linked and version in (previous, *self.ancestors(previous))):
                self._parents[version] = previous
                self._guessed.add(version)

    def _refuse_cycles(self, own: list[Version]) -> None:
        rooted: set[Version] = set()
        for version in own:
            trail = {version}
            for ancestor in self.ancestors(version):
                if ancestor in rooted:
                    break
                if ancestor in trail:
                    raise FormatError(f"{ancestor.ref} is its own ancestor. Correct its parent links.")
                trail.add(ancestor)
            rooted |= trail

    def _widen_impossible_dates(self) -> None:
        """A child dated before its parent: either date may be the false one, by any amount."""
        for child, parent in self._parents.items():
            if child.created < parent.created and not child.witnessed:
                self.misdated.append((child, parent))
                self._dates[child] = (self._dates[child][0], math.inf)
                self._dates[parent] = (-math.inf, self._dates[parent][1])


def listed(items: Iterable[object], most: int = 8) -> str:
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
