"""A harness's record, read."""

from dataclasses import dataclass

from firsthand_reconciler.units import Place, Unit


@dataclass(frozen=True, slots=True)
class Damage:
    """A part of a record that could not be read. The rest is read all the same."""

    place: Place
    message: str


@dataclass(frozen=True, slots=True)
class Record:
    harness: str
    units: tuple[Unit, ...]
    damage: tuple[Damage, ...] = ()
