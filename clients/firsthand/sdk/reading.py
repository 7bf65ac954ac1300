"""Reads runs and events. Everything returned is the server's word until a verifier has checked it."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from math import inf
from typing import Any

import grpc

from firsthand.sdk.channel import Servers, StatusError, bearer, is_passing, unreachable
from firsthand.sdk.keyring import Keyring
from firsthand.sdk.log import advanced
from firsthand_ledger.credentials import Credential
from firsthand_proto.errors import FirsthandError, FormatError, RefusedError
from firsthand_proto.events import ERASURE, Event, Standing
from firsthand_proto.evidence import RunEvidence
from firsthand_proto.statements import Closing, Head, Manifest, Signed
from firsthand_proto.v1 import ledger_pb2 as messages
from firsthand_proto.verify.scope import Scope

_SHORTEST_UNMISTAKABLE_PREFIX = 8
_FOLLOW_PATIENCE_SECONDS = 30
_POLL_SECONDS = 0.2


class NoSuchRunError(FirsthandError):
    pass


@dataclass(frozen=True)
class RunInfo:
    id: str
    name: str
    number: int
    received_us: int
    verdict: str
    signed_manifest: bytes
    signed_closing: bytes
    erased: bool
    erasure_unfinished: bool
    team: str = ""
    held: bool = False

    @cached_property
    def manifest(self) -> Manifest:
        return Signed.decode(self.signed_manifest).read(Manifest)

    @cached_property
    def closing(self) -> Closing | None:
        return Signed.decode(self.signed_closing).read(Closing) if self.closed else None

    @property
    def closed(self) -> bool:
        return bool(self.signed_closing)


@dataclass(frozen=True)
class _Chain:
    read: Callable[[], Iterator[Event]]

    def __iter__(self) -> Iterator[Event]:
        return self.read()


class Reader:
    def __init__(self, servers: Servers, keyring: Keyring) -> None:
        self._servers, self._keyring = servers, keyring

    @property
    def reader(self) -> Credential:
        """The credential that runs are found with."""
        return self._keyring.widest().credential

    @property
    def scope(self) -> Scope:
        """The runs that this host may read."""
        if self.reader.standing is Standing.AUDITOR:
            return Scope(team=self.reader.team)
        return Scope(writer=self.reader.name)

    def runs(self, *, labels: Mapping[str, str] | None = None, **wanted: Any) -> Iterator[RunInfo]:
        """Newest first. The filters are the fields of `SearchRunsRequest`."""
        return map(_as_info, self._search(messages.SearchRunsRequest(labels=labels, **wanted)))

    def runs_with_evidence(self, **wanted: Any) -> Iterator[tuple[RunInfo, RunEvidence | None]]:
        """As `runs`. A small run comes with its evidence, unless it is erased: its disk is asked about too."""
        for run in self._search(messages.SearchRunsRequest(with_events=True, **wanted)):
            chains = {
                chain.writer: [as_event(run.id, chain.writer, event) for event in chain.events]
                for chain in run.chains
            }
            evidence = RunEvidence(run.id, run.signed_manifest, run.signed_closing or None, chains)
            yield _as_info(run), evidence if chains and not _is_erased(evidence) else None

    def _search(self, request: messages.SearchRunsRequest) -> Iterator[messages.Run]:
        while page := self._call("SearchRuns", request).runs:
            yield from page
            if request.before_number:
                advanced(page[-1].number, request.before_number)
            if page[-1].number <= 1:
                return
            request.before_number = page[-1].number

    def resolve(self, reference: str) -> RunInfo:
        """`last`, an id, a name (its newest run), or the start of an id."""
        if reference == "last":
            if last := next(self.runs(limit=1), None):
                return last
            raise NoSuchRunError(
                "the ledger has no run yet; make one with `firsthand run` or `firsthand demo`"
            )
        could_be_id = re.fullmatch("[0-9a-fA-F]{1,64}", reference)
        by_id = list(islice(self.runs(id_prefix=reference, limit=2), 2)) if could_be_id else []
        could_be_name = reference and not re.search("[\0\ud800-\udfff]", reference)
        named = next(self.runs(name=reference, limit=1), None) if could_be_name else None
        if by_id and len(reference) == len(by_id[0].id):
            return by_id[0]
        # A run must not be able to take another's place by naming itself after its id.
        if named and (not by_id or len(reference) < _SHORTEST_UNMISTAKABLE_PREFIX):
            return named
        if len(by_id) == 1 and not named:
            return by_id[0]
        if by_id:
            raise FirsthandError(f"{reference!r} fits more than one run; give more of the id")
        raise NoSuchRunError(f"no run has the name or id {reference!r}; `firsthand runs` lists them")

    def heads(self, run: str) -> list[Head]:
        found = self._call("GetHeads", messages.GetHeadsRequest(run=run)).heads
        return [Head(head.writer, head.seq, head.hash) for head in found]

    def events(self, run: str, writer: str, after_seq: int = 0, last_seq: float = inf) -> Iterator[Event]:
        request = messages.ReadEventsRequest(run=run, writer=writer, after_seq=after_seq)
        token = self._keyring.reader_of(writer).credential.token
        while request.after_seq < last_seq and (
            page := self._servers.call("ReadEvents", request, token).events
        ):
            yield from (as_event(run, writer, event) for event in page if event.seq <= last_seq)
            request.after_seq = advanced(request.after_seq, page[-1].seq)

    def follow(self, run: str) -> Iterator[Event]:
        """Every event of the run, and then each new one, until the run is closed."""
        return self._stream(run) if self.reader.standing is Standing.AUDITOR else self._poll(run)

    def _poll(self, run: str) -> Iterator[Event]:
        """A stream has one credential, and a host needs one for each chain."""
        seen: dict[str, int] = {}
        while True:
            info = self.resolve(run)  # asked first, so that no last event is missed
            self._check_readable(info)
            for head in self.heads(info.id):
                if head.seq > seen.get(head.writer, 0):
                    for event in self.events(info.id, head.writer, seen.get(head.writer, 0)):
                        seen[head.writer] = event.seq
                        yield event
            if info.closed:
                return
            time.sleep(_POLL_SECONDS)

    def _stream(self, run: str) -> Iterator[Event]:
        request = messages.FollowEventsRequest(run=run)
        attempts = self._servers.attempts(_FOLLOW_PATIENCE_SECONDS)
        server = next(attempts)
        while True:
            pages = server.calls["FollowEvents"](
                request, metadata=bearer(self._keyring.widest().credential.token)
            )
            try:
                for page in pages:
                    for event in page.events:
                        request.after_seq[page.writer] = event.seq
                        yield as_event(run, page.writer, event)
                    attempts = self._servers.attempts(_FOLLOW_PATIENCE_SECONDS)
                return
            except grpc.RpcError as error:
                if not is_passing(error):
                    raise StatusError(error) from None
                if (following := next(attempts, None)) is None:
                    raise unreachable(server, error) from None
                server = following
            finally:
                pages.cancel()

    def evidence(self, run: str) -> RunEvidence:
        """The run as it stands now. Its chains are fetched anew each time that they are iterated."""
        info = self.resolve(run)
        self._check_readable(info)
        heads = self.heads(info.id)
        if not info.closed and (again := self.resolve(info.id)).closed:
            info, heads = again, self.heads(info.id)  # so that no annex is seen without its closing
        chains = {head.writer: self._chain(info.id, head) for head in heads}
        is_unfinished = info.erasure_unfinished or (info.erased and self._is_still_spooled(info.id))
        return RunEvidence(info.id, info.signed_manifest, info.signed_closing or None, chains, is_unfinished)

    def _check_readable(self, info: RunInfo) -> None:
        """A part of a run must never be taken for the whole."""
        if self.reader.standing is Standing.AUDITOR:
            return
        with suppress(FormatError):  # the verifier reports a damaged manifest
            lacking = [each.name for each in info.manifest.writers if not self._keyring.holds(each.name)]
            if lacking and info.manifest.agent != self.reader.name:
                raise RefusedError(
                    f"to read run {info.id[:12]}, this host needs a credential of auditor standing, or those "
                    f"of all the run's writers; it lacks {', '.join(lacking)}"
                )

    def _is_still_spooled(self, run: str) -> bool:
        """Whether this host's spool holds some of the run. A reader that has a home knows."""
        return False

    def _chain(self, run: str, head: Head) -> _Chain:
        return _Chain(lambda: self.events(run, head.writer, last_seq=head.seq))

    def _call(self, method: str, request: object) -> Any:
        return self._servers.call(method, request, self._keyring.widest().credential.token)


def _as_info(run: messages.Run) -> RunInfo:
    return RunInfo(*(getattr(run, field) for field in RunInfo.__dataclass_fields__))


def _is_erased(evidence: RunEvidence) -> bool:
    return any(event.kind == ERASURE for chain in evidence.chains.values() for event in chain)


def as_event(run: str, writer: str, event: messages.Event) -> Event:
    return Event(
        run,
        writer,
        event.seq,
        event.kind,
        event.time_us,
        event.prev,
        event.salt or (b"" if event.HasField("salt") else None),
        event.payload or (b"" if event.HasField("payload") else None),
        event.commitment,
        event.hash,
        event.signature,
        event.received_us,
    )
