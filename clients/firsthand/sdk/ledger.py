"""A connection to the ledger, embedded or shared, with this host's credentials."""

import getpass
import os
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any, Self

import grpc

from firsthand.home import Home
from firsthand.sdk.attendance import Attendance, attending_process
from firsthand.sdk.channel import PATIENCE_SECONDS, Servers, StatusError
from firsthand.sdk.choosing import choose_server
from firsthand.sdk.deliveries import Deliveries
from firsthand.sdk.erasure import wait_until_gone
from firsthand.sdk.forgetting import holding
from firsthand.sdk.index import IndexClient
from firsthand.sdk.keyring import Identity, Keyring
from firsthand.sdk.known import Known, recall, remember
from firsthand.sdk.link import Link, append_once
from firsthand.sdk.log import LogClient
from firsthand.sdk.opened import OpenRun
from firsthand.sdk.reading import Reader, RunInfo, as_event
from firsthand_ledger.credentials import Credential
from firsthand_ledger.embedded import EmbeddedServer
from firsthand_proto.errors import FirsthandError, RefusedError
from firsthand_proto.events import ERASURE, SALT_BYTES, ChainHasher, Event, Standing, commit, head_message
from firsthand_proto.payloads import to_json
from firsthand_proto.statements import Closing, Head, Manifest, Signed
from firsthand_proto.text import now_us
from firsthand_proto.v1 import ledger_pb2 as messages

_NONCE_BYTES = 16
_RACES_FOR_AN_ANNEX = 20
_MAY_NOT_ERASE = "only an auditor enrolled with --may-erase can erase a run"


def connect(server: str | None = None, home: Home | None = None, *, create: bool = False) -> "Ledger":
    """To `server`, else to FIRSTHAND_SERVER, else to the embedded ledger. Close it, or use `with`.

    Only a caller that is about to write may `create` the embedded ledger: an empty one would pass any check.
    """
    home = home or Home.find()
    return Ledger(choose_server(server, home, create=create), home)


class Ledger(Reader):
    def __init__(
        self, server: str, home: Home, embedded: EmbeddedServer | None = None, *, catch_up: bool = True
    ) -> None:
        """With no `server` it uses the `embedded` one, which it starts and stops itself unless that is given."""
        self.home, self.server, self.embedded = home, server, not server
        self._links: dict[Standing, Link] = {}
        self._linking = threading.Lock()
        with ExitStack() as resources:
            if not server and embedded is None:
                embedded = EmbeddedServer(home.embedded)
                resources.callback(embedded.stop)
            servers = (
                Servers(embedded.address, embedded.revive, embedded.wait) if embedded else Servers(server)
            )
            resources.callback(servers.close)
            # `firsthand serve` without a database offers the embedded ledger on a port of this machine.
            own = self.embedded or (servers.local and not home.credentials.exists())
            shared = not own or not home.embedded.exists()
            super().__init__(
                servers, Keyring(home.credentials if shared else home.embedded_credentials, servers)
            )
            self.log = LogClient(self._call_log)
            self.index = IndexClient(self._call)
            if catch_up and self._keyring.saved:
                self._deliveries.catch_up()
            self._resources = resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    @cached_property
    def origin(self) -> str:
        saved = next(iter(self._keyring.saved.values()), None)
        return saved.ledger if saved else self.log.describe().origin

    def credential(self, standing: Standing) -> Credential:
        return self._keyring.of_standing(standing).credential

    def check_credentials(self) -> None:
        """Raises if the ledger refuses this host's credentials."""
        self._keyring.check()

    def open(self, standings: Sequence[Standing], **facts: Any) -> OpenRun:
        """Opens a run with this host's writers; the first is its opener.

        `facts` are the manifest's, but for the `agent_token` by which a gateway says whose run it is.
        """
        agent_token = facts.pop("agent_token", "")
        links = {standing: self._link(standing) for standing in standings}
        for link in links.values():
            link.identity.reload()
        self._deliveries.catch_up()  # earlier runs first, so that `last` is this one
        identities = [link.identity for link in links.values()]
        signed = self._signed_manifest(identities, facts)
        request = messages.OpenRunRequest(signed_manifest=signed.encode(), agent_token=agent_token)
        self._servers.call("OpenRun", request, identities[0].credential.token)
        manifest = signed.read(Manifest)
        self._note_open(manifest.run, identities[0])
        return OpenRun(manifest, links, self._deliveries)

    def close_abandoned(self, run: str) -> None:
        """Closes a run whose opener died. Its chains have no end, so it stays incomplete."""
        auditor, info = self._keyring.of_standing(Standing.AUDITOR), self.resolve(run)
        if info.closed:
            raise RefusedError(f"run {info.id[:12]} is closed already")
        if process := attending_process(self.home, info.id):
            raise RefusedError(
                f"run {info.id[:12]} is not abandoned: its writers are still active, in process {process} on "
                "this host. Let it end, or stop that process first"
            )
        closing = Closing(info.id, auditor.credential.name, now_us(), self._final_heads(info))
        self._deliveries.close(Signed.by(auditor.credential.key, closing), auditor, PATIENCE_SECONDS)

    def annotate(self, run: str, kind: str, payload: bytes) -> Event:
        """Adds an event to this host's auditor's annex of a closed run. It is durable on return."""
        auditor, info = self.credential(Standing.AUDITOR), self.resolve(run)
        if not info.closed:
            raise RefusedError(
                f"run {info.id[:12]} is not closed. If it was abandoned, use `firsthand close {info.id[:12]}` first."
            )
        for _ in range(_RACES_FOR_AN_ANNEX):
            batch = self._next_in_annex(info, auditor, kind, payload)
            request = messages.AppendRequest(batches=[batch])
            try:
                append_once(self._servers, request.SerializeToString(), auditor.token, PATIENCE_SECONDS)
                return as_event(info.id, auditor.name, batch.events[0])
            except StatusError as error:
                if error.code is not grpc.StatusCode.ALREADY_EXISTS:
                    raise
        raise RefusedError(f"another process keeps writing as {auditor.name}; try again")

    def erase(self, run: str, reason: str, traces: Sequence[str] = ()) -> Event:
        """Records an erasure, which the ledger starts on at once. `finish_erasure` says how it ended."""
        if not reason.strip():
            raise FirsthandError("an erasure needs a reason")
        try:
            return self.annotate(run, ERASURE, _erasure(reason, traces))
        except StatusError as error:
            if error.code is grpc.StatusCode.PERMISSION_DENIED:
                raise RefusedError(_MAY_NOT_ERASE) from error
            raise

    def check_may_erase(self) -> None:
        """Raises unless this host's auditor has the right to erase."""
        token = self.credential(Standing.AUDITOR).token
        if not self._servers.call("GetWriter", messages.GetWriterRequest(), token).may_erase:
            raise RefusedError(_MAY_NOT_ERASE)

    def erase_together(self, runs: Sequence[RunInfo], reason: str) -> None:
        """Records the erasure of all these closed runs, or of none. A refusal names the run that caused it."""
        auditor, record = self.credential(Standing.AUDITOR), _erasure(reason, ())
        request = messages.AppendRequest(
            batches=[self._next_in_annex(run, auditor, ERASURE, record) for run in runs]
        )
        append_once(self._servers, request.SerializeToString(), auditor.token, PATIENCE_SECONDS)

    def hold(self, run: str, reason: str) -> None:
        """Keeps the run from being erased."""
        self._call("HoldRun", messages.HoldRunRequest(run=run, reason=reason))

    def release(self, run: str, *, every: bool = False) -> list[messages.Hold]:
        """Releases this auditor's holds on the run, or `every` hold. Returns those that remain."""
        return list(self._call("ReleaseRun", messages.ReleaseRunRequest(run=run, all=every)).holds)

    def holds(self, run: str) -> list[messages.Hold]:
        """The holds that are in force on the run."""
        return list(self._call("ListHolds", messages.ListHoldsRequest(run=run)).holds)

    def finish_erasure(self, run: str) -> str | None:
        """Returns None once an erased run's text is gone from the disk, and otherwise what is in the way."""
        spools = self._deliveries.forget(run)
        request = messages.FinishErasureRequest(run=run)
        obstacle = wait_until_gone(lambda: self._call("FinishErasure", request))
        if spools and obstacle is None:
            return f"the spool {spools[0]} is in use by a running command, or cannot be rewritten"
        return obstacle

    @cached_property
    def _attendance(self) -> Attendance:
        attendance = Attendance(self._servers, self.home)
        self._resources.callback(attendance.close)
        return attendance

    @cached_property
    def _deliveries(self) -> Deliveries:
        return Deliveries(self.home, self.origin, self._servers, self._keyring)

    def _final_heads(self, info: RunInfo) -> tuple[Head, ...]:
        """For the closing of a run whose writers are gone."""
        found = {head.writer: head for head in self.heads(info.id)}
        start = bytes.fromhex(info.id)
        return tuple(found.get(member.name, Head(member.name, 0, start)) for member in info.manifest.writers)

    def _next_in_annex(self, run: RunInfo, auditor: Credential, kind: str, payload: bytes) -> messages.Batch:
        start = Head(auditor.name, 0, Signed.decode(run.signed_closing).digest)
        head = next((head for head in self.heads(run.id) if head.writer == auditor.name), start)
        return messages.Batch(run=run.id, events=[_following(head, run.id, auditor, kind, payload)])

    def _is_still_spooled(self, run: str) -> bool:
        return bool(holding(self.home.spool(self.origin), run))

    def _signed_manifest(self, writers: Sequence[Identity], facts: Mapping[str, Any]) -> Signed:
        opener, members = writers[0].credential, tuple(writer.credential.member for writer in writers)
        facts = {name: value for name, value in facts.items() if value is not None}
        nonce = facts.pop("nonce", None) or os.urandom(_NONCE_BYTES)
        manifest = Manifest(self.origin, nonce, now_us(), opener.name, members, **facts)
        return Signed.by(opener.key, manifest)

    def _note_open(self, run: str, opener: Identity) -> None:
        with self._linking:
            self._attendance.add(run, opener)
        is_own = self.origin == self.home.embedded_origin()
        writers = self._keyring.updated(recall(self.home, self.origin).writers)
        remember(self.home, self.origin, Known("" if is_own else self.server, writers))

    def _link(self, standing: Standing) -> Link:
        with self._linking:
            if standing not in self._links:
                identity, deliveries = self._keyring.of_standing(standing), self._deliveries
                link = Link(self._servers, identity, deliveries.folder, deliveries.refused)
                self._resources.callback(link.close)
                self._links[standing] = link
            return self._links[standing]

    def _call_log(self, method: str, request: object) -> Any:
        if self._keyring.saved:
            return self._call(method, request)
        try:
            return self._servers.call(method, request, token="")
        except StatusError as error:
            if error.code is not grpc.StatusCode.UNAUTHENTICATED:
                raise
            raise RefusedError(
                f"the ledger wants a token for this, and {self.home.credentials} holds no credential. "
                "Ask its operator for one, or to serve with --public-log."
            ) from error


def _following(head: Head, run: str, writer: Credential, kind: str, payload: bytes) -> messages.Event:
    event = messages.Event(seq=head.seq + 1, kind=kind, payload=payload, time_us=now_us(), prev=head.hash)
    event.salt = os.urandom(SALT_BYTES)
    event.commitment = commit(event.salt, payload)
    event.hash = ChainHasher(run, writer.name).hash(
        head.hash, event.seq, event.time_us, event.commitment, kind
    )
    event.signature = writer.key.sign(head_message(event.hash)) if writer.key else b""
    return event


def _erasure(reason: str, traces: Sequence[str]) -> bytes:
    return to_json({"version": 1, "reason": reason, "user": _user(), "traces": list(traces)})


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return str(os.getuid())
