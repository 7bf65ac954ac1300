"""Verification of RFC 3161 time-stamps. No I/O, and no clock: a token is judged at its own time.

Revocation is not checked, since a verifier that is offline cannot learn of it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from asn1crypto import x509

from firsthand_proto.errors import FormatError
from firsthand_proto.timestamp_certificates import find_trusted_root, read_certificates
from firsthand_proto.timestamp_token import Token, asn1_errors

LOCAL_AUTHORITY_MARK = "Firsthand local authority (not independent)"


@dataclass(frozen=True)
class Timestamp:
    """What a verified token attests: the digest existed at `time`."""

    time: datetime
    authority: str
    root: str
    hash_algorithm: str
    serial: int
    policy: str
    nonce: int | None
    independent: bool  # False for the bundled authority, whose key the ledger's operator holds.


def verify_timestamp(
    token: bytes, digest: bytes, roots: bytes | Iterable[bytes], nonce: int | None = None
) -> Timestamp:
    """Checks imprint, nonce, signature, ESS binding, key purpose, and the chain to one of `roots`.

    `token` is a DER response or bare token. Each of `roots` is a certificate file's content, PEM or
    DER. Raises FormatError for what cannot be read, and VerificationError for what does not hold.
    """
    files = [roots] if isinstance(roots, bytes) else roots
    trusted = [certificate for file in files for certificate in read_certificates(file)]
    if not trusted:
        raise FormatError("no root certificate was given to check the time-stamp against")
    with asn1_errors("the time-stamp"):
        parsed = Token(token)
        parsed.check_answers(digest, nonce)
        signer = parsed.check_signature(trusted)
        root = find_trusted_root(signer, parsed.certificates, trusted, parsed.time)
        return Timestamp(
            time=parsed.time,
            authority=signer.subject.human_friendly,
            root=root.subject.human_friendly,
            hash_algorithm=parsed.hash_algorithm,
            serial=parsed.info["serial_number"].native,
            policy=parsed.info["policy"].dotted,
            nonce=parsed.info["nonce"].native,
            independent=not (is_local_authority(signer) or is_local_authority(root)),
        )


def is_local_authority(certificate: x509.Certificate) -> bool:
    return bool(certificate.subject.native.get("organization_name") == LOCAL_AUTHORITY_MARK)
