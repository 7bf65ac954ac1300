"""RFC 6962 Merkle trees: hashes, proofs and their checks.

A *node* is `(level, index)`: the complete subtree over leaves `index << level` up to
`(index + 1) << level`. A node's hash never changes, so a store only appends. Each prover asks its
store once, for O(log n) nodes.
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from firsthand_proto.errors import FormatError, VerificationError

Node = tuple[int, int]
ReadNodes = Callable[[list[Node]], Sequence[bytes]]
_Span = tuple[int, int]

HASH_BYTES = 32
EMPTY_ROOT = hashlib.sha256().digest()


def leaf_hash(leaf: bytes) -> bytes:
    return hashlib.sha256(b"\x00" + leaf).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(b"\x01" + left + right).digest()


def root_hash(size: int, read: ReadNodes) -> bytes:
    return _span_hashes([(0, size)], read)[0] if size else EMPTY_ROOT


def new_nodes(size: int, leaf_hashes: Iterable[bytes], read: ReadNodes) -> list[tuple[int, int, bytes]]:
    """The `(level, index, hash)` rows that these leaves complete when added to a tree of `size`."""
    frontier = Frontier(size, list(read(_cover(0, size))) if size else [])
    return [node for leaf in leaf_hashes for node in frontier.append(leaf)]


def inclusion_proof(index: int, size: int, read: ReadNodes) -> list[bytes]:
    if not 0 <= index < size:
        raise FormatError(f"a tree of {size} leaves has no leaf {index}")
    return _span_hashes(_path_to_leaf(index, size), read)


def verify_inclusion(index: int, size: int, leaf: bytes, proof: Sequence[bytes], root: bytes) -> None:
    """Raises unless `leaf`, a leaf hash, is at `index` in the tree of `size` with this root."""
    if not 0 <= index < size:
        raise VerificationError(f"a tree of {size} leaves has no leaf {index}")
    siblings = _path_to_leaf(index, size)
    _require_hashes([leaf, *proof], len(siblings) + 1)
    found = leaf
    for (start, _), sibling in zip(siblings, proof, strict=True):
        found = node_hash(found, sibling) if start > index else node_hash(sibling, found)
    if found != root:
        raise VerificationError(f"the proof does not place leaf {index} in the tree of {size} leaves")


def consistency_proof(old: int, new: int, read: ReadNodes) -> list[bytes]:
    if not 0 <= old <= new:
        raise FormatError(f"a tree of {old} leaves cannot grow into one of {new}")
    if old in (0, new):
        return []
    shared, siblings = _path_to_prefix(old, new)
    return _span_hashes(siblings if shared[0] == 0 else [shared, *siblings], read)


def verify_consistency(old: int, new: int, proof: Sequence[bytes], old_root: bytes, new_root: bytes) -> None:
    """Raises unless the tree of `new` leaves begins with the tree of `old` leaves.

    A proof from the empty tree shows nothing, and is refused; `note.verify_extension` allows that step.
    """
    if not 0 < old <= new:
        raise VerificationError(f"no proof leads from a tree of {old} leaves to one of {new}")
    if old == new:
        _require_hashes(proof, 0)
        if old_root != new_root:
            raise VerificationError(f"two trees of {old} leaves have different roots")
        return
    shared, siblings = _path_to_prefix(old, new)
    # The proof leaves out the shared subtree when that is the whole of the old tree.
    hashes = [old_root, *proof] if shared[0] == 0 else list(proof)
    _require_hashes(hashes, len(siblings) + 1)
    before = after = hashes[0]
    for (start, _), sibling in zip(siblings, hashes[1:], strict=True):
        if start >= old:
            after = node_hash(after, sibling)
        else:
            before, after = node_hash(sibling, before), node_hash(sibling, after)
    if (before, after) != (old_root, new_root):
        raise VerificationError(f"the tree of {new} leaves does not extend the tree of {old}")


@dataclass
class Frontier:
    """A growing tree in O(log n) memory: the hashes of its largest complete subtrees, left to right."""

    size: int
    hashes: list[bytes]

    def append(self, leaf: bytes) -> list[tuple[int, int, bytes]]:
        """Adds a leaf hash, and returns the nodes that it completes."""
        level, index, current = 0, self.size, leaf
        completed = [(level, index, current)]
        while index & 1:
            level, index, current = level + 1, index >> 1, node_hash(self.hashes.pop(), current)
            completed.append((level, index, current))
        self.hashes.append(current)
        self.size += 1
        return completed

    def root(self) -> bytes:
        return _fold(self.hashes) if self.size else EMPTY_ROOT


class MemoryTree:
    """A whole tree in memory. Pass its `read` to the provers."""

    def __init__(self, leaf_hashes: Iterable[bytes] = ()) -> None:
        self._frontier = Frontier(0, [])
        self._nodes: dict[Node, bytes] = {}
        for leaf in leaf_hashes:
            self.append(leaf)

    @property
    def size(self) -> int:
        return self._frontier.size

    def append(self, leaf: bytes) -> None:
        self._nodes.update(((level, index), value) for level, index, value in self._frontier.append(leaf))

    def read(self, nodes: list[Node]) -> list[bytes]:
        return [self._nodes[node] for node in nodes]


def _descend(start: int, end: int, leaf: int) -> tuple[_Span, _Span]:
    """Splits a span as RFC 6962 does, into the part that holds `leaf` and its sibling."""
    middle = start + (1 << (end - start - 1).bit_length() - 1)
    return ((start, middle), (middle, end)) if leaf < middle else ((middle, end), (start, middle))


def _path_to_leaf(index: int, size: int) -> list[_Span]:
    """The siblings of a leaf and its ancestors, lowest first."""
    span, siblings = (0, size), []
    while span[1] - span[0] > 1:
        span, sibling = _descend(*span, index)
        siblings.append(sibling)
    return siblings[::-1]


def _path_to_prefix(old: int, new: int) -> tuple[_Span, list[_Span]]:
    """The largest subtree that ends where the old tree does, and the siblings above it, lowest first."""
    span, siblings = (0, new), []
    while span[1] != old:
        span, sibling = _descend(*span, old - 1)
        siblings.append(sibling)
    return span, siblings[::-1]


def _cover(start: int, end: int) -> list[Node]:
    nodes = []
    while start < end:
        level = (end - start).bit_length() - 1
        nodes.append((level, start >> level))
        start += 1 << level
    return nodes


def _span_hashes(spans: list[_Span], read: ReadNodes) -> list[bytes]:
    covers = [_cover(*span) for span in spans]
    wanted = [node for cover in covers for node in cover]
    stored = dict(zip(wanted, read(wanted) if wanted else [], strict=True))
    return [_fold([stored[node] for node in cover]) for cover in covers]


def _fold(hashes: Sequence[bytes]) -> bytes:
    result = hashes[-1]
    for left in reversed(hashes[:-1]):
        result = node_hash(left, result)
    return result


def _require_hashes(hashes: Sequence[bytes], count: int) -> None:
    if len(hashes) != count or any(len(value) != HASH_BYTES for value in hashes):
        raise VerificationError("the proof has the wrong length for these tree sizes")
