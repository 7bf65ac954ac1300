"""A run that this process opened and has yet to close."""

import logging
from collections.abc import Mapping

from firsthand.sdk.chain import ChainWriter
from firsthand.sdk.deliveries import Deliveries
from firsthand.sdk.link import Link
from firsthand_proto.errors import UnreachableError
from firsthand_proto.events import Standing
from firsthand_proto.statements import Closing, Manifest, Signed
from firsthand_proto.text import now_us

log = logging.getLogger("firsthand")

CLOSE_PATIENCE_SECONDS = 5.0


class OpenRun:
    def __init__(self, manifest: Manifest, links: Mapping[Standing, Link], deliveries: Deliveries) -> None:
        self.manifest, self.id = manifest, manifest.run
        self._chains = {standing: ChainWriter(link, self.id) for standing, link in links.items()}
        self._opener = next(iter(links.values())).identity
        self._opener_key = self._opener.credential.key  # the manifest's, even if it is rotated meanwhile
        self._deliveries = deliveries
        self._closing: Signed | None = None

    def chain(self, standing: Standing) -> ChainWriter:
        return self._chains[standing]

    def close(self, patience: float = CLOSE_PATIENCE_SECONDS) -> bool:
        """Returns False if the ledger is away. The next command that reaches it then finishes the closing.

        It ends no chain: only a witness knows whether it saw everything.
        """
        closing = self._signed_closing()
        try:
            if all(chain.delivered(patience) for chain in self._chains.values()):
                self._deliveries.close(closing, self._opener, patience)
                return True
        except UnreachableError:
            pass
        self._close_later()
        log.warning(
            "run %s waits in %s until a command reaches the ledger", self.id[:12], self._deliveries.folder
        )
        return False

    def _close_later(self) -> None:
        closing = self._signed_closing()
        for chain in self._chains.values():
            chain.flush()
        self._deliveries.close_later(closing)

    def _signed_closing(self) -> Signed:
        if self._closing is None:
            heads = tuple(chain.finish() for chain in self._chains.values())
            closing = Closing(self.id, self.manifest.opener, now_us(), heads)
            self._closing = Signed.by(self._opener_key, closing)
        return self._closing
