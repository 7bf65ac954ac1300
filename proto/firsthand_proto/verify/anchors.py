"""Checkpoints that were kept outside the ledger, held against the tree that it shows today."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from firsthand_proto.errors import FormatError, VerificationError
from firsthand_proto.verify.identities import Identities
from firsthand_proto.verify.notes import Notes


@dataclass(frozen=True)
class Anchored:
    anchor: str
    size: int
    note: bytes


def check_anchors(
    anchors: Iterable[Anchored], roots: Mapping[int, bytes], identities: Identities, notes: Notes
) -> dict[str, int]:
    """The anchors that agree, and how many leaves each fixes. `roots` lacks only sizes past the log's."""
    reach: dict[str, int] = {}
    disagree = set()
    for anchored in anchors:
        name, size = anchored.anchor, anchored.size
        sound = False
        try:
            root = identities.checkpoint(anchored.note, size).root
        except (FormatError, VerificationError) as error:
            notes.tampered("bad_anchor", f"Anchor {name} holds a checkpoint that is not this log's: {error}.")
        else:
            sound = roots.get(size) == root
            if size not in roots:
                message = f"Anchor {name} holds a checkpoint of size {size}, and the log is now shorter."
                notes.tampered("rolled_back", message)
            elif not sound:
                message = f"Anchor {name} holds another log: the checkpoints of size {size} differ."
                notes.tampered("forked", message)
        reach[name] = max(size, reach.get(name, 0))
        if not sound:
            disagree.add(name)
    return {name: size for name, size in reach.items() if name not in disagree}
