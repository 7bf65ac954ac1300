"""The owner layer: one masked equation over GF(2) for each selected file name, decoded over a batch."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import count
from math import ceil, sqrt
from typing import Literal

from firsthand_reconciler.watermark.key import MarkKey, Settings
from firsthand_reconciler.watermark.profile import Q6, Canonical, Kind, basename

SELECTION_RATE = Fraction(30, 100)
THRESHOLD = Fraction(309, 100)

Decision = Literal["accept", "reject", "abstain"]


@dataclass(frozen=True)
class Needed:
    """The least further evidence that could end an abstention, if all of it agreed."""

    slots: int
    trajectories: int | None


@dataclass(frozen=True)
class Attribution:
    """`decoded` is None unless every gate was passed. A slot is a selected file name with a majority."""

    decision: Decision
    reason: str
    claimed: int
    decoded: int | None = None
    slots: int = 0
    agreeing: int = 0
    rank: int = 0
    z: float = 0.0
    false_accept_bound: float = 0.0
    needed: Needed | None = None


def slot_name(read: Canonical) -> str | None:
    return basename(read.site.path) if read.site else None


def is_selected(key: MarkKey, name: str) -> bool:
    draw = int.from_bytes(key.digest("owner-select", name)[:8], "big")
    return draw * SELECTION_RATE.denominator < SELECTION_RATE.numerator << 64


def row(key: MarkKey, name: str, bits: int) -> int:
    """A uniform non-zero vector, by rejection."""
    draws = (key.digest("owner-row", name, bits, attempt)[:2] for attempt in count())
    return next(filter(None, (int.from_bytes(draw, "big") % (1 << bits) for draw in draws)))


def _pad(key: MarkKey, name: str, family: Kind) -> int:
    """The mask and the pair's orientation, together."""
    return (key.digest("owner-mask", name)[-1] ^ key.digest("owner-orient", family, name)[-1]) & 1


def carrier_subtype(key: MarkKey, settings: Settings, name: str, family: Kind) -> str:
    bit = (row(key, name, settings.bits) & settings.owner).bit_count() & 1
    return Q6[family][bit ^ _pad(key, name, family)]


def decode(key: MarkKey, settings: Settings, batch: Sequence[Iterable[Canonical]]) -> Attribution:
    votes, foreign = _votes(key, batch)
    equations = [(row(key, name, settings.bits), int(vote > 0)) for name, vote in votes.items() if vote]
    slots, rank = len(equations), _rank(vector for vector, _ in equations)
    scores = _scores(equations, settings.bits)
    best = max(scores)
    leader = scores.index(best)
    if foreign and foreign >= len(votes):
        # Under a wrong key, one of the many owners would often pass the other gates by luck.
        obstacle = (
            "the carriers are mostly on files that this key does not select, so it may be the wrong key"
        )
    elif not votes:
        obstacle = "no read carries a mark"
    elif rank < settings.bits:
        obstacle = f"the {slots} equations have rank {rank}, and {settings.bits} is needed"
    elif scores.count(best) > 1:
        obstacle = f"{scores.count(best)} owners fit the equations equally well"
    elif best < agreement_needed(slots):
        obstacle = f"the best owner fits {best} of {slots} equations, which chance could explain"
    else:
        obstacle = ""
    at_least = max(settings.bits - rank, foreign + 1 - len(votes), 1)
    agreeing = scores[settings.owner]
    return Attribution(
        decision="abstain" if obstacle else "accept" if leader == settings.owner else "reject",
        reason=obstacle or f"owner {leader} fits {best} of {slots} equations",
        claimed=settings.owner,
        decoded=None if obstacle else leader,
        slots=slots,
        agreeing=agreeing,
        rank=rank,
        z=(2 * agreeing - slots) / sqrt(slots) if slots else 0.0,
        false_accept_bound=false_accept_bound(slots),
        needed=_needed(slots, best, at_least, len(batch)) if obstacle else None,
    )


def _votes(key: MarkKey, batch: Sequence[Iterable[Canonical]]) -> tuple[Counter[str], int]:
    """Each selected name's ones less its zeros, and how many other names have a carrier.

    Only carriers vote. Were a later, unmarked read to take a deleted carrier's place, an erasure would
    become an error half of the time.
    """
    votes: Counter[str] = Counter()
    foreign = set()
    for trajectory in batch:
        first: dict[str, Canonical] = {}
        for read in trajectory:
            if read.carried and (name := slot_name(read)):
                first.setdefault(name, read)
        for name, read in first.items():
            if is_selected(key, name):
                votes[name] += 1 if Q6[read.kind].index(read.subtype) ^ _pad(key, name, read.kind) else -1
            else:
                foreign.add(name)
    return votes, len(foreign)


def _rank(vectors: Iterable[int]) -> int:
    basis: list[int] = []
    for vector in vectors:
        for member in basis:
            vector = min(vector, vector ^ member)
        if vector:
            basis.append(vector)
    return len(basis)


def _scores(equations: list[tuple[int, int]], bits: int) -> list[int]:
    """How many equations each owner satisfies, for all owners at once by a Walsh-Hadamard transform."""
    table = [0] * (1 << bits)
    for vector, bit in equations:
        table[vector] += 1 - 2 * bit
    for _ in range(bits):
        pairs = list(zip(table[::2], table[1::2], strict=True))
        table = [a + b for a, b in pairs] + [a - b for a, b in pairs]
    return [(len(equations) + margin) // 2 for margin in table]


def agreement_needed(slots: int) -> int:
    """The fewest agreeing equations whose z-score reaches the threshold. It may exceed `slots`."""
    return next(h for h in count(slots // 2 + 1) if (2 * h - slots) ** 2 >= THRESHOLD**2 * slots)


def false_accept_bound(slots: int) -> float:
    """The exact chance that a key which did not mark the batch passes the evidence gate for the claim."""
    ways, total = 1, 0
    for agreeing in range(slots, agreement_needed(slots) - 1, -1):
        total += ways
        ways = ways * agreeing // (slots - agreeing + 1)
    return total / (1 << slots)


def _needed(slots: int, best: int, at_least: int, trajectories: int) -> Needed:
    more = next(n for n in count(at_least) if best + n >= agreement_needed(slots + n))
    return Needed(more, ceil(more * trajectories / slots) if slots else None)
