"""The authority that stamps when none is named. Its key is the operator's, and its certificate says so."""

import os
import tempfile
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from firsthand_ledger.tsa.signer import Signer


class LocalAuthority:
    """Made in `folder` on first use. Processes that race to make it all end up with the same one."""

    def __init__(self, folder: Path) -> None:
        self._file = Path(folder) / "authority.pem"

    @property
    def root_pem(self) -> bytes:
        return self._signer.root_pem()

    def respond(self, request: bytes) -> bytes:
        """Answers a DER TimeStampReq. A request that it cannot serve gets a refusal, as RFC 3161 says."""
        return self._signer.respond(request)

    def stamp(self, digest: bytes, nonce: int) -> bytes:
        """The response for a SHA-256 digest."""
        return self._signer.grant("sha256", digest, nonce, with_certificate=True)

    @cached_property
    def _signer(self) -> "Signer":
        # Imported late: most commands never stamp, and the ASN.1 modules are slow to load.
        from firsthand_ledger.tsa.signer import Signer, new_identity

        if not self._file.exists():
            self._create(new_identity())
        return Signer.load(self._file)

    def _create(self, identity: bytes) -> None:
        folder = self._file.parent
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, prefix=".new-") as draft:
            draft.write(identity)
            draft.flush()
            os.fsync(draft.fileno())
            try:
                os.link(draft.name, self._file)
            except FileExistsError:
                return
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
