"""The gateway's connection to the ledger: who an agent is, and the runs that an earlier process left open.

Each process holds a locked file with a random name, and the nonce of each run that it opens begins with that
name. A file that nobody holds is a dead process's, and the ledger itself says which runs that one left open.
So nothing has to be written here for each run, and gateways that share a credential leave each other alone.
"""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import grpc

from firsthand.home import Home
from firsthand.sdk.channel import PATIENCE_SECONDS, StatusError, bearer
from firsthand.sdk.choosing import choose_server
from firsthand.sdk.forgetting import holding
from firsthand.sdk.ledger import Ledger
from firsthand.sdk.opened import OpenRun
from firsthand.sdk.reading import RunInfo
from firsthand_ledger.files import private_folder, sync_folder, try_lock
from firsthand_proto.errors import UnreachableError
from firsthand_proto.events import Standing
from firsthand_proto.statements import Closing, Signed
from firsthand_proto.text import now_us
from firsthand_proto.v1 import ledger_pb2 as messages

log = logging.getLogger(__name__)

_STANDINGS = (Standing.MODEL, Standing.HARNESS)  # the first opens and closes
_TOKEN = re.compile(r"[!-~]{1,200}")
_ANSWER_SECONDS = 5
_MARK_BYTES, _NONCE_BYTES = 8, 16


class GatewayLedger(Ledger):
    """It writes both chains of a run, since an agent that speaks OTLP or plain HTTP cannot sign."""

    def __init__(self, home: Home) -> None:
        super().__init__(choose_server(None, home, create=True), home, catch_up=False)
        try:
            for standing in _STANDINGS:
                self._keyring.presumed(standing, {})  # raises if there is no such credential
            with suppress(UnreachableError):  # it may start after the gateway
                self.check_own_credentials()
            self._marks = private_folder(self._deliveries.folder / "gateways")
            self._mark = self._hold_a_mark()
        except BaseException:
            self.close()
            raise

    def check_own_credentials(self) -> None:
        """Raises unless the ledger answers, and accepts both of the gateway's writers."""
        for standing in _STANDINGS:
            identity = self._keyring.of_standing(standing)
            identity.reload()
            self._ask_who(identity.credential.token)

    def identify(self, token: str) -> messages.Writer | None:
        """The writer of a token, or None if it is unknown, replaced or revoked."""
        try:
            return self._ask_who(token) if _TOKEN.fullmatch(token) else None
        except StatusError as error:
            if error.code is grpc.StatusCode.UNAUTHENTICATED:
                return None
            raise

    def open_for(
        self, agent: str, token: str, name: str, labels: Mapping[str, str], upstream: str
    ) -> OpenRun:
        """Opens a run on behalf of the agent that has this name and token."""
        return self.open(
            _STANDINGS,
            agent_token=token,
            nonce=self._mark + os.urandom(_NONCE_BYTES),
            name=name,
            labels=labels,
            upstream=upstream,
            isolation="none",
            witnesses={"model": "gateway", "environment": "none", "agent": agent},
        )

    def tidy_up(self) -> Iterator[str]:
        """Delivers what waits in the spool, then closes and yields each run that a dead gateway left open."""
        self._deliveries.catch_up()
        for path in self._marks.glob("*.gateway"):
            with suppress(FileNotFoundError), path.open("rb") as file:
                if try_lock(file):
                    yield from self._close_runs_of(path)

    def _close_runs_of(self, mark: Path) -> Iterator[str]:
        left = [run for run in self.runs(closed=False) if run.manifest.nonce.hex().startswith(mark.stem)]
        # A closing would shut out the acknowledged events that are still on their way.
        delivered = [run for run in left if not self._is_on_its_way(run.id)]
        for run in delivered:
            try:
                self._close_as_it_stands(run)
                yield run.id
            except StatusError as error:
                if error.code is not grpc.StatusCode.PERMISSION_DENIED:
                    raise
                log.warning("an auditor must close this run", extra={"run": run.id, "cause": str(error)})
        if len(delivered) == len(left):
            mark.unlink()

    def _is_on_its_way(self, run: str) -> bool:
        folder = self._deliveries.folder
        return any(path.parent == folder for path in holding(folder, run))

    def _close_as_it_stands(self, run: RunInfo) -> None:
        """It ends no chain, so an audit knows that the end of the run may have been missed."""
        opener = self._keyring.named(run.manifest.opener)
        closing = Closing(run.id, run.manifest.opener, now_us(), self._final_heads(run))
        self._deliveries.close(Signed.by(opener.credential.key, closing), opener, PATIENCE_SECONDS)

    def _hold_a_mark(self) -> bytes:
        mark = os.urandom(_MARK_BYTES)
        draft = self._marks / f"{mark.hex()}.draft"  # locked before it gets its name
        try_lock(self._resources.enter_context(draft.open("wb")))
        draft.rename(draft.with_suffix(".gateway"))
        sync_folder(self._marks)
        return mark

    def _ask_who(self, token: str) -> messages.Writer:
        request, metadata = messages.GetWriterRequest(), bearer(token)
        writer: messages.Writer = self._servers.retrying(
            lambda server: server.calls["GetWriter"](request, _ANSWER_SECONDS, metadata), patience=1
        )
        return writer
