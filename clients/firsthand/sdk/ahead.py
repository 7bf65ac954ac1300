"""Runs that open in the spool, ahead of a ledger that is still starting or is away.

Invariants:
- The signed manifest is on disk before the run's first event, and the ledger gets it before any event.
- The ledger judges it as any other opening, when it arrives. So a revoked writer gains nothing by a backdated one.
"""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from firsthand.home import Home
from firsthand.sdk.channel import PATIENCE_SECONDS
from firsthand.sdk.deliveries import Deliveries
from firsthand.sdk.keyring import Identity
from firsthand.sdk.known import recall
from firsthand.sdk.ledger import Ledger
from firsthand.sdk.link import Link
from firsthand.sdk.opened import CLOSE_PATIENCE_SECONDS, OpenRun
from firsthand.sdk.waiting import WaitingRun
from firsthand_ledger.embedded import EmbeddedServer
from firsthand_proto.errors import FirsthandError, RefusedError, UnreachableError
from firsthand_proto.events import Standing
from firsthand_proto.statements import Manifest

log = logging.getLogger("firsthand")

_FIRST_LOOK_SECONDS = 1.0  # the longest that a silent server keeps the harness waiting
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 5.0


class AheadLedger(Ledger):
    """A connection that calls nobody until a run is opened. `embedded` may still be starting."""

    def __init__(self, server: str, home: Home, embedded: EmbeddedServer | None) -> None:
        if embedded and not home.embedded_origin():
            embedded.wait()  # its credentials are still being made
        super().__init__(server, home, embedded, catch_up=False)

    def open(self, standings: Sequence[Standing], **facts: Any) -> OpenRun:
        """Opens the run in the ledger if that is there already, and otherwise in the spool."""
        known = recall(self.home, self.origin).writers if self._keyring.saved else {}
        identities = {standing: self._keyring.presumed(standing, known) for standing in standings}
        if self.embedded and not all(identity.credential.name in known for identity in identities.values()):
            return super().open(standings, **facts)  # a short wait, rather than a run that may be refused
        if not self.embedded:
            try:
                self._servers.try_once(_FIRST_LOOK_SECONDS, identities[standings[0]].credential.token)
                return super().open(standings, **facts)
            except UnreachableError as error:
                log.warning("firsthand: this run waits in the spool for now, since %s", error)
        return self._open_ahead(identities, facts)

    def _open_ahead(self, identities: Mapping[Standing, Identity], facts: Mapping[str, Any]) -> OpenRun:
        opener = next(iter(identities.values()))
        signed = self._signed_manifest(list(identities.values()), facts)
        manifest = signed.read(Manifest)
        waiting = WaitingRun.create(self._deliveries.folder, manifest.opened_us, signed)
        deliveries = self._deliveries.of(waiting)
        links = {
            standing: Link(self._servers, identity, waiting.folder, deliveries.refused, held=True)
            for standing, identity in identities.items()
        }

        def arrive() -> None:
            if not self.embedded:
                self._servers.try_once(PATIENCE_SECONDS, opener.credential.token)
            self._deliveries.catch_up()  # earlier runs first, so that `last` is this one
            deliveries.open(waiting, opener)
            self._note_open(waiting.run, opener)

        run = _RunAhead(manifest, links, deliveries, waiting, arrive)
        self._resources.callback(run.leave)
        return run


class _RunAhead(OpenRun):
    """Its events go to the spool, until `arrive`, which is tried again and again, has opened it in the ledger."""

    def __init__(
        self,
        manifest: Manifest,
        links: Mapping[Standing, Link],
        deliveries: Deliveries,
        waiting: WaitingRun,
        arrive: Callable[[], None],
    ) -> None:
        super().__init__(manifest, links, deliveries)
        self._links, self._waiting, self._arrive = list(links.values()), waiting, arrive
        self._failure: Exception | None = UnreachableError("the ledger has not answered")
        self._ending = threading.Event()
        self._trying = threading.Thread(target=self._keep_trying, name="firsthand-open", daemon=True)
        self._trying.start()

    def close(self, patience: float = CLOSE_PATIENCE_SECONDS) -> bool:
        """As for any run, but it raises RefusedError if the ledger will not have the run at all."""
        self._signed_closing()  # now, since the ledger may keep it waiting
        self._stop_trying()
        if self._failure is None:
            return super().close(patience)
        self._close_later()
        self.leave()
        if isinstance(self._failure, RefusedError):
            raise RefusedError(self._waiting.explain(self._failure))
        log.warning(
            "firsthand: run %s waits in %s, since %s", self.id[:12], self._waiting.folder, self._failure
        )
        return False

    def leave(self) -> None:
        """Hands whatever the ledger does not have yet to later commands."""
        self._stop_trying()
        try:
            while self._links:
                self._links.pop().close()
            if isinstance(self._failure, RefusedError):
                self._waiting.set_aside()
        finally:
            self._waiting.release()

    def _stop_trying(self) -> None:
        self._ending.set()
        self._trying.join()

    def _keep_trying(self) -> None:
        pause, is_last = _FIRST_PAUSE_SECONDS, False
        while not self._try() and not is_last:
            # A refusal will hardly change, so it is put to the ledger again only when the run ends.
            is_last = self._ending.wait(None if isinstance(self._failure, RefusedError) else pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _try(self) -> bool:
        try:
            self._arrive()
        except (FirsthandError, OSError) as error:
            self._failure = error
            return False
        self._failure = None
        for link in self._links:
            link.release()
        return True
