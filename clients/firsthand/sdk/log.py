"""Reads the ledger's log. Everything returned is the server's word until a verifier has checked it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import grpc

from firsthand.sdk.channel import StatusError
from firsthand_proto.errors import FormatError
from firsthand_proto.v1 import log_pb2 as messages


class LogClient:
    def __init__(self, call: Callable[[str, object], Any]) -> None:
        self._call = call
        self._at_once = False

    @contextmanager
    def without_waiting(self) -> Iterator[None]:
        """Meanwhile, asking for a stamped checkpoint does not wait for the authority's next turn."""
        before, self._at_once = self._at_once, True
        try:
            yield
        finally:
            self._at_once = before

    def describe(self) -> messages.Description:
        description: messages.Description = self._call("Describe", messages.DescribeRequest())
        return description

    def seal(self) -> messages.Checkpoint:
        checkpoint: messages.Checkpoint = self._call("Seal", messages.SealRequest())
        return checkpoint

    def checkpoint(self, min_size: int = 0, stamped: bool = False) -> messages.Checkpoint | None:
        """The newest, or with `min_size` the earliest of at least that size."""
        try:
            request = messages.GetCheckpointRequest(min_size=min_size, stamped=stamped, at_once=self._at_once)
            checkpoint: messages.Checkpoint = self._call("GetCheckpoint", request)
        except StatusError as error:
            if error.code is grpc.StatusCode.NOT_FOUND:
                return None
            raise
        return checkpoint

    def checkpoints(self, after_size: int = 0) -> Iterator[messages.Checkpoint]:
        while page := self._call(
            "ListCheckpoints", messages.ListCheckpointsRequest(after_size=after_size)
        ).checkpoints:
            yield from page
            after_size = advanced(after_size, page[-1].size)

    def leaves(self, start: int = 0, run: str = "", identities: bool = False) -> Iterator[messages.Leaf]:
        request = messages.ListLeavesRequest(
            start=start, run=run, identities=identities, team_enrolments=True
        )
        while page := self._call("ListLeaves", request).leaves:
            yield from page
            request.start = advanced(request.start, page[-1].index + 1)

    def inclusion(self, index: int, size: int) -> list[bytes]:
        return list(
            self._call("ProveInclusion", messages.ProveInclusionRequest(index=index, size=size)).hashes
        )

    def consistency(self, old: int, new: int) -> list[bytes]:
        request = messages.ProveConsistencyRequest(old_size=old, new_size=new)
        return list(self._call("ProveConsistency", request).hashes)

    def note_anchor(self, target: str, size: int) -> None:
        self._call("NoteAnchor", messages.NoteAnchorRequest(target=target, size=size))


def advanced(before: int, after: int) -> int:
    """Keeps a dishonest server from paging a reader in a circle."""
    if after <= before:
        raise FormatError("the ledger's pages do not advance")
    return after
