"""What a record claims about the world, as opposed to the conversation, and whether a witness confirmed it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

# By whether a command's status and its output were confirmed.
_CONFIRMED = {
    (True, True): "status and output confirmed",
    (True, False): "only the status confirmed",
    (False, True): "only the output confirmed",
}


class Subject(StrEnum):
    """What a claim is about."""

    STATUS = "status"
    OUTPUT = "output"
    EDIT = "edit"
    READ = "read"


@dataclass(frozen=True, slots=True)
class Fact:
    """One claim of a step. One that is neither confirmed nor unchecked has a finding or a gap."""

    subject: Subject
    confirmed: bool
    what: str
    why: str = ""  # it is unchecked
    row: int | None = None  # of the call, in the timeline

    @property
    def is_unchecked(self) -> bool:
        return not self.confirmed and bool(self.why)


@dataclass(frozen=True, slots=True)
class Unchecked:
    """Something that the audit could not check, in the user's words."""

    what: str
    why: str


def counted(number: int, noun: str) -> str:
    """A number with its noun."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def sentences(facts: Sequence[Fact]) -> Iterator[str]:
    """What was established about commands, edits and reads."""
    statuses, outputs = _by_command(facts, Subject.STATUS), _by_command(facts, Subject.OUTPUT)
    if commands := statuses.keys() | outputs.keys():
        confirmed = Counter((statuses.get(key, False), outputs.get(key, False)) for key in commands)
        parts = [f"{words} for {confirmed[key]}" for key, words in _CONFIRMED.items() if confirmed[key]]
        yield f"{counted(len(commands), 'command')}: {', '.join(parts) or 'nothing confirmed'}."
    for subject, done in ((Subject.EDIT, "replayed"), (Subject.READ, "confirmed")):
        claims = [fact.confirmed for fact in facts if fact.subject is subject]
        if claims:
            share = "" if all(claims) else f"{sum(claims)} of "
            yield f"{share}{counted(len(claims), subject)} {done}."


def _by_command(facts: Sequence[Fact], subject: Subject) -> dict[tuple[int | None, int], bool]:
    """A command is known by its call's row, and by its place among that call's commands."""
    places: Counter[int | None] = Counter()
    confirmed = {}
    for fact in facts:
        if fact.subject is subject:
            confirmed[fact.row, places[fact.row]] = fact.confirmed
            places[fact.row] += 1
    return confirmed
