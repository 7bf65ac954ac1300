"""The authority that stamps when none is named. Its key is the operator's, and its certificate says so."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from firsthand_ledger.files import locked, private_folder, write_private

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
            with locked(private_folder(self._file.parent) / "lock"):
                if not self._file.exists():
                    write_private(self._file, new_identity())
        return Signer.load(self._file)
