"""The calls of the ledger's index. What an entry says is the business of `firsthand.auditing.index`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from firsthand_proto.errors import FormatError
from firsthand_proto.v1 import index_pb2 as messages
from firsthand_proto.v1.ledger_pb2 import SearchRunsRequest


class IndexClient:
    """`version` is the format of entries that the caller reads. An older entry counts as none."""

    def __init__(self, call: Callable[[str, object], Any]) -> None:
        self._call = call

    def unindexed(self, version: int, **filters: Any) -> messages.ListUnindexedResponse:
        """The runs without an entry. The filters are the fields of `SearchRunsRequest`."""
        request = messages.ListUnindexedRequest(format=version, among=SearchRunsRequest(**filters))
        response: messages.ListUnindexedResponse = self._call("ListUnindexed", request)
        return response

    def store(self, entry: messages.Entry) -> None:
        """Replaces a run's entry, or with format 0 removes it."""
        self._call("StoreEntry", entry)

    def find(self, tokens: Iterable[int], *, any_one: bool) -> list[str]:
        """The ids of the runs that hold all of the tokens, or any one, newest first."""
        request = messages.FindRunsRequest(tokens=tokens, any=any_one)
        return list(self._call("FindRuns", request).runs)

    def entries(self, version: int, runs: Sequence[str], **parts: Any) -> Iterator[messages.Entry]:
        """The entries of those runs that have one. The parts are the other fields of `ReadEntriesRequest`."""
        while runs:
            page = self._call("ReadEntries", messages.ReadEntriesRequest(format=version, runs=runs, **parts))
            if len(page.remaining) >= len(runs):
                raise FormatError("the ledger's index gives the same page again and again")
            yield from page.entries
            runs = page.remaining
