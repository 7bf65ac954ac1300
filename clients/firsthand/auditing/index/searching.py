"""Keeps the ledger's index up to date, and searches it.

A run that a search neither compared nor could rule out by its tokens is counted as uncovered.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from math import inf
from pathlib import Path
from typing import Any

from firsthand.auditing.index.found import Found, Match, Uncovered
from firsthand.auditing.index.packing import pack, unpack
from firsthand.sdk.channel import StatusError
from firsthand.sdk.ledger import Ledger
from firsthand.sdk.reading import RunInfo
from firsthand_proto.errors import FirsthandError, UnreachableError, VerificationError
from firsthand_proto.v1 import index_pb2
from firsthand_proto.v1.conventions import MAX_ENTRY_BYTES
from firsthand_reconciler.index.entry import FORMAT, Entry, Summary
from firsthand_reconciler.index.query import Query

MOST_UNSTORED = 200
_BATCH_RUNS = 200
_LISTING_SECONDS = 5


class Index:
    """Only an auditor may write the index. For anyone else, the runs that it lacks are read on the spot.

    `filters` are always the fields of `SearchRunsRequest`.
    """

    def __init__(
        self, ledger: Ledger, trust: Path | None = None, progress: Callable[[int, int], None] | None = None
    ) -> None:
        self._ledger, self._trust = ledger, trust
        self._progress = progress or (lambda done, total: None)
        self._unstored: dict[str, Entry] = {}
        self._failed: dict[str, str] = {}
        self.stored = 0  # entries that it has written
        self.refusal: str | None = None  # why the ledger last did not take one

    def update(self, *, rebuild: bool = False, **filters: Any) -> Uncovered:
        """Gives an entry to each closed run that has none, or with `rebuild` to each closed run."""
        lacking = self._ledger.index.unindexed(FORMAT, **filters)
        runs = list(lacking.closed)
        if rebuild:
            runs = [run.id for run in self._ledger.runs(**filters) if run.closed and not run.erased]
        waiting = self._add_all(runs)
        failed = {run: self._failed[run] for run in runs if run in self._failed}
        return Uncovered(list(lacking.open), lacking.erased, failed, waiting)

    def search(self, query: Query, limit: int | None = None, **filters: Any) -> Found:
        """The runs that match, once the index is up to date."""
        uncovered = self.update(**filters)
        if query.tokens:
            runs = self._among(self._ledger.index.find(query.tokens, any_one=False), filters)
        else:
            runs = self._ledger.runs(**filters)
        entries = self._entries(runs, commands=bool(query.command), files=bool(query.path))
        matches = (Match(run, entry.summary) for run, entry in entries if query.matches(entry))
        return Found(list(islice(matches, limit)), uncovered)

    def with_any(self, tokens: Iterable[int], **filters: Any) -> Found:
        """The runs that hold one of the tokens, once the index is up to date."""
        wanted, uncovered = frozenset(tokens), self.update(**filters)
        runs = self._among(self._ledger.index.find(wanted, any_one=True), filters)
        matches = [
            Match(run, entry.summary, entry.tokens & wanted)
            for run, entry in self._entries(runs, tokens=wanted)
            if not wanted.isdisjoint(entry.tokens)
        ]
        return Found(matches, uncovered)

    def summaries(self, runs: Sequence[RunInfo]) -> tuple[dict[str, Summary], Uncovered]:
        """For a listing, which spends only a few seconds on indexing. Open and erased runs have none."""
        summaries = {run.id: entry.summary for run, entry in self._entries(runs)}
        lacking = [run.id for run in runs if run.closed and not run.erased and run.id not in summaries]
        waiting = self._add_all(lacking, time.monotonic() + _LISTING_SECONDS)
        added = set(lacking).difference(waiting)
        entries = self._entries(run for run in runs if run.id in added)
        return summaries | {run.id: entry.summary for run, entry in entries}, Uncovered(
            failed=dict(self._failed), waiting=waiting
        )

    def _add_all(self, runs: Sequence[str], deadline: float = inf) -> list[str]:
        """Returns the runs that it did not get to."""
        runs = [run for run in runs if run not in self._unstored and run not in self._failed]
        for done, run in enumerate(runs):
            if time.monotonic() > deadline or (self.refusal and len(self._unstored) >= MOST_UNSTORED):
                return runs[done:]
            self._progress(done, len(runs))
            self._add(run)
        return []

    def _add(self, run: str) -> None:
        from firsthand.auditing.index.indexing import make_entry  # a search that adds nothing starts sooner

        try:
            made = make_entry(self._ledger, run, self._trust)
        except UnreachableError:
            raise
        except VerificationError as error:
            self._failed[run] = str(error)
            with suppress(StatusError):
                self._ledger.index.store(index_pb2.Entry(run=run))
        except FirsthandError as error:
            self._failed[run] = str(error)
        except Exception as error:  # a run is an agent's writing, and must not be able to stop a search
            self._failed[run] = f"Internal error ({type(error).__name__}); audit this run by itself."
        else:
            if made.is_provisional or not self._store(pack(run, made.entry)):
                self._unstored[run] = made.entry

    def _store(self, entry: index_pb2.Entry) -> bool:
        if entry.ByteSize() > MAX_ENTRY_BYTES:
            return False
        try:
            self._ledger.index.store(entry)
        except StatusError as error:
            self.refusal = str(error)
            return False
        self.stored += 1
        return True

    def _among(self, found: Sequence[str], filters: dict[str, Any]) -> Iterator[RunInfo]:
        """Those of the runs, and of the ones that were read on the spot, that pass the filters."""
        ids = list(dict.fromkeys([*self._unstored, *found]))
        batches = (ids[start : start + _BATCH_RUNS] for start in range(0, len(ids), _BATCH_RUNS))
        runs = (run for batch in batches for run in self._ledger.runs(**filters, ids=batch))
        return iter(sorted(runs, key=lambda run: -run.number)) if self._unstored else runs

    def _entries(self, runs: Iterable[RunInfo], **parts: Any) -> Iterator[tuple[RunInfo, Entry]]:
        remaining = (run for run in runs if not run.erased and run.id not in self._failed)
        while batch := list(islice(remaining, _BATCH_RUNS)):
            pages = self._ledger.index.entries(FORMAT, [run.id for run in batch], **parts)
            stored = {each.run: each for each in pages}
            for run in batch:
                if run.id in self._unstored:
                    yield run, self._unstored[run.id]
                elif run.id in stored:
                    yield run, unpack(stored[run.id])
