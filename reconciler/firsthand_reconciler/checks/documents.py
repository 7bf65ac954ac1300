"""Finds, for each file or session that the ledger copied, the one that was handed in for it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from posixpath import basename
from typing import NamedTuple

from firsthand_reconciler.records.record import Document, Entry
from firsthand_reconciler.records.values import canonical


class _Fit(NamedTuple):
    """How well two documents match. The greater is the better."""

    is_renamed_at_most: bool  # the same file name, and most entries in common
    share: float  # of the filed entries that the other has too
    has_same_name: bool
    has_same_path: bool
    filed: int
    handed: int


def spelled(entries: Sequence[Entry]) -> list[str]:
    """Entries as values, whatever their indentation and the order of their keys."""
    return [canonical(entry.value) for entry in entries]


def pair_documents(filed: Sequence[Document], handed: Sequence[Document]) -> dict[int, int]:
    """For the index of a filed document, that of a handed one: by what they have in common, then by name."""
    if len(filed) == len(handed) == 1:
        return {0: 0}
    pairs: dict[int, int] = {}
    taken = set()
    for fit in sorted(_fits(filed, handed), reverse=True):
        if fit.filed not in pairs and fit.handed not in taken:
            pairs[fit.filed] = fit.handed
            taken.add(fit.handed)
    return dict(sorted(pairs.items()))


def _fits(filed: Sequence[Document], handed: Sequence[Document]) -> list[_Fit]:
    holders: dict[str, list[int]] = defaultdict(list)
    namesakes: dict[str, set[int]] = defaultdict(set)
    for j, document in enumerate(handed):
        namesakes[basename(document.name)].add(j)
        for entry in set(spelled(document.entries)):
            holders[entry].append(j)
    fits = []
    for i, document in enumerate(filed):
        shared = Counter(j for entry in set(spelled(document.entries)) for j in holders.get(entry, ()))
        named = namesakes[basename(document.name)]
        for j in named | shared.keys():
            share = shared[j] / max(1, len(document.entries))
            fits.append(
                _Fit(j in named and share > 0.5, share, j in named, handed[j].name == document.name, i, j)
            )
    return fits
