"""Delivers closings, keeps their receipts, and delivers whatever earlier commands had to leave in the spool."""

import copy
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Self

import grpc

from firsthand.home import Home
from firsthand.sdk import spool
from firsthand.sdk.channel import Servers, StatusError
from firsthand.sdk.forgetting import forget, run_of, runs_in
from firsthand.sdk.keyring import Identity, Keyring
from firsthand.sdk.link import append_once
from firsthand.sdk.reading import Reader
from firsthand.sdk.waiting import REFUSED, WaitingRun, waiting_runs
from firsthand_ledger.files import private_folder, write_private
from firsthand_proto.errors import (
    FirsthandError,
    FormatError,
    RefusedError,
    UnreachableError,
    VerificationError,
)
from firsthand_proto.statements import Closing, Manifest, Receipt, Signed
from firsthand_proto.v1.ledger_pb2 import CloseRunRequest, OpenRunRequest

log = logging.getLogger("firsthand")

_GROUP_BYTES = 512 << 10  # one commit for many small records, and within a request's limit of events


class Deliveries:
    def __init__(self, home: Home, origin: str, servers: Servers, keyring: Keyring) -> None:
        self._home, self._origin, self._servers, self._keyring = home, origin, servers, keyring
        self.folder = home.spool(origin)
        self.refused = self.folder / REFUSED
        self._explained: set[str] = set()

    def of(self, waiting: WaitingRun) -> Self:
        """The same, for the folder of a run that opened in the spool."""
        own = copy.copy(self)
        own.folder = waiting.folder
        return own

    def open(self, waiting: WaitingRun, opener: Identity) -> None:
        """Hands the ledger a run that opened in the spool."""
        opener.reload()
        request = OpenRunRequest(signed_manifest=waiting.opening.read_bytes())
        self._servers.call("OpenRun", request, opener.credential.token)
        waiting.opening.unlink()

    def close(self, closing: Signed, closer: Identity, patience: float) -> None:
        request, run = CloseRunRequest(signed_closing=closing.encode()), closing.read(Closing).run
        closer.reload()
        answer = self._servers.call("CloseRun", request, closer.credential.token, patience).signed_receipt
        signed = Signed.decode(answer)
        signed.verify()
        receipt = signed.read(Receipt)
        if (receipt.ledger, receipt.run, receipt.closing) != (self._origin, run, closing.digest):
            raise VerificationError("the ledger's receipt is for another closing")
        write_private(self._home.receipts(self._origin) / f"{run}.receipt", answer)

    def close_later(self, closing: Signed) -> None:
        write_private(self.folder / f"{closing.read(Closing).run}.closing", closing.encode())

    def catch_up(self) -> None:
        """Never fails the command that it rides on: what cannot be delivered stays, and holds up nothing else."""
        with suppress(UnreachableError), _reporting(self.folder):
            self._deliver_folder()
            for waiting in waiting_runs(self.folder):
                with _reporting(waiting.folder):
                    self._deliver_run(waiting)
            self._forget_erased_runs()

    def forget(self, run: str) -> list[Path]:
        """Drops an erased run's events from this host. Returns the files that may still hold some."""
        return forget(self.folder, run)

    def _deliver_run(self, waiting: WaitingRun) -> None:
        if waiting.run in self._explained:
            return
        try:
            if waiting.opening.exists():
                manifest = Signed.decode(waiting.opening.read_bytes()).read(Manifest)
                self.open(waiting, self._keyring.named(manifest.opener))
        except RefusedError as refusal:
            waiting.set_aside()
            self._explained.add(waiting.run)
            log.warning("firsthand: %s", waiting.explain(refusal))
        else:
            self.of(waiting)._deliver_folder()

    def _deliver_folder(self) -> None:
        for writer, path, file in spool.orphans(self.folder):
            with _reporting(path):
                self._deliver_events(writer, path, file)
        for path in self.folder.glob("*.closing"):
            with _reporting(path):
                self._deliver_closing(path)

    def _forget_erased_runs(self) -> None:
        refused: set[str] = set()
        for path in self.refused.glob("*.spool"):
            with suppress(FormatError):  # reported when it was put there
                refused |= runs_in(path)
        for run in refused:
            if any(info.erased for info in Reader(self._servers, self._keyring).runs(id_prefix=run)):
                self.forget(run)

    def _deliver_events(self, writer: str, path: Path, file: BinaryIO) -> None:
        token = self._keyring.named(writer).credential.token
        refusal: FirsthandError | None = None
        group: list[bytes] = []
        size = 0
        try:
            for record in spool.records(file):
                group.append(record)
                if (size := size + len(record)) >= _GROUP_BYTES:
                    refusal, group, size = self._send(group, token) or refusal, [], 0
        except FormatError as error:
            refusal = error
        refusal = (self._send(group, token) if group else None) or refusal
        if refusal:
            kept = path.rename(private_folder(self.refused) / path.name)
            log.warning("some spooled events were not delivered (%s); they are kept in %s", refusal, kept)
        else:
            path.unlink()

    def _send(self, records: list[bytes], token: str) -> StatusError | None:
        """Returns the refusal of a run, if there was one. The other runs' records are delivered all the same."""
        try:
            append_once(self._servers, b"".join(records), token, patience=0)
        except StatusError as error:
            if not error.run:
                raise
            others = [record for record in records if run_of(record) != error.run]
            if 0 < len(others) < len(records):
                self._send(others, token)
            return error
        return None

    def _deliver_closing(self, path: Path) -> None:
        try:
            closing = Signed.decode(path.read_bytes())
            self.close(closing, self._keyring.named(closing.read(Closing).closer), patience=0)
        except FileNotFoundError:
            return  # another command was quicker
        except StatusError as error:
            if error.code is grpc.StatusCode.FAILED_PRECONDITION:
                return  # its events are still in a running process's spool
            if error.code is not grpc.StatusCode.ALREADY_EXISTS:
                raise
        path.unlink(missing_ok=True)


@contextmanager
def _reporting(path: Path) -> Iterator[None]:
    """Carries on past any failure but an outage, which would only repeat."""
    try:
        yield
    except UnreachableError:
        raise
    except (FirsthandError, OSError) as error:
        log.warning("%s is kept, and was not delivered: %s", path, error)
